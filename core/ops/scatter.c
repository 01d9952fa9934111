/* scatter.c: ops that write or add to elements at computed positions. */
#include "ops/indexing.h"

enum { REPLACES, ACCUMULATES };

/* Scatters a tensor or a number, times `scale` unless that is NULL. Each part is a node. */
static void scatter(ingot_call *c, const ingot_indexing *indexing, const ingot_arg *source,
                    const ingot_number *scale, bool accumulate)
{
    const ingot_tensor *target = &indexing->picked;
    ingot_dtype dtype = c->args[0].tensor.dtype;
    ingot_require(c, !accumulate || dtype != INGOT_BOOL);
    if (source->kind == INGOT_ARG_TENSOR)
        ingot_require(c, source->tensor.dtype == dtype &&
                             ingot_broadcasts_to(&source->tensor, target));
    if (ingot_numel(target) == 0 && !ingot_require(c, source->kind == INGOT_ARG_TENSOR))
        return;
    for (int i = 0; i < ingot_part_count(target) && ingot_numel(target) > 0; i++) {
        ingot_tensor part = ingot_any_part(target, i);
        ingot_open(c, target, indexing->dims);
        ingot_pair pair = ingot_read_arg(c, source, dtype);
        ingot_value value = (ingot_value)(i ? pair.imag : pair.real);
        if (scale)
            value = mul(c, value, ingot_read_number(c, scale, dtype).real);
        ingot_scatter(&c->builder, &part, ingot_picked_offset(c, indexing), value, accumulate);
        ingot_close(c);
    }
}

/* The call's result, holding the elements of the first argument. */
static ingot_tensor start_from_self(ingot_call *c, ingot_format format)
{
    const ingot_tensor *self = &c->args[0].tensor;
    ingot_tensor meta = ingot_like(self, self->dtype, format);
    ingot_tensor out = ingot_output(c, &meta);
    if (c->form != INGOT_IN_PLACE)
        ingot_copy(c, &out, self);
    return out;
}

/* The tensor to scatter into. A sum in a half type soon stops growing, so it is made in float32. */
static ingot_tensor open_sums(ingot_call *c, const ingot_tensor *out)
{
    if (c->row->variant != ACCUMULATES || !ingot_is_half(out->dtype))
        return *out;
    return ingot_converted(c, out, INGOT_F32);
}

static void close_sums(ingot_call *c, const ingot_tensor *out, const ingot_tensor *sums)
{
    if (sums->dtype != out->dtype)
        ingot_copy(c, out, sums);
}

static void lower_scatter(ingot_call *c)
{
    const ingot_tensor *index = &c->args[2].tensor;
    ingot_arg source = c->args[3];
    if (source.kind == INGOT_ARG_TENSOR) {
        ingot_require(c, source.tensor.rank == index->rank);
        for (int d = 0; d < source.tensor.rank && d < index->rank; d++) {
            ingot_require(c, index->sizes[d] <= source.tensor.sizes[d]);
            source.tensor.sizes[d] = index->sizes[d];
        }
    }
    ingot_tensor out = start_from_self(c, INGOT_CONTIGUOUS);
    int dim = ingot_dim(c, ingot_integer(c, 1), out.rank);
    ingot_tensor sums = open_sums(c, &out);
    ingot_indexing indexing;
    if (!ingot_index_elements(c, &indexing, &sums, dim, index))
        return;
    scatter(c, &indexing, &source, NULL, c->row->variant);
    close_sums(c, &out, &sums);
}

/* index_add and index_copy */
static void lower_scatter_slices(ingot_call *c)
{
    const ingot_tensor *index = &c->args[2].tensor;
    const ingot_arg *alpha = ingot_find_arg(c, REAL);
    bool accumulate = c->row->variant;
    ingot_tensor out = start_from_self(c, INGOT_CONTIGUOUS);
    int dim = ingot_dim(c, ingot_integer(c, 1), out.rank);
    ingot_tensor sums = open_sums(c, &out);
    ingot_indexing indexing;
    /* PyTorch hands these to scatter_add. */
    if (alpha && alpha->number.real == 1 && index->dtype == INGOT_I64 && out.rank > 1 &&
        (dim == 0 || dim == out.rank - 1))
        c->bad_index = INGOT_ERROR_VALUE;
    if (!ingot_require(c, index->rank == 1 && (accumulate || index->dtype == INGOT_I64)) ||
        !ingot_index_slices(c, &indexing, &sums, dim, index))
        return;
    ingot_require(c, ingot_same_shape(&c->args[3].tensor, &indexing.picked));
    if (alpha)
        ingot_require(c, ingot_is_integer(alpha->number.dtype) ||
                             (ingot_is_float(alpha->number.dtype) && !ingot_is_integer(out.dtype)));
    const ingot_number *scale = alpha && alpha->number.real != 1 ? &alpha->number : NULL;
    scatter(c, &indexing, &c->args[3], scale, accumulate);
    close_sums(c, &out, &sums);
}

/* The only index in the list, if it is a mask of the dimensions that it stands for. */
static bool find_mask(const ingot_tensor *self, const ingot_arg *list, ingot_tensor *out)
{
    int position = list->count - 1;
    for (int i = 0; i < position; i++)
        if (list->list[i].kind != INGOT_ARG_NONE)
            return false;
    if (position < 0 || list->list[position].kind != INGOT_ARG_TENSOR)
        return false;
    const ingot_tensor *mask = &list->list[position].tensor;
    if (mask->dtype != INGOT_BOOL || mask->rank == 0 || position + mask->rank > self->rank ||
        !ingot_has_shape(mask, mask->rank, self->sizes + position))
        return false;
    unsigned covered = ingot_first_dims(mask->rank) << position;
    *out = ingot_unsqueeze(mask, ingot_first_dims(self->rank) & ~covered);
    return true;
}

static void lower_index_put(ingot_call *c)
{
    enum { SELF, INDICES, VALUES, ACCUMULATE };
    const ingot_arg *values = &c->args[VALUES];
    bool is_number = values->kind == INGOT_ARG_NUMBER;
    bool accumulate = ingot_integer(c, ACCUMULATE);
    ingot_tensor out = start_from_self(c, INGOT_PRESERVE);
    if (!ingot_require(c, (is_number ? values->number.dtype : values->tensor.dtype) == out.dtype))
        return;
    ingot_tensor mask;
    ingot_indexing indexing;
    if (!accumulate && (is_number || values->tensor.rank == 0) &&
        find_mask(&out, &c->args[INDICES], &mask))
        ingot_copy_masked(c, &out, &out, &mask, values);
    else if (ingot_index_advanced(c, &indexing, &out, &c->args[INDICES]))
        scatter(c, &indexing, values, NULL, accumulate);
}

static void lower_embedding_backward(ingot_call *c)
{
    enum { GRAD, INDICES, ROWS, PADDING };
    const ingot_tensor *grad = &c->args[GRAD].tensor;
    if (!ingot_compute_in(c, grad->dtype) || !ingot_require(c, grad->rank > 0))
        return;
    int64_t sizes[] = {ingot_integer(c, ROWS), grad->sizes[grad->rank - 1]};
    ingot_tensor meta = ingot_meta(c, grad->dtype, 2, sizes);
    ingot_tensor out = ingot_output(c, &meta);
    ingot_indexing indexing;
    if (!ingot_index_slices(c, &indexing, &out, 0, &c->args[INDICES].tensor) ||
        !ingot_require(c, ingot_same_shape(grad, &indexing.picked)))
        return;
    ingot_zero(c, &out);
    ingot_open(c, grad, indexing.dims);
    ingot_value value = load(c, grad);
    if (ingot_integer(c, PADDING) >= 0) {
        ingot_value row = cast(c, load(c, &indexing.indices[0]), INGOT_I64);
        value = unless(c, equal(c, row, index_parameter(c, ingot_integer(c, PADDING))), value);
    }
    ingot_scatter(&c->builder, &indexing.picked, ingot_picked_offset(c, &indexing), value, true);
    ingot_close(c);
}

const ingot_row ingot_scatter_rows[] = {
    {"scatter.src scatter_.src scatter.src_out", ARGS(TENSOR, DIM, TENSOR, TENSOR), lower_scatter,
     .variant = REPLACES},
    {"scatter.value scatter_.value scatter.value_out", ARGS(TENSOR, DIM, TENSOR, NUMBER),
     lower_scatter, .variant = REPLACES},
    {FORMS("scatter_add"), ARGS(TENSOR, DIM, TENSOR, TENSOR), lower_scatter,
     .variant = ACCUMULATES},
    {FORMS("index_copy"), ARGS(TENSOR, DIM, TENSOR, TENSOR), lower_scatter_slices,
     .variant = REPLACES},
    {FORMS("index_add"), ARGS(TENSOR, DIM, TENSOR, TENSOR, REAL), lower_scatter_slices,
     .variant = ACCUMULATES},
    {"index_put index_put_", ARGS(TENSOR, TENSOR_LIST, OPERAND, INTEGER), .lower = lower_index_put},
    {"_index_put_impl_", ARGS(TENSOR, TENSOR_LIST, OPERAND, INTEGER, INTEGER),
     .lower = lower_index_put},
    {"embedding_dense_backward", ARGS(TENSOR, TENSOR, INTEGER, INTEGER, ZERO),
     lower_embedding_backward, .dtypes = ON_FLOATS},
    {0},
};
