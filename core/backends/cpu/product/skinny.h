/* skinny.h: a float32 product of a few vectors with a large matrix, as in decoding.
 *
 * Its time goes into reading the matrix, so that is read once and never packed. Four distant parts
 * are read side by side, which memory serves faster than one. */
#ifndef INGOT_SKINNY_H
#define INGOT_SKINNY_H

#include "ingot.h"

enum { INGOT_SKINNY_STREAMS = 4 };

/* sums[vector, column] = the sum over terms of vectors[vector, term] * matrix[term, column]. */
typedef struct {
    const float *vectors; /* without gaps */
    int vector_count;
    int64_t vector_step;
    const float *matrix;
    int64_t term_count, term_step;
    int64_t column_count, column_step; /* either step is 1 */
    float *sums;                       /* each vector's are a run */
    int64_t sums_step;
} ingot_skinny_piece;

/* For a product that ingot_is_skinny, with the kernels of an instruction set that this CPU has.
 * Fails only for want of memory, and has then written nothing. */
struct ingot_isa;
ingot_error *ingot_multiply_skinny(const struct ingot_isa *isa, const ingot_gemm *gemm);

#endif
