/* moments.h: the mean and spread of a row, without float64, for variances and norm layers. */
#ifndef INGOT_OPS_MOMENTS_H
#define INGOT_OPS_MOMENTS_H

#include "ops/fold.h"

/* How well the sum of squares resists overflow. Each level is slower than the last, so a lowering
 * asks for no more than stock's kernel has. */
typedef enum {
    INGOT_RANGE_PLAIN, /* a huge mean's own rounding error may overflow, even among equal elements
                        */
    INGOT_RANGE_FULL,  /* as far as the computing type */
    INGOT_RANGE_WIDE,  /* it neither overflows nor underflows, as if it were a float64 */
} ingot_range;

/* The mean of a finite row is finite, and its squares are never NaN. */
typedef struct {
    ingot_value mean;
    ingot_value squares; /* the sum of the squared deviations, each measured in `unit` */
    ingot_value unit;    /* a power of two, or INGOT_NO_VALUE for 1 */
} ingot_moments;

ingot_moments ingot_moments_of(ingot_call *c, ingot_value x, int64_t count, ingot_range range);

/* Divides the squares by `freedom`, the degrees of freedom. */
ingot_value ingot_variance(ingot_call *c, const ingot_moments *moments, double freedom);
ingot_value ingot_standard_deviation(ingot_call *c, const ingot_moments *moments, double freedom);

#endif
