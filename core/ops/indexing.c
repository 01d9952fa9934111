/* indexing.c: shapes and range checks of indexed accesses. */
#include "ops/indexing.h"

typedef struct {
    const void *data;
    bool wide;
    int64_t low, high, exempt;
} range_check;

static bool line_in_range(const range_check *check, int64_t start, int64_t count, int64_t stride)
{
    const int64_t *wide = check->data;
    const int32_t *narrow = check->data;
    uint64_t span = (uint64_t)(check->high - check->low);
    bool stray = false;
    for (int64_t i = 0, at = start; i < count; i++, at += stride) {
        int64_t value = check->wide ? wide[at] : narrow[at];
        stray |= ((uint64_t)value - (uint64_t)check->low >= span) & (value != check->exempt);
    }
    return !stray;
}

static bool all_in_range(const range_check *check, const ingot_tensor *index)
{
    /* The longest dimension is the inner loop, and repeated elements are seen once. */
    unsigned broadcast = 0;
    int longest = 0;
    for (int d = 0; d < index->rank; d++)
        broadcast |= (unsigned)(index->strides[d] == 0) << d;
    ingot_tensor view = ingot_squeeze(index, broadcast);
    if (view.rank == 0)
        return line_in_range(check, 0, 1, 0);
    for (int d = 0; d < view.rank; d++)
        if (view.sizes[d] >= view.sizes[longest])
            longest = d;

    ingot_tensor lines = ingot_squeeze(&view, 1U << longest);
    for (int64_t line = ingot_numel(&lines); line-- > 0;) {
        int64_t start = 0;
        for (int64_t d = 0, rest = line; d < lines.rank; rest /= lines.sizes[d++])
            start += rest % lines.sizes[d] * lines.strides[d];
        if (!line_in_range(check, start, view.sizes[longest], view.strides[longest]))
            return false;
    }
    return true;
}

bool ingot_require_range(ingot_call *c, const ingot_tensor *index, int64_t low, int64_t high,
                         const int64_t *exempt)
{
    if (!ingot_require(c, (index->dtype == INGOT_I64 || index->dtype == INGOT_I32) && low < high))
        return false;
    if (ingot_numel(index) == 0)
        return true;
    range_check check = {ingot_peek(&c->builder, index), index->dtype == INGOT_I64, low, high,
                         exempt ? *exempt : low};
    return ingot_require(c, check.data && all_in_range(&check, index));
}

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
