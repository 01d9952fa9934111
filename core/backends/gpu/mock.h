/* mock.h: a made-up job with the structure of a real one, for a kernel's trial.
 *
 * Its sizes span several groups and end in a ragged edge, its strides are padded, and each operand
 * has a region to itself with margins, so that a stray access shows. */
#ifndef INGOT_GPU_MOCK_H
#define INGOT_GPU_MOCK_H

#include "backends/gpu/variant.h"

typedef enum {
    INGOT_MOCK_EDGE_VALUES, /* many short rows; both signs, zeros, denormals, infinities, NaNs */
    INGOT_MOCK_POSITIVE,    /* a few long rows; positive numbers, so that no NaN hides a fault */
    INGOT_MOCK_CASE_COUNT
} ingot_mock_case;

typedef struct {
    int binding;
    ingot_dtype dtype;    /* never complex */
    int64_t first, count; /* in elements, margins included */
    int64_t start;        /* the element at the first point */
    bool takes_edge_values;
} ingot_region;

typedef struct {
    ingot_job job; /* on `memories` */
    ingot_memory *memories[INGOT_GPU_MAX_BINDINGS];
    size_t bytes[INGOT_GPU_MAX_BINDINGS];
    int binding_count, region_count;
    ingot_region regions[INGOT_GPU_MAX_BINDINGS];
    ingot_mock_case mock_case;

    /* What `job` points to, which starts as zeros. */
    ingot_routine routine;
    int64_t routine_sizes[INGOT_GPU_ROUTINE_SIZES];
    ingot_layout routine_layouts[INGOT_GPU_ROUTINE_OPERANDS];
    ingot_memory *routine_memories[INGOT_GPU_ROUTINE_OPERANDS];
    ingot_launch launch;
    int64_t sizes[INGOT_MAX_RANK];
    ingot_layout layouts[INGOT_MAX_OPERANDS];
    ingot_scalar params[INGOT_MAX_PARAMS];
    ingot_axis axes[INGOT_MAX_AXES];
} ingot_mock;

ingot_error *ingot_mock_create(const ingot_job *model, const ingot_variant *variant,
                               ingot_mock_case mock_case, ingot_mock **out);
void ingot_mock_free(ingot_mock *mock); /* accepts NULL */

typedef enum {
    INGOT_FILL_EXACT,
    INGOT_FILL_PERTURBED, /* each f32 and f64 moves by a rounding error or two */
    INGOT_FILL_FLUSHED,   /* f32 and bf16 denormals are zeros of their sign, in parameters too */
} ingot_fill;

/* The same seed gives the same values. A mock that was filled flushed is for no other fill. */
ingot_error *ingot_mock_fill(ingot_mock *mock, uint64_t seed, ingot_fill fill);

/* For a kind's `lay_out_mock` */

/* Makes room for `extent` elements in a binding, and returns the offset of the first. */
int64_t ingot_mock_add_region(ingot_mock *mock, int binding, ingot_dtype dtype, int64_t extent,
                              bool takes_edge_values);

/* Sets mock->sizes so that an epilogue has as many points as a result of `sizes`. If the epilogue
 * has more dimensions, sizes[0] grows. */
void ingot_mock_size_epilogue(ingot_mock *mock, const ingot_launch *model, int rank,
                              int64_t *sizes);

/* Makes the launch, once mock->sizes is set. An epilogue's operands in `result_binding` get no
 * region, and start at `result_offset`; a loop passes -1. */
void ingot_mock_lay_out_launch(ingot_mock *mock, const ingot_launch *model, int result_binding,
                               int64_t result_offset);

#endif
