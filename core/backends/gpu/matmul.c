/* matmul.c: the matmul kind. Each group computes one tile of the result. */
#include "backends/gpu/matmul.h"

#include "base/dtype.h"
#include "base/numeric.h"

enum {
    FEW_VECTORS = INGOT_TILE_COUNT, /* the tuner's candidate after the tiles */
    FEWEST_VECTORS = 4,
    MOST_VECTORS = 16,
    SHORT_SUM = 64, /* it leaves each lane too few terms to repay their fold */
};

/* Size m, n or k in real numbers. A complex product is done as a real one: see prelude/matmul.h. */
static int64_t extent(const ingot_routine *matmul, int dim)
{
    return matmul->sizes[dim] << (dim != INGOT_MATMUL_M && ingot_is_complex(matmul->dtype));
}

static ingot_product_shape shape_of(const ingot_routine *matmul)
{
    const int64_t *a = matmul->layouts[INGOT_MATMUL_A].strides;
    const int64_t *b = matmul->layouts[INGOT_MATMUL_B].strides;
    return (ingot_product_shape){.count = matmul->sizes[INGOT_MATMUL_BATCH],
                                 .rows = extent(matmul, INGOT_MATMUL_M),
                                 .columns = extent(matmul, INGOT_MATMUL_N),
                                 .terms = extent(matmul, INGOT_MATMUL_K),
                                 .a_runs_along_terms = a[2] < a[1],
                                 .b_runs_along_terms = b[1] < b[2]};
}

int ingot_few_vectors(const ingot_routine *matmul)
{
    int64_t m = matmul->sizes[INGOT_MATMUL_M];
    int64_t n = matmul->sizes[INGOT_MATMUL_N];
    if (ingot_least(m, n) > MOST_VECTORS || ingot_greatest(m, n) <= MOST_VECTORS ||
        matmul->sizes[INGOT_MATMUL_K] <= SHORT_SUM || ingot_is_complex(matmul->dtype) ||
        matmul->dtype == INGOT_F64)
        return 0;
    return 1 << ingot_bits_for(ingot_greatest(ingot_least(m, n), FEWEST_VECTORS)) |
           (n < m ? INGOT_MATMUL_FEW_COLUMNS : 0);
}

static ingot_tile choose_tile(const ingot_routine *matmul, int64_t cores, bool has_simd_matrix)
{
    ingot_product_shape shape = shape_of(matmul);
    int64_t shorter = ingot_least(shape.rows, shape.columns);
    if (shorter <= ingot_tiles[INGOT_TILE_SMALL].edge ||
        ingot_tile_count(INGOT_TILE_MEDIUM, &shape) < cores / 4)
        return INGOT_TILE_SMALL;
    bool fills = shorter > ingot_tiles[INGOT_TILE_MEDIUM].edge &&
                 ingot_tile_count(INGOT_TILE_LARGE, &shape) >= cores;
    return fills && !has_simd_matrix && ingot_value_type(matmul->dtype) == INGOT_F32
               ? INGOT_TILE_LARGE
               : INGOT_TILE_MEDIUM;
}

static void choose_variant(const ingot_gpu_facts *facts, const ingot_job *job, bool has_simd_matrix,
                           ingot_variant *variant)
{
    const ingot_routine *matmul = job->routine;
    ingot_tile tile = choose_tile(matmul, ingot_core_count(facts), has_simd_matrix);
    ingot_variant_set_tile(variant, tile, has_simd_matrix);
    variant->schedule = (uint8_t)ingot_few_vectors(matmul);
    /* With a stride of 0, k is not bounded by any memory's size. */
    variant->wide |= 2 * matmul->sizes[INGOT_MATMUL_K] > INT32_MAX;
}

static bool find_family(const ingot_gpu_facts *facts, const ingot_job *job,
                        const ingot_variant *variant, ingot_family *out)
{
    ingot_product_shape shape = shape_of(job->routine);
    *out = ingot_tile_family(variant, &shape);
    out->traits |= variant->cast_from[0] << 8 | variant->cast_from[1] << 16;
    if (variant->schedule)
        out->usual = FEW_VECTORS;
    if (facts->has_system_product && ingot_system_product_suits(job->routine))
        out->candidates |= 1U << INGOT_SYSTEM_CANDIDATE;
    return true;
}

static void adopt(int candidate, bool has_simd_matrix, ingot_variant *variant)
{
    if (candidate == FEW_VECTORS)
        return;
    bool is_system = candidate == INGOT_SYSTEM_CANDIDATE;
    variant->schedule = is_system ? INGOT_MATMUL_BY_SYSTEM : 0;
    ingot_adopt_tile(is_system ? INGOT_TILE_SMALL : candidate, has_simd_matrix, variant);
}

static ingot_grid choose_grid(const ingot_gpu_facts *facts, const ingot_job *job,
                              const ingot_variant *variant)
{
    (void)facts;
    if (variant->schedule == INGOT_MATMUL_BY_SYSTEM)
        return (ingot_grid){.groups = ingot_system_product_groups(job->routine)};
    ingot_product_shape shape = shape_of(job->routine);
    int64_t spans = ingot_divide_up(ingot_greatest(shape.rows, shape.columns), INGOT_MATMUL_SPAN);
    return (ingot_grid){.groups = variant->schedule ? shape.count * spans
                                                    : ingot_tile_count(variant->tile, &shape)};
}

static double group_work(const ingot_workload *load, int64_t points)
{
    (void)points;
    int64_t terms = extent(load->job->routine, INGOT_MATMUL_K);
    if (load->variant->schedule == INGOT_MATMUL_BY_SYSTEM) {
        ingot_gpu_product one =
            ingot_system_product_of(load->job->routine, &(ingot_piece){.groups = 1});
        return (double)(one.m * one.n * terms);
    }
    int vectors = load->variant->schedule & ~INGOT_MATMUL_FEW_COLUMNS;
    if (!vectors)
        return ingot_tile_work(load, terms);
    return INGOT_MATMUL_SPAN *
           ((double)terms * (INGOT_GPU_ACCESS_WORK + vectors) + vectors * load->point->work);
}

static const char *const field_names[] = {
    [INGOT_FIELD_EXTENT - INGOT_FIELD_OWN] = "extent",
    [INGOT_FIELD_MATRIX_STRIDE - INGOT_FIELD_OWN] = "matrix_stride",
};

static int64_t field_value(ingot_field field, const ingot_job *job, const ingot_grid *grid,
                           const ingot_piece *piece)
{
    (void)grid;
    const ingot_routine *matmul = job->routine;
    switch ((ingot_matmul_field)field.id) {
    case INGOT_FIELD_EXTENT:
        return extent(matmul, INGOT_MATMUL_M + field.i);
    case INGOT_FIELD_MATRIX_STRIDE:
        return matmul->layouts[field.i].strides[field.j];
    case INGOT_FIELD_PRODUCT_WORD: {
        ingot_gpu_product product = ingot_system_product_of(matmul, piece);
        return ((const int64_t *)&product)[field.i];
    }
    }
    return 0;
}

/* One case has transposed factors, and the other has not. */
static void lay_out_matrices(ingot_mock *mock, const ingot_variant *variant)
{
    const int64_t *sizes = mock->routine_sizes;
    const int64_t shapes[][2] = {
        [INGOT_MATMUL_OUT] = {sizes[INGOT_MATMUL_M], sizes[INGOT_MATMUL_N]},
        [INGOT_MATMUL_A] = {sizes[INGOT_MATMUL_M], sizes[INGOT_MATMUL_K]},
        [INGOT_MATMUL_B] = {sizes[INGOT_MATMUL_K], sizes[INGOT_MATMUL_N]}};
    bool is_system = variant->schedule == INGOT_MATMUL_BY_SYSTEM;
    int64_t unit = is_system ? INGOT_SYSTEM_ALIGNMENT : 1;
    for (int o = 0; o < INGOT_MATMUL_OPERANDS; o++) {
        bool is_factor = o != INGOT_MATMUL_OUT;
        bool transposed = is_factor && mock->mock_case == INGOT_MOCK_POSITIVE;
        int64_t pitch = ingot_divide_up(shapes[o][!transposed] + is_factor, unit) * unit;
        int64_t area = pitch * shapes[o][transposed];
        ingot_dtype dtype = is_factor ? variant->dtype : variant->result_dtype;
        if (is_factor && variant->cast_from[o - INGOT_MATMUL_A])
            dtype = variant->cast_from[o - INGOT_MATMUL_A];
        /* The system's matmul must not read the NaNs that its result's memory may hold. */
        int64_t offset = ingot_mock_add_region(mock, variant->bindings[o], dtype,
                                               sizes[INGOT_MATMUL_BATCH] * area + unit - 1,
                                               is_system && !is_factor);
        offset = ingot_divide_up(offset, unit) * unit;
        mock->routine_layouts[o] =
            (ingot_layout){offset, {area, transposed ? 1 : pitch, transposed ? pitch : 1}};
    }
}

static void lay_out_mock(ingot_mock *mock, const ingot_job *model, const ingot_variant *variant)
{
    int edge = ingot_tiles[variant->tile].edge;
    bool positive = mock->mock_case == INGOT_MOCK_POSITIVE;
    int64_t *sizes = mock->routine_sizes;
    sizes[INGOT_MATMUL_BATCH] = positive ? 2 : 1;
    sizes[INGOT_MATMUL_M] = positive ? 7 : edge + 3;
    sizes[INGOT_MATMUL_N] = edge + 5;
    sizes[INGOT_MATMUL_K] = 2 * ingot_tiles[variant->tile].depth + 5;
    if (variant->schedule == INGOT_MATMUL_BY_SYSTEM) {
        sizes[INGOT_MATMUL_M] = positive ? 7 : 67;
        sizes[INGOT_MATMUL_N] = 17 * (int64_t)INGOT_SYSTEM_ALIGNMENT;
    } else if (variant->schedule) {
        bool few_columns = variant->schedule & INGOT_MATMUL_FEW_COLUMNS;
        sizes[few_columns ? INGOT_MATMUL_N : INGOT_MATMUL_M] =
            variant->schedule - few_columns - positive;
        sizes[few_columns ? INGOT_MATMUL_M : INGOT_MATMUL_N] = INGOT_MATMUL_SPAN + 5;
        sizes[INGOT_MATMUL_K] = SHORT_SUM + 5;
    }
    if (model->launch)
        ingot_mock_size_epilogue(mock, model->launch, INGOT_MATMUL_N + 1, sizes);
    lay_out_matrices(mock, variant);
    if (model->launch)
        ingot_mock_lay_out_launch(mock, model->launch, variant->bindings[INGOT_MATMUL_OUT],
                                  mock->routine_layouts[INGOT_MATMUL_OUT].offset);
}

const ingot_gpu_kind ingot_gpu_matmul = {.name = "matmul",
                                         .rank = INGOT_GPU_MATMUL_RANK,
                                         .choose_variant = choose_variant,
                                         .find_family = find_family,
                                         .adopt = adopt,
                                         .choose_grid = choose_grid,
                                         .group_work = group_work,
                                         .print_body = ingot_print_matmul,
                                         .field_names = field_names,
                                         .field_value = field_value,
                                         .lay_out_mock = lay_out_mock,
                                         .rewrite = ingot_split_k,
                                         .run_rewritten = ingot_split_k_run};
