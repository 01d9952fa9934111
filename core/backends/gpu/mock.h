/* mock.h: a made-up job with the structure of a real one, for a kernel's trial.
 *
 * Its sizes span several groups and end in a ragged edge, its strides are padded, and each operand
 * has a region to itself with margins, so that a stray access shows. */
#ifndef INGOT_GPU_MOCK_H
#define INGOT_GPU_MOCK_H

#include "backends/gpu/source.h"

typedef enum {
    INGOT_MOCK_AWKWARD, /* many short rows; signed values, zeros, denormals, infinities, NaNs */
    INGOT_MOCK_TAME,    /* a few long rows; positive values and parameters, so that no NaN hides a
                           fault */
    INGOT_MOCK_KIND_COUNT
} ingot_mock_kind;

typedef struct {
    int binding;
    ingot_dtype dtype;    /* never complex */
    int64_t first, count; /* in elements, margins included */
    int64_t start;        /* the element at the first point */
    bool takes_specials;
} ingot_region;

typedef struct {
    ingot_gpu_job job; /* on `memories` */
    ingot_memory *memories[INGOT_GPU_MAX_BINDINGS];
    size_t bytes[INGOT_GPU_MAX_BINDINGS];
    int binding_count, region_count;
    ingot_region regions[INGOT_MAX_OPERANDS + 3];
    /* The rest is private. */
    ingot_mock_kind kind;
    ingot_matmul matmul;
    ingot_launch launch;
    int64_t sizes[INGOT_MAX_RANK];
    ingot_layout layouts[INGOT_MAX_OPERANDS];
    ingot_scalar params[INGOT_MAX_PARAMS];
    ingot_axis axes[INGOT_MAX_AXES];
} ingot_mock;

ingot_error *ingot_mock_create(const ingot_gpu_job *model, ingot_variant variant,
                               ingot_mock_kind kind, ingot_mock **out);
void ingot_mock_free(ingot_mock *mock); /* accepts NULL */

typedef enum {
    INGOT_FILL_EXACT,
    INGOT_FILL_NUDGED,  /* each f32 and f64 moves by a rounding error or two */
    INGOT_FILL_FLUSHED, /* f32 and bf16 denormals are zeros of their sign, in parameters too */
} ingot_fill;

/* The same seed gives the same values. A mock that was filled flushed is for no other fill. */
ingot_error *ingot_mock_fill(ingot_mock *mock, uint64_t seed, ingot_fill fill);

#endif
