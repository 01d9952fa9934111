/* fold.c: the arguments and results of reductions. */
#include "ops/fold.h"

ingot_fold ingot_fold_of(ingot_call *c)
{
    const ingot_tensor *input = &c->args[0].tensor;
    const ingot_arg *list = ingot_find_arg(c, DIMS);
    const ingot_arg *single = ingot_find_arg(c, DIM);
    const ingot_arg *keepdim = ingot_find_arg(c, KEEPDIM);
    unsigned dims = ingot_first_dims(input->rank);
    if (list && list->count > 0)
        dims = ingot_dims(c, list, input->rank);
    else if (single)
        dims &= 1U << ingot_dim(c, single->number.integer, input->rank);
    return (ingot_fold){input, dims, keepdim && keepdim->number.integer,
                        ingot_volume(input->rank, input->sizes, dims)};
}

ingot_tensor ingot_fold_output(ingot_call *c, const ingot_fold *fold, ingot_dtype dtype)
{
    ingot_tensor shape = ingot_squeeze(fold->input, fold->dims);
    if (fold->keepdim)
        shape = ingot_unsqueeze(&shape, fold->dims);
    ingot_tensor meta = ingot_contiguous(dtype, shape.rank, shape.sizes);
    ingot_tensor out = ingot_output(c, &meta);
    return fold->keepdim ? out : ingot_unsqueeze(&out, fold->dims);
}

ingot_value ingot_fold_position(ingot_call *c, const ingot_fold *fold)
{
    int64_t strides[INGOT_MAX_RANK] = {0};
    for (int d = 0; d < fold->input->rank; d++)
        if (fold->dims >> d & 1)
            strides[d] = ingot_volume(fold->input->rank, fold->input->sizes,
                                      fold->dims & ~ingot_first_dims(d + 1));
    return ingot_iota(&c->builder, strides);
}
