/* convolution.h: a convolution whose arguments have been checked, whoever computes it. */
#ifndef INGOT_OPS_CONVOLUTION_H
#define INGOT_OPS_CONVOLUTION_H

#include "nodes/layout.h"

enum { INGOT_MAX_SPATIAL_RANK = 3 };

/* All tensors share a floating dtype, and none is empty. */
typedef struct {
    const ingot_tensor *input, *weight;
    ingot_tensor output; /* a meta tensor */
    ingot_format format; /* of every result */
    int spatial_rank;
    int64_t stride[INGOT_MAX_SPATIAL_RANK], padding[INGOT_MAX_SPATIAL_RANK];
    int64_t dilation[INGOT_MAX_SPATIAL_RANK], output_padding[INGOT_MAX_SPATIAL_RANK];
    int64_t groups;
    bool transposed;
} ingot_convolution;

/* One number for each spatial dimension, or one for all. False if one is out of range. */
bool ingot_read_setting(const ingot_arg *arg, int rank, int64_t least, int64_t *out);

#endif
