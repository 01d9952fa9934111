/* convolution.h: the CPU engine's ways to a float32 convolution and its gradients.
 *
 * A convolution relates a `fine` tensor to a `coarse` one, whose points are a stride apart. The
 * fine one is the input, unless the convolution is transposed. The weight is [coarse channel, fine
 * channel of its group, taps]. */
#ifndef INGOT_CPU_CONVOLUTION_H
#define INGOT_CPU_CONVOLUTION_H

#include "nodes/convolution.h"

enum { IMAGE, CHANNEL, SPACE };
enum { AXES = INGOT_MAX_SPATIAL_RANK };

/* A tensor in the host's memory. Axes that it lacks come first, with size 1. */
typedef struct {
    float *data;
    int64_t sizes[SPACE + AXES], strides[SPACE + AXES];
} array;

typedef struct {
    int64_t stride[AXES], padding[AXES], dilation[AXES];
    int64_t groups;
} geometry;

typedef enum { INGOT_FINDS_FINE, INGOT_FINDS_WEIGHT, INGOT_FINDS_COARSE } ingot_unknown;

/* One of three tensors, from the other two. */
typedef struct {
    geometry g;
    ingot_unknown unknown;
    array fine, weight, coarse;
    array bias; /* of the unknown, unless its data is NULL */
} ingot_problem;

ingot_error *ingot_solve_directly(const ingot_problem *p);
ingot_error *ingot_sum_channels(const array *sums, const array *terms);

/* Each method has a form for some convolutions, and gains on them. It gives false if memory is
 * short, and the direct way must then be taken. */

/* Also false if a result is not finite, since it can make a NaN out of an infinity. */
bool ingot_winograd_suits(const ingot_convolution *conv);
bool ingot_solve_by_winograd(const ingot_problem *p);

bool ingot_depthwise_suits(const ingot_convolution *conv);
bool ingot_solve_depthwise(const ingot_problem *p);

#endif
