/* dialect.h: how the GPU languages differ in what the generator prints. The spelling of types,
 * barriers and math is in each language's file under prelude/. */
#ifndef INGOT_GPU_DIALECT_H
#define INGOT_GPU_DIALECT_H

#include <stdbool.h>

typedef struct {
    const char *prelude;
    const char *kernel;    /* what the entry's name follows */
    const char *arguments; /* declares the argument block, `a` */
    const char *builtins;  /* further parameters */
    const char *opening;   /* statements after which the uints `group_id` and `thread_id` exist */
    bool numbers_slots;    /* each parameter carries [[buffer(n)]] */
    bool has_simd_matrix;  /* in the language; a device may still lack it */
    bool has_simd_folds;   /* likewise */
} ingot_dialect;

extern const ingot_dialect ingot_dialect_metal;
extern const ingot_dialect ingot_dialect_opencl;

#endif
