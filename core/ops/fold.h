/* fold.h: what reductions share: their dimensions and their results' shapes. */
#ifndef INGOT_OPS_FOLD_H
#define INGOT_OPS_FOLD_H

#include "ops/access.h"

typedef struct {
    const ingot_tensor *input; /* the first argument */
    unsigned dims;
    bool keepdim;
    int64_t count; /* of the elements in each row */
} ingot_fold;

/* Reads the DIMS or DIM argument, and KEEPDIM. Without dimensions, all are reduced. */
ingot_fold ingot_fold_of(ingot_call *c);

/* The next result, viewed with size 1 in the reduced dimensions. */
ingot_tensor ingot_fold_output(ingot_call *c, const ingot_fold *fold, ingot_dtype dtype);

static inline void ingot_open_fold(ingot_call *c, const ingot_fold *fold)
{
    ingot_open(c, fold->input, fold->dims);
}

static inline ingot_value average(ingot_call *c, ingot_value x, int64_t count)
{
    return divide(c, total(c, x), parameter(c, (double)count));
}

/* i64: the point's position in its row, flattened. */
ingot_value ingot_fold_position(ingot_call *c, const ingot_fold *fold);

#endif
