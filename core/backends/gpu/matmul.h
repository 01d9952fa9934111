/* matmul.h: what the files of the matmul kind share. */
#ifndef INGOT_GPU_MATMUL_H
#define INGOT_GPU_MATMUL_H

#include "backends/gpu/kind.h"

/* ingot_split_k gives every matmul one more size. Unless it is 0, the batch is slices of one sum of
 * that length, so the last slice may be shorter than k. */
enum { INGOT_MATMUL_WHOLE_K = INGOT_MATMUL_RANK, INGOT_GPU_MATMUL_RANK };

/* A variant's schedule is 0 for a tile. For prelude/few_rows.h it is the most vectors, which are
 * the rows of a unless this bit is set. */
enum { INGOT_MATMUL_FEW_COLUMNS = 1, INGOT_MATMUL_SPAN = 32 };

/* The schedule that leaves the work to the system: see system_product.c. */
enum { INGOT_MATMUL_BY_SYSTEM = 128 };

/* The schedule of few vectors that suits a routine, or 0. */
int ingot_few_vectors(const ingot_routine *matmul);

typedef enum {
    INGOT_FIELD_EXTENT = INGOT_FIELD_OWN, /* m, n or k by i, counted in real numbers */
    INGOT_FIELD_MATRIX_STRIDE,            /* of operand i along dimension j */
    INGOT_FIELD_PRODUCT_WORD,             /* i, of an ingot_gpu_product */
} ingot_matmul_field;

void ingot_print_matmul(ingot_printer *p);

bool ingot_system_product_suits(const ingot_routine *matmul);
int64_t ingot_system_product_groups(const ingot_routine *matmul);
ingot_gpu_product ingot_system_product_of(const ingot_routine *matmul, const ingot_piece *piece);
void ingot_print_system_product(ingot_printer *p);

/* The system's matmul takes only offsets and strides that are multiples of so many elements. */
enum { INGOT_SYSTEM_ALIGNMENT = 4 };

/* The kind's `rewrite` and `run_rewritten`. */
ingot_answer ingot_split_k(ingot_engine *gpu, const ingot_job *job, bool runs);
ingot_error *ingot_split_k_run(ingot_engine *engine, const ingot_routine *matmul);

#endif
