/* source.h: the generator. One text for each variant of a kernel, in either dialect. */
#ifndef INGOT_GPU_SOURCE_H
#define INGOT_GPU_SOURCE_H

#include "backends/gpu/dialect.h"
#include "base/text.h"
#include "engine/engine.h"

enum {
    INGOT_GPU_GROUP_BITS = 8,
    INGOT_GPU_GROUP = 1 << INGOT_GPU_GROUP_BITS, /* threads, in every kernel */
    INGOT_GPU_GROUP_MEMORY = 20 << 10,           /* the most that a kernel shares, in bytes */
    INGOT_GPU_ARGUMENT_BYTES = 4096,
    INGOT_GPU_MAX_BINDINGS = INGOT_MAX_OPERANDS + 3,
};

typedef struct {
    ingot_dtype dtype; /* may be complex */
    int64_t batch, m, n, k;
    ingot_memory *memories[3];
    ingot_layout layouts[3];
} ingot_matmul;

typedef struct {
    const ingot_matmul *matmul;
    const ingot_launch *launch;
    bool keeps_product; /* the matmul's result is stored */
    int64_t whole_k;    /* if not 0, the matmul's batch is slices of one sum, which ends here */
} ingot_gpu_job;

static inline ingot_error *ingot_run_matmul(ingot_engine *engine, const ingot_matmul *matmul)
{
    ingot_routine routine = {INGOT_KIND_MATMUL,
                             matmul->dtype,
                             (int64_t[]){matmul->batch, matmul->m, matmul->n, matmul->k},
                             3,
                             1,
                             matmul->memories,
                             matmul->layouts,
                             NULL};
    return ingot_engine_run(engine, &(ingot_job){.routine = &routine});
}

/* A matmul's block of results for one group. */
typedef enum {
    INGOT_TILE_NONE, /* not a matmul */
    INGOT_TILE_SMALL,
    INGOT_TILE_MEDIUM,
    INGOT_TILE_LARGE,
    INGOT_TILE_SIMD, /* on Metal's simdgroup_matrix */
} ingot_tile;

static inline int ingot_tile_edge(ingot_tile tile)
{
    return tile == INGOT_TILE_SMALL ? 16 : tile == INGOT_TILE_LARGE ? 128 : 64;
}

/* What a text depends on besides the IR. Has no padding, so it can be compared as bytes. */
typedef struct {
    uint8_t wide;          /* indexes with 64 bits */
    uint8_t tile;          /* an ingot_tile */
    uint8_t dtype;         /* of a matmul */
    uint8_t product, a, b; /* the bindings of its matrices, which the epilogue's come before */
} ingot_variant;

/* How the threads of a launch are laid out. */
typedef struct {
    int64_t groups;
    int64_t extents[3]; /* of a matmul, in real numbers: m, n, k */
    int64_t rows, length;
    int lane_bits; /* a row has 1 << lane_bits threads in its group */
    int part_bits; /* and, if it only scatters, 1 << part_bits groups */
} ingot_grid;

/* The part of a launch that one dispatch does. */
typedef struct {
    int64_t first_group, groups;
    int64_t first_point, end_point; /* of each row */
} ingot_piece;

typedef enum {
    INGOT_FIELD_SIZE,       /* of dimension i */
    INGOT_FIELD_MULTIPLIER, /* with the shift, divides by that size */
    INGOT_FIELD_SHIFT,
    INGOT_FIELD_THREADS,
    INGOT_FIELD_ROWS,
    INGOT_FIELD_FIRST_GROUP,
    INGOT_FIELD_FIRST_POINT,
    INGOT_FIELD_END_POINT,
    INGOT_FIELD_LANE_BITS,
    INGOT_FIELD_PART_BITS,
    INGOT_FIELD_OFFSET, /* of operand i */
    INGOT_FIELD_STRIDE, /* of operand i along dimension j */
    INGOT_FIELD_PARAM,  /* i, of type j */
    INGOT_FIELD_AXIS_SIZE,
    INGOT_FIELD_AXIS_STRIDE,
    INGOT_FIELD_EXTENT,
    INGOT_FIELD_MATRIX_OFFSET, /* of matrix i: out, a, b */
    INGOT_FIELD_MATRIX_STRIDE,
    INGOT_FIELD_WHOLE_K,
    INGOT_FIELD_KEEPS_PRODUCT,
} ingot_field_kind;

/* A member of the argument block. */
typedef struct {
    uint8_t kind, i, j, bytes;
} ingot_field;

typedef struct {
    ingot_text text;
    size_t prelude_length;
    ingot_field *fields; /* in the block's order */
    int field_count;
    size_t argument_bytes;
} ingot_source;

/* The least b for which 2^b >= n. */
static inline int ingot_bits_for(int64_t n)
{
    return n > 1 ? 64 - __builtin_clzll((uint64_t)n - 1) : 0;
}

/* In these, `ir` is NULL for a matmul with no epilogue. */
bool ingot_source_uses_f64(const ingot_ir *ir, ingot_variant variant);
int ingot_source_bindings(const ingot_ir *ir, ingot_variant variant);

/* The caller frees `out` either way. */
ingot_error *ingot_source_generate(const ingot_dialect *dialect, const ingot_ir *ir,
                                   ingot_variant variant, ingot_source *out);
void ingot_source_free(ingot_source *source);

/* Fills source->argument_bytes of `block`. */
void ingot_source_pack(const ingot_source *source, const ingot_gpu_job *job, const ingot_grid *grid,
                       const ingot_piece *piece, void *block);

#endif
