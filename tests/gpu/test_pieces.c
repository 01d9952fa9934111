/* test_pieces.c: long launches are cut into short batches, and give the same bits. */
#include "injector.h"
#include "nodes/layout.h"

static const double ordinary_work = 0x1p32;

static ingot_tensor drawn(int64_t rows, int64_t columns)
{
    return random_tensor(INGOT_F32, -1, 1, SHAPE(rows, columns));
}

static ingot_tensor update_in_place(void)
{
    ingot_tensor x = drawn(1, 40001);
    CALL("tanh_", tensor_arg(x));
    return x;
}

static ingot_tensor product_with_epilogue(void)
{
    ingot_tensor product = CALL("mm", tensor_arg(drawn(1330, 40)), tensor_arg(drawn(40, 60)));
    return CALL("tanh", tensor_arg(product));
}

static ingot_tensor sum_of(ingot_tensor x, int dim)
{
    ingot_tensor sums = drawn(dim ? x.sizes[0] : 1, dim ? 1 : x.sizes[1]);
    ingot_builder *b = begin_node(2, x.sizes, 1U << dim);
    ingot_store(b, &sums, ingot_reduce(b, INGOT_ADD, ingot_load(b, &x)));
    record();
    return sums;
}

static ingot_tensor row_sums(void)
{
    return sum_of(drawn(301, 100), 1);
}

static ingot_tensor column_sums(void)
{
    return sum_of(drawn(10, 3001), 0);
}

/* Points collide all along the rows, and must resolve in order. Longer rows would be sorted. */
static ingot_tensor scatter(bool adds)
{
    enum { POINTS = 255, WIDTH = 3, TARGETS = 20 };
    ingot_tensor table = drawn(TARGETS, WIDTH);
    ingot_tensor index = random_tensor(INGOT_I64, 0, TARGETS, SHAPE(POINTS, 1));
    ingot_tensor values = drawn(POINTS, WIDTH);
    ingot_tensor base = table;
    base.sizes[0] = POINTS;
    base.strides[0] = 0;
    ingot_builder *b = begin_node(2, values.sizes, 1);
    ingot_value target = ingot_index(b, ingot_load(b, &index), TARGETS, WIDTH);
    ingot_scatter(b, &base, target, ingot_load(b, &values), adds);
    record();
    return table;
}

static ingot_tensor scatter_add(void)
{
    return scatter(true);
}

static ingot_tensor scatter_last(void)
{
    return scatter(false);
}

/* Returns a hash of the result's bits. */
static ingot_hash run(ingot_tensor (*program)(void), double work)
{
    clear_scene();
    limit_batches(work);
    ingot_tensor result = program();
    void *data = NULL;
    CHECK_OK(ingot_buffer_map(result.buffer, INGOT_READ, &data));
    ingot_hash hash = {0};
    ingot_hash_bytes(&hash, data, ingot_buffer_size(result.buffer));
    return hash;
}

/* The harness's watchdog gets a bound that the whole launch would pass. */
static void check_cut(ingot_tensor (*program)(void), double work, const char *accesses)
{
    ingot_hash whole = run(program, ordinary_work);
    int64_t batches = calls.committed;
    int64_t downloads = calls.downloads;
    setenv("METAL_HARNESS_WATCHDOG", accesses, 1);
    CHECK(ingot_hash_equal(run(program, work), whole));
    unsetenv("METAL_HARNESS_WATCHDOG");
    CHECK(calls.committed >= batches + 3 && calls.downloads > downloads);
    CHECK(launches_on(INGOT_ENGINE_CPU) == 0 && warning_count == 0 && failures_on_gpu() == 0);
}

static void a_refused_piece_is_made_up_for(void)
{
    ingot_hash whole = run(scatter_add, ordinary_work);
    inject((injection){.failing_dispatch = calls.dispatches + 3});
    CHECK(ingot_hash_equal(run(scatter_add, 1e7), whole) && failures_on_gpu() == 1);
    inject((injection){0});
}

static void what_cannot_be_cut_runs_on_the_cpu(void)
{
    int64_t dispatches = calls.dispatches;
    run(row_sums, 1e4);
    CHECK(launches_on(INGOT_ENGINE_CPU) == 1 && calls.dispatches == dispatches);
    CHECK(warning_count == 0);
}

/* Its pages are never written. */
static ingot_tensor zeros(int64_t rows, int64_t columns)
{
    ingot_tensor matrix = ingot_contiguous(INGOT_F32, SHAPE(rows, columns));
    CHECK_OK(ingot_buffer_create((size_t)(rows * columns) * sizeof(float), &matrix.buffer));
    element(&matrix, 0);
    return keep(matrix);
}

/* Under the default bound, with the sizes that macOS is reported to have killed. */
static void a_large_product_takes_many_batches(void)
{
    CALL("mm", tensor_arg(zeros(512, 8)), tensor_arg(zeros(8, 512))); /* builds the kernel */
    CHECK_OK(ingot_synchronize());
    inject((injection){.runs_one_group = true});
    calls.groups = calls.most_groups = 0;
    CALL("mm", tensor_arg(zeros(2048, 4096)), tensor_arg(zeros(4096, 4096)));
    CHECK_OK(ingot_synchronize());
    CHECK(calls.groups > 0 && 8 * calls.most_groups <= calls.groups);
    inject((injection){0});
}

int main(void)
{
    require_engine();
    inject((injection){.cores = 2});
    CHECK_OK(start());
    a_large_product_takes_many_batches();
    check_cut(update_in_place, 1e6, "100000");
    check_cut(product_with_epilogue, 5e6, "1500000");
    check_cut(row_sums, 2e6, "100000");
    check_cut(column_sums, 2e6, "100000");
    check_cut(scatter_add, 1e7, "500000");
    check_cut(scatter_last, 1e7, "500000");
    a_refused_piece_is_made_up_for();
    what_cannot_be_cut_runs_on_the_cpu();
    stop();
    return 0;
}
