/* reference.h: what the CPU's versions of the GPU's own routines share.
 *
 * They are the standard in a kernel's trial, and repeat its work after a failure. Each gathers
 * blocks of its operands as doubles, and multiplies those on another engine. */
#ifndef INGOT_GPU_REFERENCE_H
#define INGOT_GPU_REFERENCE_H

#include "backends/gpu/element.h"
#include "engine/engine.h"

/* Brings the routine's memories to the host. */
ingot_error *ingot_reference_begin(const ingot_routine *routine);

/* `at` counts from the operand's first element. */
static inline double ingot_reference_read(const ingot_routine *routine, int operand, int64_t at)
{
    return ingot_element_read(routine->memories[operand]->host, routine->dtype,
                              routine->layouts[operand].offset + at);
}

static inline void ingot_reference_write(const ingot_routine *routine, int operand,
                                         ingot_dtype dtype, int64_t at, double value)
{
    ingot_element_write(routine->memories[operand]->host, dtype,
                        routine->layouts[operand].offset + at, value);
}

/* out[m, n] = a[m, k] times the transpose of b[n, k]. All are dense. */
ingot_error *ingot_reference_multiply(ingot_engine *engine, double *out, const double *a,
                                      const double *b, int64_t m, int64_t n, int64_t k);

#endif
