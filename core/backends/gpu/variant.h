/* variant.h: what a kernel's text depends on besides its IR, and how it binds a job's memories. */
#ifndef INGOT_GPU_VARIANT_H
#define INGOT_GPU_VARIANT_H

#include "engine/engine.h"

enum {
    INGOT_GPU_ROUTINE_OPERANDS = 12,
    INGOT_GPU_ROUTINE_SIZES = 96,
    INGOT_GPU_MAX_BINDINGS = INGOT_MAX_OPERANDS + INGOT_GPU_ROUTINE_OPERANDS,
};

/* A routine's size, in the structs that kernels share with the host. */
typedef int64_t ingot_count;

/* Has no padding, so it can be compared as bytes. */
typedef struct {
    uint8_t kind;
    uint8_t wide;             /* indexes with 64 bits */
    uint8_t schedule;         /* as its kind numbers them */
    uint8_t tile;             /* an ingot_tile, if it multiplies matrices */
    uint8_t uses_simd_matrix; /* if it fails, the kind chooses again without */
    uint8_t uses_simd_folds;  /* a kind asks for them, and gets them until such a kernel fails */
    uint8_t spread;           /* the tuner's choice of grid, on which no text depends */
    uint8_t is_optional;      /* the tuner's: nobody waits for it, or hears if it fails */
    /* Of the routine, as in ingot_routine; zeros if there is none. */
    uint8_t dtype, result_dtype, cast_from[2];
    uint16_t operand_count, results;
    uint8_t bindings[INGOT_GPU_ROUTINE_OPERANDS]; /* by operand; the epilogue's are bound first */
} ingot_variant;

/* NULL for a routine with no epilogue. So is `ir` in the functions below. */
static inline const ingot_ir *ingot_ir_of(const ingot_job *job)
{
    return job->launch ? &job->launch->kernel->ir : NULL;
}

/* Lists the job's memories by binding, and returns a variant that binds them so. */
ingot_variant ingot_variant_bind(const ingot_job *job,
                                 ingot_memory *memories[INGOT_GPU_MAX_BINDINGS]);

int ingot_variant_binding_count(const ingot_variant *variant, const ingot_ir *ir);
bool ingot_variant_uses_f64(const ingot_variant *variant, const ingot_ir *ir);

/* Bit b: binding b is one of the routine's inputs, or one of its results. */
uint64_t ingot_variant_inputs(const ingot_variant *variant);
uint64_t ingot_variant_results(const ingot_variant *variant);

#endif
