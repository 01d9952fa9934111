/* contraction.h: sums of products of two float32 tensors, of which matmuls and convolutions are
 * made. The order of each sum depends on sizes and strides alone, never on the threads. */
#ifndef INGOT_CONTRACTION_H
#define INGOT_CONTRACTION_H

#include "ingot.h"

enum { INGOT_SUMS, INGOT_LEFT, INGOT_RIGHT, INGOT_BIAS, INGOT_CONTRACTION_OPERANDS };
enum { INGOT_MAX_INDEX_RANK = 4 };

typedef struct {
    int64_t size;
    int64_t strides[INGOT_CONTRACTION_OPERANDS]; /* in elements, and of either sign */
} ingot_extent;

/* Dimensions that count as one index, the last fastest. With none, it has one value. */
typedef struct {
    int rank;
    ingot_extent dims[INGOT_MAX_INDEX_RANK];
} ingot_index_set;

/* sums[batch, row, column] = bias + the sum over terms of left[batch, row, term] *
 * right[batch, term, column]. No size is 0. */
typedef struct {
    float *sums;
    const float *left, *right;
    const float *bias; /* may be NULL. It does not move along both the rows and the columns */
    ingot_index_set batch, rows, columns, terms;
} ingot_contraction;

static inline void ingot_index_set_add(ingot_index_set *set, ingot_extent dim)
{
    if (dim.size > 1)
        set->dims[set->rank++] = dim;
}

/* Of a float32 product. */
ingot_contraction ingot_contraction_of(const ingot_gemm *gemm);

/* Fails only for want of memory, and has then written nothing. */
ingot_error *ingot_contract(const ingot_contraction *contraction);

/* The same, with the kernels of an instruction set that this CPU has. */
struct ingot_isa;
ingot_error *ingot_contract_on(const struct ingot_isa *isa, const ingot_contraction *contraction);

/* The same on this thread alone, which may be any. */
struct ingot_piece_scratch;
void ingot_contract_alone(const ingot_contraction *contraction,
                          struct ingot_piece_scratch *scratch);

#endif
