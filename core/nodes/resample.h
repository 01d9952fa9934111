/* resample.h: the details of a node of pooling, padding or upsampling, or of its derivative's.
 * In all of them an output takes some inputs of its own channel, chosen along each axis alone. */
#ifndef INGOT_NODES_RESAMPLE_H
#define INGOT_NODES_RESAMPLE_H

#include "ingot.h"

#include "nodes/resample_methods.h"

enum { INGOT_RESAMPLE_AXES = 3 };

typedef struct {
    int64_t input, output; /* sizes, in the forward direction */
    int64_t kernel, stride, dilation;
    int64_t padding; /* before the first input */
    double scale;    /* of upsampling: how far apart the outputs are, in inputs */
} ingot_resample_axis;

typedef struct {
    ingot_resample_method method;
    bool is_backward; /* never of a maximum */
    bool counts_padding, aligns_corners;
    int64_t divisor; /* of an average, if not 0 */
    int rank;        /* how many axes it has */
    ingot_resample_axis axes[INGOT_RESAMPLE_AXES];
    /* [image, channel, axes]. The source is the first operand, and is not empty. The target is
     * contiguous or has its channels last. A maximum's indices are laid out like it. */
    ingot_tensor source, target;
} ingot_resample;

static inline bool ingot_gives_maximum(ingot_resample_method method)
{
    return method == INGOT_RESAMPLE_MAX || method == INGOT_RESAMPLE_ADAPTIVE_MAX;
}

#endif
