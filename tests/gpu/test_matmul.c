/* test_matmul.c: products on the GPU, for each tile, dtype and layout, with and without an
 * epilogue. */
#include "backends/gpu/matmul.h"
#include "base/runtime.h"
#include "injector.h"
#include "nodes/layout.h"

static const double summing = 2e-5;

static ingot_tensor factor(ingot_dtype dtype, int64_t batch, int64_t rows, int64_t columns,
                           bool flipped)
{
    ingot_tensor whole = random_tensor(
        dtype, -1, 1, SHAPE(batch, flipped ? columns : rows, (flipped ? rows : columns) + 3));
    ingot_tensor part = ingot_narrow(&whole, 2, 1, whole.sizes[2] - 3);
    return flipped ? ingot_transpose(&part, 1, 2) : part;
}

static ingot_tensor multiply(ingot_dtype dtype, int64_t batch, int64_t m, int64_t n, int64_t k,
                             int flips)
{
    ingot_tensor a = factor(dtype, batch, m, k, flips & 1);
    ingot_tensor b = factor(dtype, batch, k, n, flips & 2);
    return CALL("bmm", tensor_arg(a), tensor_arg(b));
}

static void small_tiles(int flips)
{
    multiply(INGOT_F32, 3, 5, 40, 19, flips);
    multiply(INGOT_F32, 1, 33, 1, 70, flips);
}

static void medium_tiles(int flips)
{
    multiply(INGOT_F32, 1, 67, 50, 21, flips);
}

static void large_tiles(int flips)
{
    multiply(INGOT_F32, 1, 130, 133, 18, flips);
}

/* In each layout. With two to four vectors that run along the sum, the product is a loop. */
static void few_vectors(int flips)
{
    multiply(INGOT_F32, 2, 3, 35, 70, flips);
    multiply(INGOT_F32, 1, 37, 13, 67, flips);
}

static void of_dtype(int dtype)
{
    multiply(dtype, 2, 19, 35, 17, 1);
}

static void long_and_small(int flips)
{
    multiply(INGOT_F32, 1, 5, 7, 1031, flips);
}

/* The product stays in f32 until its term is added. */
static void half_with_term(int dtype)
{
    ingot_tensor x = factor(dtype, 1, 5, dtype == INGOT_F16 ? 1031 : 21, false);
    ingot_tensor weight = factor(dtype, 1, x.sizes[2], 35, true);
    ingot_tensor term = random_tensor(dtype, -1, 1, SHAPE(35));
    int64_t before = ingot_rt.stats.bytes_written;
    CALL("baddbmm", tensor_arg(term), tensor_arg(x), tensor_arg(weight), int_arg(1), int_arg(1));
    CHECK_OK(ingot_synchronize());
    CHECK(ingot_rt.stats.bytes_written - before < ingot_numel(&weight) * (int64_t)sizeof(float));
}

static void with_itself(int unused)
{
    (void)unused;
    ingot_tensor x = random_tensor(INGOT_F32, -1, 1, SHAPE(40, 23));
    CALL("mm", tensor_arg(x), tensor_arg(ingot_transpose(&x, 0, 1)));
}

static int64_t launches_of_scene;

/* The second layer's result may take over the memory of its input. */
static void two_layers(int width)
{
    ingot_tensor x = random_tensor(INGOT_F32, -1, 1, SHAPE(70, width));
    ingot_tensor weight = random_tensor(INGOT_F32, -0.3, 0.3, SHAPE(width, width));
    ingot_tensor bias = random_tensor(INGOT_F32, -1, 1, SHAPE(width));
    int64_t before = launches_on(tested_engine);
    for (int layer = 0; layer < 3; layer++) {
        ingot_tensor input = x;
        ingot_tensor sum = CALL("addmm", tensor_arg(bias), tensor_arg(x), tensor_arg(weight),
                                int_arg(1), int_arg(1));
        x = CALL("tanh", tensor_arg(sum));
        let_go(&sum);
        let_go(&input);
    }
    CHECK_OK(ingot_synchronize());
    launches_of_scene = launches_on(tested_engine) - before;
}

static void product_is_kept(int dtype)
{
    ingot_tensor product = multiply(dtype, 2, 20, 30, 9, 0);
    int64_t before = launches_on(tested_engine);
    CALL("relu", tensor_arg(product));
    CHECK_OK(ingot_synchronize());
    launches_of_scene = launches_on(tested_engine) - before;
}

static ingot_tensor cast_of(ingot_tensor x, ingot_dtype dtype)
{
    ingot_tensor copy = ingot_contiguous(dtype, x.rank, x.sizes);
    CHECK_OK(
        ingot_buffer_create((size_t)(ingot_numel(&x) * ingot_dtype_size(dtype)), &copy.buffer));
    copy = keep(copy);
    ingot_builder *b = begin_node(x.rank, x.sizes, 0);
    ingot_store(b, &copy, ingot_load(b, &x));
    record();
    return copy;
}

static void record_matmul(const ingot_tensor *out, const ingot_tensor *x, const ingot_tensor *y)
{
    static ingot_builder builder;
    ingot_outcome outcome = {0};
    ingot_lock();
    ingot_builder_start(&builder, "matmul", NULL);
    ingot_record_matmul(&builder, out, x, y);
    CHECK_OK(ingot_tape_record(&builder, &outcome));
    ingot_unlock();
    CHECK(outcome.recorded);
}

enum { NARROWED, WIDENED, COPY_IS_KEPT, SOURCE_CHANGES };

/* The narrowed factors have an f32 product, which would show it if they were not rounded. */
static void cast_factors(int how)
{
    ingot_dtype dtype = how == WIDENED ? INGOT_F32 : INGOT_BF16;
    ingot_tensor x = random_tensor(INGOT_F32, -1, 1, SHAPE(1, how == WIDENED ? 5 : 20, 70));
    ingot_tensor weight =
        random_tensor(how == WIDENED ? INGOT_F16 : INGOT_F32, -1, 1, SHAPE(1, 40, 70));
    ingot_tensor out = random_tensor(INGOT_F32, -1, 1, SHAPE(1, x.sizes[1], 33));
    int64_t before = launches_on(tested_engine);
    ingot_tensor left = how == WIDENED ? x : cast_of(x, dtype);
    ingot_tensor rows = ingot_narrow(&weight, 1, 2, 36);
    ingot_tensor copy = cast_of(rows, dtype);
    if (how == SOURCE_CHANGES)
        CALL("add_.Tensor", tensor_arg(weight), tensor_arg(ingot_narrow(&x, 1, 0, 1)), int_arg(1));
    ingot_tensor right = ingot_narrow(&copy, 1, 3, 33);
    right = ingot_transpose(&right, 1, 2);
    record_matmul(&out, &left, &right);
    if (how != WIDENED)
        let_go(&left);
    if (how != COPY_IS_KEPT)
        let_go(&copy);
    CHECK_OK(ingot_synchronize());
    launches_of_scene = launches_on(tested_engine) - before;
}

static ingot_tile tile_for(int64_t m, int64_t n)
{
    const ingot_layout layouts[INGOT_MATMUL_OPERANDS] = {0};
    const ingot_routine matmul = {
        .dtype = INGOT_F32, .sizes = (int64_t[]){1, m, n, 1, 0}, .layouts = layouts};
    ingot_variant variant = {0};
    ingot_gpu_matmul.choose_variant(ingot_gpu_get_facts(ingot_registry_gpu()),
                                    &(ingot_job){.routine = &matmul}, false, &variant);
    return variant.tile;
}

int main(void)
{
    require_engine();
    inject((injection){.cores = 2}); /* so that small products fill the device */
    CHECK_OK(start());
    CHECK(tile_for(67, 50) == INGOT_TILE_MEDIUM && tile_for(130, 130) == INGOT_TILE_LARGE);
    for (int flips = 0; flips < 4; flips++) {
        COMPARE(small_tiles, flips, summing);
        COMPARE(medium_tiles, flips, summing);
        COMPARE(few_vectors, flips, summing);
    }
    for (int flips = 0; flips < 4; flips += 3) {
        COMPARE(large_tiles, flips, summing);
        COMPARE(long_and_small, flips, summing);
    }
    static const ingot_dtype dtypes[] = {INGOT_F16, INGOT_BF16, INGOT_C64, INGOT_F64, INGOT_C128};
    for (size_t d = 0; d < sizeof dtypes / sizeof *dtypes; d++)
        if (ingot_value_type(dtypes[d]) != INGOT_F64 ||
            ingot_gpu_get_facts(ingot_registry_gpu())->has_f64)
            COMPARE(of_dtype, dtypes[d], summing);
    COMPARE(half_with_term, INGOT_F16, summing);
    COMPARE(half_with_term, INGOT_BF16, summing);
    COMPARE(with_itself, 0, summing);
    COMPARE(two_layers, 37, summing);
    CHECK(launches_of_scene == 3);
    COMPARE(product_is_kept, INGOT_F16, summing);
    CHECK(launches_of_scene == 1);
    for (int how = NARROWED; how <= SOURCE_CHANGES; how++) {
        COMPARE(cast_factors, how, summing);
        CHECK(how == SOURCE_CHANGES || launches_of_scene == 1 + (how == COPY_IS_KEPT));
    }
    /* A device with SIMD matrices must not have fallen back on the plain tiles unnoticed. */
    CHECK(ingot_gpu_uses_simd_matrix(ingot_registry_gpu()) ==
          (tested_engine == INGOT_ENGINE_METAL));
    compare_after_failure(cast_factors, NARROWED, summing);
    stop();
    return 0;
}
