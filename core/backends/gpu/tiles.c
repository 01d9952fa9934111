#include "backends/gpu/tiles.h"

#include "base/dtype.h"

static const char text[] = {
#include "backends/gpu/prelude/matmul.h.inc"
    0};

enum {
    LEAST_STEP_WORK = 2048,      /* for each term: a small tile waits for memory */
    MOST_SLICE_BYTES = 20 << 10, /* which leaves a kind room for its own arrays */
    FEWEST_SIMD_EDGE = 32,
};

const ingot_tile_shape ingot_tiles[] = {
    [INGOT_TILE_SMALL] = {16, 16},       [INGOT_TILE_MEDIUM] = {64, 16},
    [INGOT_TILE_LARGE] = {128, 16},      [INGOT_TILE_SMALL_DEEP] = {16, 64},
    [INGOT_TILE_NARROW_DEEP] = {32, 32}, [INGOT_TILE_MEDIUM_DEEP] = {64, 32}};

static bool suits(ingot_tile tile, ingot_dtype dtype, const ingot_product_shape *shape)
{
    ingot_tile_shape t = ingot_tiles[tile];
    int64_t bytes = 2 * ingot_dtype_size(ingot_value_type(dtype)) * t.depth * (t.edge + 4);
    int64_t shorter = ingot_least(shape->rows, shape->columns);
    return bytes <= MOST_SLICE_BYTES && t.edge / 2 < ingot_greatest(shorter, 16) &&
           t.depth / 2 < ingot_greatest(shape->terms, 16);
}

void ingot_variant_set_tile(ingot_variant *variant, ingot_tile tile, bool has_simd_matrix)
{
    variant->tile = tile;
    variant->uses_simd_matrix = has_simd_matrix && ingot_tiles[tile].edge >= FEWEST_SIMD_EDGE &&
                                ingot_value_type(variant->dtype) == INGOT_F32;
}

ingot_family ingot_tile_family(const ingot_variant *variant, const ingot_product_shape *shape)
{
    ingot_family family = {.usual = variant->tile,
                           .traits = shape->a_runs_along_terms | shape->b_runs_along_terms << 1,
                           .sizes = {shape->count, shape->rows, shape->columns, shape->terms},
                           .work = (double)shape->count * (double)shape->rows *
                                   (double)shape->columns * (double)shape->terms};
    for (int tile = 0; tile < INGOT_TILE_COUNT; tile++)
        family.candidates |= (uint32_t)suits(tile, variant->dtype, shape) << tile;
    return family;
}

void ingot_adopt_tile(int tile, bool has_simd_matrix, ingot_variant *variant)
{
    variant->is_optional = true;
    ingot_variant_set_tile(variant, tile, has_simd_matrix);
}

double ingot_tile_work(const ingot_workload *load, int64_t terms)
{
    int edge = ingot_tiles[load->variant->tile].edge;
    int64_t area = (int64_t)edge * edge;
    int penalty = ingot_value_type(load->variant->dtype) == INGOT_F64 ? INGOT_GPU_F64_PENALTY : 1;
    int64_t step = ingot_greatest(area * penalty, LEAST_STEP_WORK);
    return (double)(step * terms) + (double)area * load->point->work;
}

void ingot_print_tile(ingot_printer *p)
{
    ingot_tile_shape tile = ingot_tiles[p->variant.tile];
    ingot_text_add(&p->definitions, "#define EDGE %d\n#define DEPTH %d\n%s%s%s", tile.edge,
                   tile.depth, ingot_is_complex(p->variant.dtype) ? "#define COMPLEX\n" : "",
                   p->variant.uses_simd_matrix ? "#define SIMD_MATRIX\n" : "", text);
}
