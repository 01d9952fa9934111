/* matmul.h: what the files of the matmul kind share. */
#ifndef INGOT_GPU_MATMUL_H
#define INGOT_GPU_MATMUL_H

#include "backends/gpu/kind.h"

/* ingot_split_k gives every matmul one more size. Unless it is 0, the batch is slices of one sum of
 * that length, so the last slice may be shorter than k. */
enum { INGOT_MATMUL_WHOLE_K = INGOT_MATMUL_RANK, INGOT_GPU_MATMUL_RANK };

/* A variant's schedule: the block of results that one group computes. */
typedef enum { INGOT_TILE_SMALL, INGOT_TILE_MEDIUM, INGOT_TILE_LARGE } ingot_tile;

static inline int ingot_tile_edge(ingot_tile tile)
{
    return tile == INGOT_TILE_SMALL ? 16 : tile == INGOT_TILE_LARGE ? 128 : 64;
}

typedef enum {
    INGOT_FIELD_EXTENT = INGOT_FIELD_OWN, /* m, n or k by i, counted in real numbers */
    INGOT_FIELD_MATRIX_STRIDE,            /* of operand i along dimension j */
} ingot_matmul_field;

/* Defines prelude/matmul.h, after ingot_print_element. */
void ingot_print_tiles(ingot_printer *p, ingot_tile tile);

/* Of one group, for a sum of so many terms and its epilogue. */
double ingot_tile_work(const ingot_workload *load, ingot_tile tile, int64_t terms);

void ingot_print_matmul(ingot_printer *p);

/* The kind's `rewrite` and `run_rewritten`. */
ingot_answer ingot_split_k(ingot_engine *gpu, const ingot_job *job, bool runs);
ingot_error *ingot_split_k_run(ingot_engine *engine, const ingot_routine *matmul);

#endif
