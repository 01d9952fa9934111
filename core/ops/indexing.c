/* indexing.c: the shapes of indexed accesses. */
#include "ops/indexing.h"

static ingot_axis axis_of(const ingot_tensor *tensor, int dim)
{
    return (ingot_axis){tensor->sizes[dim], tensor->strides[dim]};
}

/* Replaces the dimensions `indexed` of `tensor` by those of `shape`, put at `position`, and aligns
 * the indices with them. */
static bool splice(ingot_call *c, ingot_indexing *out, const ingot_tensor *tensor, unsigned indexed,
                   const ingot_tensor *shape, int position)
{
    ingot_tensor rest = ingot_squeeze(tensor, indexed);
    if (!ingot_require(c, rest.rank + shape->rank <= INGOT_MAX_RANK))
        return false;
    out->dims = ingot_first_dims(shape->rank) << position;
    out->picked = ingot_unsqueeze(&rest, out->dims);
    for (int d = 0; d < shape->rank; d++)
        out->picked.sizes[position + d] = shape->sizes[d];
    for (int i = 0; i < out->count; i++) {
        ingot_tensor *index = &out->indices[i];
        unsigned own = out->dims & ~ingot_first_dims(position + shape->rank - index->rank);
        *index = ingot_unsqueeze(index, ingot_first_dims(out->picked.rank) & ~own);
    }
    return true;
}

static bool index_by_one(ingot_call *c, ingot_indexing *out, const ingot_tensor *tensor, int dim,
                         const ingot_tensor *index)
{
    if (!ingot_require(c, dim < tensor->rank))
        return false;
    out->count = 1;
    out->indices[0] = *index;
    out->axes[0] = axis_of(tensor, dim);
    return ingot_require_range(c, index, 0, tensor->sizes[dim], NULL);
}

bool ingot_index_slices(ingot_call *c, ingot_indexing *out, const ingot_tensor *tensor, int dim,
                        const ingot_tensor *index)
{
    return index_by_one(c, out, tensor, dim, index) &&
           splice(c, out, tensor, 1U << dim, index, dim);
}

bool ingot_index_elements(ingot_call *c, ingot_indexing *out, const ingot_tensor *tensor, int dim,
                          const ingot_tensor *index)
{
    if (!ingot_require(c, index->rank == tensor->rank))
        return false;
    c->bad_index = INGOT_ERROR_VALUE;
    out->dims = 1U << dim;
    out->picked = *tensor;
    out->picked.strides[dim] = 0;
    for (int d = 0; d < tensor->rank; d++) {
        ingot_require(c, d == dim || index->sizes[d] <= tensor->sizes[d]);
        out->picked.sizes[d] = index->sizes[d];
    }
    return index_by_one(c, out, tensor, dim, index);
}

bool ingot_index_advanced(ingot_call *c, ingot_indexing *out, const ingot_tensor *tensor,
                          const ingot_arg *list)
{
    ingot_tensor shape = {0};
    unsigned indexed = 0;
    out->count = 0;
    if (!ingot_require(c, list->count <= tensor->rank))
        return false;
    for (int d = 0; d < list->count; d++) {
        const ingot_tensor *index = &list->list[d].tensor;
        if (list->list[d].kind == INGOT_ARG_NONE)
            continue;
        if (!ingot_require(c, ingot_broadcast(&shape, index)) ||
            !ingot_require_range(c, index, -tensor->sizes[d], tensor->sizes[d], NULL))
            return false;
        indexed |= 1U << d;
        out->indices[out->count] = *index;
        out->axes[out->count++] = axis_of(tensor, d);
    }
    if (!ingot_require(c, indexed))
        return false;
    /* Indexed dimensions that are neighbours stay where they are; others move to the front. */
    int first = __builtin_ctz(indexed);
    bool adjacent = indexed >> first == ingot_first_dims(out->count);
    return splice(c, out, tensor, indexed, &shape, adjacent ? first : 0);
}

ingot_value ingot_picked_offset(ingot_call *c, const ingot_indexing *indexing)
{
    int parts = ingot_part_count(&indexing->picked);
    ingot_value offset = INGOT_NO_VALUE;
    for (int i = 0; i < indexing->count; i++) {
        ingot_value index = cast(c, load(c, &indexing->indices[i]), INGOT_I64);
        ingot_axis axis = indexing->axes[i];
        ingot_value step = ingot_index(&c->builder, index, axis.size, axis.stride * parts);
        if (i > 0)
            step = add(c, offset, step);
        offset = step;
    }
    return offset;
}
