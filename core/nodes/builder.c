/* builder.c: a builder's life, its tensors, and turning what it holds into nodes. */
#include "nodes/builder.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/numeric.h"
#include "nodes/staging.h"

void ingot_builder_start(ingot_builder *b, const char *name, ingot_arena *arena)
{
    b->name = name;
    b->arena = arena;
    b->error = NULL;
    b->declined = b->depends_on_values = false;
    b->first = b->last = NULL;
    b->created = NULL;
    b->check_count = 0;
    b->node_count = b->rank = b->instr_count = b->use_count = b->param_count = b->axis_count = 0;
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

static ingot_node *add_node(ingot_builder *b, ingot_node *node)
{
    if (!node) {
        ingot_builder_fail(b, ingot_error_no_memory());
        return NULL;
    }
    *(b->last ? &b->last->next : &b->first) = node;
    b->last = node;
    return node;
}

ingot_node *ingot_stage_node(ingot_builder *b, ingot_kind kind, ingot_host_call *call,
                             ingot_hash hash)
{
    if (++b->node_count > INGOT_OP_NODES)
        ingot_decline(b);
    ingot_node model = {.kind = kind,
                        .name = b->name,
                        .rank = b->rank,
                        .reduced = b->reduced,
                        .instr_count = b->instr_count,
                        .use_count = b->use_count,
                        .instrs = b->instrs,
                        .uses = b->uses,
                        .params = b->params,
                        .axes = b->axes,
                        .call = call,
                        .hash = hash};
    for (int d = 0; d < b->rank; d++)
        model.sizes[d] = b->sizes[d];
    return add_node(b, ingot_node_new(b->arena, &model, b->param_count, b->axis_count));
}

ingot_node *ingot_add_copy(ingot_builder *b, const ingot_node *model)
{
    return add_node(b, ingot_node_copy(model));
}

ingot_node *ingot_take_nodes(ingot_builder *b)
{
    ingot_node *first = b->first;
    b->first = b->last = NULL;
    b->node_count = 0;
    return first;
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

ingot_buffer *ingot_new_buffer(ingot_builder *b, size_t bytes)
{
    ingot_buffer *buffer = NULL;
    b->error = ingot_buffer_new(b->arena, bytes, &buffer);
    if (buffer) {
        buffer->next_created = b->created;
        b->created = buffer;
    }
    return buffer;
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
    if (ingot_builder_ok(b))
        tensor.buffer = ingot_new_buffer(b, (size_t)bytes);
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
