/* resample_methods.h: the ways of resampling, for the host and for GPU kernels alike. */
#ifndef INGOT_NODES_RESAMPLE_METHODS_H
#define INGOT_NODES_RESAMPLE_METHODS_H

typedef enum {
    /* Over a window. */
    INGOT_RESAMPLE_AVERAGE,
    INGOT_RESAMPLE_MAX,
    INGOT_RESAMPLE_ADAPTIVE_AVERAGE,
    INGOT_RESAMPLE_ADAPTIVE_MAX,
    /* Between neighbours. */
    INGOT_RESAMPLE_LINEAR,
    INGOT_RESAMPLE_CUBIC,
    /* Copies. */
    INGOT_RESAMPLE_NEAREST,
    INGOT_RESAMPLE_NEAREST_EXACT,
    INGOT_RESAMPLE_REFLECT,
    INGOT_RESAMPLE_REPLICATE,
} ingot_resample_method;

/* How many inputs an output takes along one axis, for a method that has no window. */
#define INGOT_RESAMPLE_TAPS(method) \
    ((method) == INGOT_RESAMPLE_CUBIC ? 4 : (method) == INGOT_RESAMPLE_LINEAR ? 2 : 1)

#endif
