/* matmul.h: what the files of the matmul kind share. */
#ifndef INGOT_GPU_MATMUL_H
#define INGOT_GPU_MATMUL_H

#include "backends/gpu/kind.h"

/* ingot_split_k gives every matmul one more size. Unless it is 0, the batch is slices of one sum of
 * that length, so the last slice may be shorter than k. */
enum { INGOT_MATMUL_WHOLE_K = INGOT_MATMUL_RANK, INGOT_GPU_MATMUL_RANK };

typedef enum {
    INGOT_FIELD_EXTENT = INGOT_FIELD_OWN, /* m, n or k by i, counted in real numbers */
    INGOT_FIELD_MATRIX_STRIDE,            /* of operand i along dimension j */
} ingot_matmul_field;

void ingot_print_matmul(ingot_printer *p);

/* The kind's `rewrite` and `run_rewritten`. */
ingot_answer ingot_split_k(ingot_engine *gpu, const ingot_job *job, bool runs);
ingot_error *ingot_split_k_run(ingot_engine *engine, const ingot_routine *matmul);

#endif
