/* Refusals and failures: each names its cause, loses nothing, and leaves the runtime working. */
#include "base/alloc.h"
#include "base/runtime.h"
#include "engine/limit.h"
#include "programs.h"

static void expect_declined(ingot_tensor out, ingot_tensor x)
{
    bool recorded = true;
    ingot_builder *b = begin_op("copy", out.rank, out.sizes, 0);
    ingot_store(b, &out, ingot_load(b, &x));
    CHECK_OK(try_op(b, &recorded));
    CHECK(!recorded && current_stats().pending_nodes == 0);
}

static void test_unsafe_nodes_are_declined(void)
{
    start_ingot(NULL, NULL);
    ingot_tensor x = noise(1, SHAPE(4, 4));
    ingot_tensor y = like(x);
    expect_declined(y, view(x, 1, SHAPE(4, 4), x.strides));         /* past the end */
    expect_declined(y, view(x, 0, SHAPE(3, 4), x.strides));         /* no broadcast */
    expect_declined(view(y, 0, SHAPE(4, 4), (int64_t[]){1, 1}), x); /* overlaps itself */
    expect_declined(view(y, 0, SHAPE(4, 4), (int64_t[]){0, 1}), x);
    expect_declined(x, view(x, 0, SHAPE(4, 4), (int64_t[]){1, 4})); /* its own transpose */
    DROP(x, y);
    stop_ingot();
}

static void test_bad_settings(void)
{
    static const char *const cases[][3] = {
        {"INGOT_ENGINE", "vulkan", "INGOT_ENGINE: unknown value 'vulkan'; the choices are cpu,"},
        {"INGOT_TIER", "fast", "auto, interpreter, compiled"},
        {"INGOT_DEBUG", "plan,sauce", "'sauce'"},
        {"INGOT_MEMORY_LIMIT", "2 bananas", "is not a size"},
        {"INGOT_VERIFY", "yes", "INGOT_VERIFY: unknown value 'yes'; the choices are 0, 1, nan"},
        {"INGOT_MEMORY_LIMT", "2GB", "INGOT_MEMORY_LIMT; the settings are"},
        {"INGOT_engine", "cpu", "INGOT_engine; the settings are"},
        {"INGOT_COLOUR", "red", "INGOT_COLOUR; the settings are INGOT_CACHE_DIR, INGOT_"},
    };
    ingot_buffer *buffer = NULL;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        setenv(cases[i][0], cases[i][1], 1);
        CHECK_FAILS(ingot_init(NULL), cases[i][2]);
        CHECK_FAILS(ingot_buffer_create(4, &buffer), "ingot_init");
        unsetenv(cases[i][0]);
    }
    static const char *const sizes[] = {"1.5GB", "1.5 GiB", "1536m", "1610612736", " 1572864 kb "};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        start_ingot("INGOT_MEMORY_LIMIT", sizes[i]);
        CHECK(ingot_memory_limit() == 1536UL << 20);
        stop_ingot();
    }
}

static void test_work_stays_pending_when_memory_runs_out(void)
{
    enum { MEGABYTE = 1 << 18 }; /* in floats */
    start_ingot("INGOT_MEMORY_LIMIT", "3.5MB");
    ingot_buffer *absurd = NULL;
    CHECK_FAILS(ingot_buffer_create((size_t)1 << 50, &absurd), "the limit is 3.50 MiB");

    ingot_tensor weights = noise(1, SHAPE(MEGABYTE));
    ingot_tensor ballast = noise(2, SHAPE(2L * MEGABYTE));
    float old = floats(weights)[5];
    scalar_into(weights, INGOT_ADD, weights, 1);
    /* The limit falls after the work was accepted, as it may when a GPU joins. */
    ingot_limit_set(8 << 20, 1);
    ingot_tensor twice = scalar_into(like(weights), INGOT_MUL, weights, 2);
    ingot_limit_set(7 << 19, 1);
    void *data = NULL;
    CHECK_FAILS(ingot_buffer_map(twice.buffer, INGOT_READ, &data), "out of memory");
    drop(ballast);
    CHECK(floats(twice)[5] == (old + 1) * 2 && floats(weights)[5] == old + 1);
    DROP(weights, twice);
    stop_ingot();
}

static ingot_error *failing_gemm(const ingot_gemm *gemm)
{
    (void)gemm;
    return ingot_error_new(INGOT_ERROR_ENGINE, "the BLAS is on fire");
}

static ingot_tensor square_of(ingot_tensor x)
{
    ingot_tensor out = like(x);
    ingot_builder *b = begin_op("mm", 0, NULL, 0);
    ingot_record_matmul(b, &out, &x, &x);
    ingot_begin(b, 0, NULL, 0);
    end_op(b);
    return out;
}

static void test_a_failed_step_leaves_errors_and_no_stale_values(void)
{
    start_ingot(NULL, NULL);
    ingot_rt.host.gemm = failing_gemm;
    ingot_tensor x = noise(1, SHAPE(1, 3, 3));
    ingot_tensor square = square_of(x);
    ingot_tensor total = noise(2, SHAPE(1, 3, 3));
    binary_into(total, INGOT_ADD, total, square);
    ingot_tensor unrelated = unary_into(like(x), INGOT_NEG, x);

    void *data = NULL;
    CHECK_FAILS(ingot_buffer_map(square.buffer, INGOT_READ, &data), "running mm: the BLAS");
    CHECK_FAILS(ingot_buffer_map(square.buffer, INGOT_READ, &data), "has no value");
    CHECK_FAILS(ingot_buffer_map(total.buffer, INGOT_READ, &data), "the BLAS is on fire");
    bool recorded = true;
    ingot_builder *b = begin_op("copy", x.rank, x.sizes, 0);
    ingot_store(b, &x, ingot_load(b, &total));
    CHECK_FAILS(try_op(b, &recorded), "copy: this tensor has no value");

    CHECK(floats(unrelated)[0] == -floats(x)[0]);
    CHECK(floats(fill_into(total, 4))[8] == 4);
    DROP(x, square, total, unrelated);
    stop_ingot();
}

/* Each allocation of a flush fails in turn. The next read then gives the right value. */
static void test_every_allocation_of_a_flush_may_fail(void)
{
    enum { N = 40, M = 1000 };
    float want = 0;
    for (int64_t failing = 0;; failing++) {
        start_ingot("INGOT_TIER", "interpreter");
        ingot_tensor x = noise(1, SHAPE(N, M));
        ingot_tensor row = noise(2, SHAPE(M));
        ingot_tensor spread = unary_into(like(x), INGOT_EXP, row);
        binary_into(x, INGOT_MUL, x, spread);
        ingot_tensor total = reduced(INGOT_ADD, x, 3);
        DROP(row, spread);

        void *data = NULL;
        ingot_alloc_fail_at(failing);
        ingot_error *err = ingot_buffer_map(total.buffer, INGOT_READ, &data);
        bool reached = ingot_alloc_fail_at(0) == 0;
        if (err) {
            CHECK(ingot_error_get_kind(err) == INGOT_ERROR_MEMORY);
            ingot_error_free(err);
            err = ingot_buffer_map(total.buffer, INGOT_READ, &data);
        }
        CHECK_OK(err);
        want = failing ? want : *(float *)data;
        CHECK(*(float *)data == want);
        DROP(x, total);
        stop_ingot();
        if (!reached) {
            CHECK(failing > 10);
            return;
        }
    }
}

static void test_the_tape_is_bounded(void)
{
    start_ingot("INGOT_TIER", "interpreter");
    ingot_tensor count = fill_into(tensor_of(INGOT_F32, SHAPE(1)), 0);
    for (int i = 0; i < 30000; i++) {
        ingot_tensor next = scalar_into(like(count), INGOT_ADD, count, 1);
        drop(count);
        count = next;
        CHECK(current_stats().pending_nodes < 10000);
    }
    CHECK(floats(count)[0] == 30000);

    ingot_reset_peaks();
    for (int i = 0; i < 40; i++) {
        ingot_tensor batch = tensor_of(INGOT_F32, SHAPE(4L << 20));
        floats(batch);
        binary_into(count, INGOT_MAX, count, view(batch, 0, SHAPE(1), (int64_t[]){1}));
        drop(batch);
    }
    CHECK(current_stats().peak_bytes_allocated < 200L << 20);
    drop(count);
    stop_ingot();
}

static void test_an_exposed_buffer_is_always_current(void)
{
    start_ingot(NULL, NULL);
    ingot_tensor x = fill_into(tensor_of(INGOT_F32, SHAPE(3)), 1);
    void *data = NULL;
    CHECK_OK(ingot_buffer_expose(x.buffer, &data));
    ingot_tensor copy = scalar_into(like(x), INGOT_MUL, x, 2);
    ((float *)data)[0] = 10;
    scalar_into(x, INGOT_ADD, x, 1);
    CHECK(((float *)data)[0] == 11 && floats(copy)[0] == 2);
    DROP(x, copy);
    stop_ingot();
}

int main(void)
{
    test_unsafe_nodes_are_declined();
    test_bad_settings();
    test_work_stays_pending_when_memory_runs_out();
    test_a_failed_step_leaves_errors_and_no_stale_values();
    test_every_allocation_of_a_flush_may_fail();
    test_the_tape_is_bounded();
    test_an_exposed_buffer_is_always_current();
    return 0;
}
