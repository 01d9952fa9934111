/* gather.c: ops that read elements at computed positions. */
#include "ops/indexing.h"

enum { SHORT_ROW = 4 };
enum { SHORTEST_LINE = 16 }; /* along a shorter one, the host's kernels lose their speed */

static void write_gathered(ingot_call *c, const ingot_tensor *out, const ingot_tensor *source,
                           ingot_value offset)
{
    ingot_value parts[] = {INGOT_NO_VALUE, INGOT_NO_VALUE};
    for (int i = 0; i < ingot_part_count(source); i++) {
        ingot_tensor part = ingot_any_part(source, i);
        parts[i] = ingot_gather(&c->builder, &part, offset);
    }
    ingot_write(c, out, (ingot_pair){parts[0], parts[1]});
}

/* Whether reversing `dims` has a kernel gather lane by lane, and not in runs. */
static bool breaks_runs(const ingot_tensor *tensor, unsigned dims)
{
    for (int d = 0; d < tensor->rank; d++)
        if (dims >> d & 1 && tensor->sizes[d] > 1 && tensor->strides[d] < SHORT_ROW &&
            (tensor->strides[d] > 1 || tensor->sizes[d] >= SHORTEST_LINE))
            return true;
    return false;
}

/* The host gets half types as integers, since it would change the bits of their NaNs. */
static void prefer_host_to_move(ingot_call *c)
{
    ingot_prefer_host(c);
    ingot_host_call *call = c->builder.first ? c->builder.first->call : NULL;
    if (call && ingot_is_half(call->results[0].dtype))
        call->args[0].tensor.dtype = call->results[0].dtype = INGOT_I16;
}

static void gather_as(ingot_call *c, const ingot_indexing *indexing, const ingot_tensor *meta)
{
    ingot_tensor out = ingot_output(c, meta);
    ingot_open(c, meta, 0);
    write_gathered(c, &out, &indexing->picked, ingot_picked_offset(c, indexing));
    ingot_close(c);
}

static void gather(ingot_call *c, const ingot_indexing *indexing)
{
    ingot_tensor meta = ingot_like(&indexing->picked, indexing->picked.dtype, INGOT_CONTIGUOUS);
    gather_as(c, indexing, &meta);
}

static void lower_embedding(ingot_call *c)
{
    const ingot_tensor *weight = &c->args[0].tensor;
    ingot_indexing indexing;
    if (ingot_require(c, weight->rank == 2) &&
        ingot_index_slices(c, &indexing, weight, 0, &c->args[1].tensor))
        gather(c, &indexing);
}

static void lower_index_select(ingot_call *c)
{
    const ingot_tensor *self = &c->args[0].tensor;
    const ingot_tensor *index = &c->args[2].tensor;
    int dim = ingot_dim(c, ingot_integer(c, 1), self->rank);
    ingot_indexing indexing;
    if (dim == 1) /* which has a kernel of its own in PyTorch */
        c->bad_index = INGOT_ERROR_VALUE;
    if (!ingot_require(c, index->rank == 1) || !ingot_index_slices(c, &indexing, self, dim, index))
        return;
    gather(c, &indexing);
    /* The host has quick kernels for float32 columns, and for rows too short to fill a vector. */
    bool takes_columns = dim == 1 && self->rank == 2 && self->dtype == INGOT_F32;
    bool takes_short_rows = dim == 0 && self->strides[0] < SHORT_ROW;
    if ((takes_columns || takes_short_rows) && ingot_is_in_format(self, INGOT_CONTIGUOUS))
        prefer_host_to_move(c);
}

static void lower_gather(ingot_call *c)
{
    const ingot_tensor *self = &c->args[0].tensor;
    int dim = ingot_dim(c, ingot_integer(c, 1), self->rank);
    ingot_indexing indexing;
    if (ingot_index_elements(c, &indexing, self, dim, &c->args[2].tensor))
        gather(c, &indexing);
}

static void lower_index(ingot_call *c)
{
    ingot_indexing indexing;
    if (!ingot_index_advanced(c, &indexing, &c->args[0].tensor, &c->args[1]))
        return;
    const ingot_tensor *inputs[1 + INGOT_MAX_RANK] = {&indexing.picked};
    ingot_tensor widened[INGOT_MAX_RANK];
    for (int i = 0; i < indexing.count; i++) {
        const ingot_tensor *index = &indexing.indices[i];
        widened[i] =
            index->dtype == INGOT_I64 ? *index : ingot_like(index, INGOT_I64, INGOT_PRESERVE);
        inputs[1 + i] = &widened[i];
    }
    ingot_tensor meta = ingot_like(&indexing.picked, indexing.picked.dtype, INGOT_CONTIGUOUS);
    ingot_follow_inputs(&meta, inputs, 1 + indexing.count);
    gather_as(c, &indexing, &meta);
}

/* Strides are never negative, so a reversal is a gather. */
static void lower_flip(ingot_call *c)
{
    const ingot_tensor *self = &c->args[0].tensor;
    unsigned dims = ingot_dims(c, &c->args[1], self->rank);
    ingot_tensor meta = ingot_like(self, self->dtype, INGOT_PRESERVE);
    ingot_tensor out = ingot_output(c, &meta);
    if (!dims || ingot_numel(self) == 0) {
        ingot_copy(c, &out, self);
        return;
    }
    ingot_tensor source = *self;
    ingot_open(c, &meta, 0);
    ingot_value offset = INGOT_NO_VALUE;
    for (int d = 0; d < self->rank; d++) {
        if (!(dims >> d & 1))
            continue;
        ingot_value from_end = apply(c, INGOT_NOT, position(c, d));
        int64_t stride = self->strides[d] * ingot_part_count(self);
        ingot_value step = ingot_index(&c->builder, from_end, self->sizes[d], stride);
        if (dims & ingot_first_dims(d))
            step = add(c, offset, step);
        offset = step;
        source.strides[d] = 0;
    }
    write_gathered(c, &out, &source, offset);
    ingot_close(c);
    if (breaks_runs(self, dims))
        prefer_host_to_move(c);
}

static bool differ_only_in_offset(const ingot_tensor *a, const ingot_tensor *b)
{
    return a->buffer == b->buffer && a->dtype == b->dtype && ingot_same_shape(a, b) &&
           memcmp(a->strides, b->strides, (size_t)a->rank * sizeof *a->strides) == 0;
}

bool ingot_gather_pieces(ingot_call *c, const ingot_tensor *out, const ingot_arg *pieces, int dim)
{
    ingot_tensor source = pieces->list[0].tensor;
    if (source.rank == INGOT_MAX_RANK || source.dtype != out->dtype || !ingot_numel(&source))
        return false;
    for (int i = 0; i < pieces->count; i++) {
        const ingot_tensor *piece = &pieces->list[i].tensor;
        if (!differ_only_in_offset(piece, &source) || !ingot_tensor_fits(piece))
            return false;
    }
    ingot_tensor table =
        ingot_new_tensor(&c->builder, INGOT_I64, 1, &(int64_t){pieces->count}, NULL);
    int64_t *offsets = ingot_poke(&c->builder, &table);
    for (int i = 0; i < pieces->count && offsets; i++)
        offsets[i] = pieces->list[i].tensor.offset;
    source.offset = 0;
    int64_t spare_bytes = (int64_t)ingot_buffer_size(source.buffer) - ingot_tensor_end(&source);
    int64_t starts = spare_bytes / ingot_dtype_size(source.dtype) + 1;

    ingot_tensor first_position = ingot_narrow(out, dim, 0, source.sizes[dim]);
    ingot_tensor positions = ingot_unsqueeze(&first_position, 1);
    positions.sizes[0] = pieces->count;
    positions.strides[0] = source.sizes[dim] * out->strides[dim];
    table = ingot_along(&table, 0, positions.rank);
    ingot_open(c, &positions, 0);
    ingot_value offset =
        ingot_index(&c->builder, load(c, &table), starts, ingot_part_count(&source));
    write_gathered(c, &positions, &source, offset);
    ingot_close(c);
    return true;
}

const ingot_row ingot_gather_rows[] = {
    {"embedding", ARGS(TENSOR, TENSOR, INTEGER, INTEGER, INTEGER), .lower = lower_embedding},
    {"index_select index_select.out", ARGS(TENSOR, DIM, TENSOR), .lower = lower_index_select},
    {"gather gather.out", ARGS(TENSOR, DIM, TENSOR, INTEGER), .lower = lower_gather},
    {"index.Tensor index.Tensor_out", ARGS(TENSOR, TENSOR_LIST), .lower = lower_index},
    {"flip", ARGS(TENSOR, DIMS), .lower = lower_flip},
    {0},
};
