/* winograd.h: the small linear maps of Winograd's method, applied to many channels at once. */
#ifndef INGOT_WINOGRAD_H
#define INGOT_WINOGRAD_H

#include <stdint.h>

enum { INGOT_WINOGRAD_POINTS = 16, INGOT_WINOGRAD_CHANNELS = 16 };

/* From a square of values to another. The points of the method are 4 by 4. */
typedef enum {
    INGOT_FROM_INPUTS,  /* 4 by 4 */
    INGOT_FROM_TAPS,    /* 3 by 3 */
    INGOT_FROM_OUTPUTS, /* 2 by 2, of a gradient */
    INGOT_TO_OUTPUTS,
    INGOT_TO_TAPS,
} ingot_transform_kind;

/* It returns whether the results are finite, or true if they are points. */
typedef struct {
    ingot_transform_kind kind;
    int64_t channels;                         /* a multiple of INGOT_WINOGRAD_CHANNELS */
    const float *from[INGOT_WINOGRAD_POINTS]; /* row by row */
    float *to[INGOT_WINOGRAD_POINTS];
    const float *bias; /* of outputs */
} ingot_transform;

#endif
