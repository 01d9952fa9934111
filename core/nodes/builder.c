/* builder.c: a builder's life, its tensors, and turning what it holds into nodes. */
#include "nodes/builder.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/numeric.h"
#include "nodes/staging.h"
#include "tape/flush.h"

void ingot_builder_start(ingot_builder *b, const char *name)
{
    b->name = name;
    b->error = NULL;
    b->declined = false;
    b->first = b->last = NULL;
    b->created = NULL;
    b->rank = b->instr_count = b->use_count = b->param_count = b->axis_count = 0;
}

void ingot_decline(ingot_builder *b)
{
    b->declined = true;
}

void ingot_builder_fail(ingot_builder *b, ingot_error *error)
{
    if (b->error)
        ingot_error_free(error);
    else
        b->error = error;
}

ingot_node *ingot_stage_node(ingot_builder *b, ingot_work_kind kind)
{
    size_t instrs = (size_t)b->instr_count * sizeof *b->instrs;
    size_t uses = (size_t)b->use_count * sizeof *b->uses;
    size_t params = (size_t)b->param_count * sizeof *b->params;
    size_t axes = (size_t)b->axis_count * sizeof *b->axes;
    size_t links = (size_t)b->use_count * sizeof(ingot_link);
    ingot_node *node = ingot_alloc(sizeof *node + instrs + uses + params + axes + links);
    if (!node) {
        ingot_builder_fail(b, ingot_error_no_memory());
        return NULL;
    }
    char *tail = (char *)(node + 1);
    *node = (ingot_node){
        .work = {.kind = kind,
                 .name = b->name,
                 .rank = b->rank,
                 .reduced = b->reduced,
                 .instr_count = b->instr_count,
                 .use_count = b->use_count,
                 .instrs = memcpy(tail, b->instrs, instrs),
                 .uses = memcpy(tail + instrs, b->uses, uses),
                 .params = memcpy(tail + instrs + uses, b->params, params),
                 .axes = memcpy(tail + instrs + uses + params, b->axes, axes)},
        .links = (ingot_link *)(tail + instrs + uses + params + axes),
    };

    ingot_hash hash = {0};
    ingot_hash_word(&hash, (uint64_t)b->instr_count << 40 | (uint64_t)b->use_count << 24 |
                               b->reduced << 8 | (unsigned)b->rank << 4 | kind);
    for (int d = 0; d < b->rank; d++) {
        node->work.sizes[d] = b->sizes[d];
        ingot_hash_word(&hash, (uint64_t)b->sizes[d]);
    }
    ingot_hash_bytes(&hash, b->instrs, instrs);
    if (axes)
        ingot_hash_bytes(&hash, b->axes, axes);
    for (int u = 0; u < b->use_count; u++) {
        const ingot_use *use = &b->uses[u];
        ingot_hash_word(&hash, use->dtype << 2 | use->writes << 1 | use->covers);
        for (int d = 0; d < b->rank; d++)
            ingot_hash_word(&hash, (uint64_t)use->layout.strides[d]);
    }
    node->hash = hash;

    *(b->last ? &b->last->next : &b->first) = node;
    b->last = node;
    return node;
}

int64_t ingot_tensor_end(const ingot_tensor *tensor)
{
    if (tensor->rank < 0 || tensor->rank > INGOT_MAX_RANK || tensor->offset < 0 ||
        (unsigned)tensor->dtype >= INGOT_DTYPE_COUNT)
        return INT64_MAX;
    int64_t end = tensor->offset;
    bool invalid = false;
    bool empty = false;
    for (int d = 0; d < tensor->rank; d++) {
        int64_t reach = 0;
        empty |= tensor->sizes[d] == 0;
        invalid |= tensor->sizes[d] < 0 || tensor->strides[d] < 0;
        invalid |= __builtin_mul_overflow(tensor->sizes[d] - 1, tensor->strides[d], &reach);
        invalid |= __builtin_add_overflow(end, reach, &end);
    }
    if (empty && !invalid)
        return 0;
    invalid |= __builtin_add_overflow(end, 1, &end);
    invalid |= __builtin_mul_overflow(end, ingot_dtype_size(tensor->dtype), &end);
    return invalid ? INT64_MAX : end;
}

bool ingot_tensor_fits(const ingot_tensor *tensor)
{
    return tensor->buffer && (uint64_t)ingot_tensor_end(tensor) <= tensor->buffer->bytes;
}

ingot_tensor ingot_new_tensor(ingot_builder *b, ingot_dtype dtype, int rank, const int64_t *sizes,
                              const int64_t *strides)
{
    ingot_tensor tensor = {.dtype = dtype};
    if (rank < 0 || rank > INGOT_MAX_RANK) {
        ingot_decline(b);
        return tensor;
    }
    tensor.rank = rank;
    int64_t dense = 1;
    for (int d = rank - 1; d >= 0; d--) {
        tensor.sizes[d] = sizes[d];
        tensor.strides[d] = strides ? strides[d] : dense;
        if (__builtin_mul_overflow(dense, ingot_greatest(sizes[d], 1), &dense))
            ingot_decline(b);
    }
    int64_t bytes = ingot_tensor_end(&tensor);
    if (bytes == INT64_MAX)
        ingot_decline(b);
    if (!ingot_builder_ok(b))
        return tensor;
    b->error = ingot_buffer_new((size_t)bytes, &tensor.buffer);
    if (tensor.buffer) {
        tensor.buffer->next_created = b->created;
        b->created = tensor.buffer;
    }
    return tensor;
}

ingot_tensor ingot_part(const ingot_tensor *tensor, int part)
{
    ingot_tensor real = *tensor;
    real.dtype = ingot_value_type(tensor->dtype);
    real.offset = 2 * tensor->offset + part;
    for (int d = 0; d < real.rank; d++)
        real.strides[d] *= 2;
    return real;
}

static void *map_now(ingot_builder *b, const ingot_tensor *tensor, ingot_access access)
{
    if (!ingot_tensor_fits(tensor))
        ingot_decline(b);
    if (!ingot_builder_ok(b))
        return NULL;
    void *data = NULL;
    b->error = ingot_flush_buffer(tensor->buffer, access, &data);
    return b->error ? NULL : (char *)data + tensor->offset * ingot_dtype_size(tensor->dtype);
}

const void *ingot_peek(ingot_builder *b, const ingot_tensor *tensor)
{
    return map_now(b, tensor, INGOT_READ);
}

void *ingot_poke(ingot_builder *b, const ingot_tensor *tensor)
{
    return map_now(b, tensor, INGOT_OVERWRITE);
}
