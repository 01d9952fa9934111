/* convolution.h: the details of a convolution's node, and of its derivative's. */
#ifndef INGOT_NODES_CONVOLUTION_H
#define INGOT_NODES_CONVOLUTION_H

#include "ingot.h"

enum { INGOT_MAX_SPATIAL_RANK = 3 };

/* All tensors share a floating dtype, and none is empty. One with no buffer is absent. */
typedef struct {
    ingot_tensor input, weight, bias;
    ingot_tensor output; /* for the derivative, the gradient of the output */
    int spatial_rank;
    int64_t stride[INGOT_MAX_SPATIAL_RANK], padding[INGOT_MAX_SPATIAL_RANK];
    int64_t dilation[INGOT_MAX_SPATIAL_RANK], output_padding[INGOT_MAX_SPATIAL_RANK];
    int64_t groups;
    bool transposed;
    ingot_tensor of_input, of_weight, of_bias; /* the derivative's results */
} ingot_convolution;

#endif
