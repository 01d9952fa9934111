/* tiles.h: the schedules of the kinds that multiply matrices, as data.
 *
 * A group computes `edge` by `edge` results, and takes `depth` terms at a time through shared
 * memory. Without SIMD matrices, every tile adds the terms in the same order. */
#ifndef INGOT_GPU_TILES_H
#define INGOT_GPU_TILES_H

#include "backends/gpu/family.h"
#include "backends/gpu/pieces.h"
#include "backends/gpu/printer.h"
#include "base/numeric.h"

/* A kind chooses among the first three by itself. Only the tuner picks the others. */
typedef enum {
    INGOT_TILE_SMALL,
    INGOT_TILE_MEDIUM,
    INGOT_TILE_LARGE,
    INGOT_TILE_SMALL_DEEP,
    INGOT_TILE_NARROW_DEEP,
    INGOT_TILE_MEDIUM_DEEP,
    INGOT_TILE_COUNT
} ingot_tile;

typedef struct {
    int edge, depth;
} ingot_tile_shape;

extern const ingot_tile_shape ingot_tiles[INGOT_TILE_COUNT];

/* A job as `count` products, in real numbers. */
typedef struct {
    int64_t count, rows, columns, terms;
    bool a_runs_along_terms, b_runs_along_terms; /* in memory */
} ingot_product_shape;

/* The tiles that can be built and would not be mostly empty, with the variant's as the usual. */
ingot_family ingot_tile_family(const ingot_variant *variant, const ingot_product_shape *shape);
void ingot_adopt_tile(int tile, bool has_simd_matrix, ingot_variant *variant);

void ingot_variant_set_tile(ingot_variant *variant, ingot_tile tile, bool has_simd_matrix);

static inline int64_t ingot_tile_count(ingot_tile tile, const ingot_product_shape *shape)
{
    int edge = ingot_tiles[tile].edge;
    return shape->count * ingot_divide_up(shape->rows, edge) *
           ingot_divide_up(shape->columns, edge);
}

/* Of one group, for a sum of so many terms and its epilogue. */
double ingot_tile_work(const ingot_workload *load, int64_t terms);

/* Defines prelude/matmul.h for the variant's tile, after ingot_print_element. */
void ingot_print_tile(ingot_printer *p);

#endif
