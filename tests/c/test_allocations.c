/* Each allocation between ingot_init and ingot_shutdown fails in turn. A call then fails for want
 * of memory or gives the right values. `make sanitize` shows that nothing leaks. */
#include <dlfcn.h>

#include "backends/cpu/library.h"
#include "base/alloc.h"
#include "base/runtime.h"
#include "folders.h"
#include "programs.h"

enum { ROWS = 300, WIDTH = 256, PICKED = 4, MAX_TENSORS = 32 };

static ingot_buffer *held[MAX_TENSORS];
static int held_count;
static bool lost; /* a kernel could not start, so its results hold that error */

static bool is_refused(ingot_error *err)
{
    if (err && ingot_error_get_kind(err) != INGOT_ERROR_MEMORY)
        FAIL("%s", ingot_error_message(err));
    ingot_error_free(err);
    return err != NULL;
}

/* A refused call has changed nothing, so it is made again. */
#define INSIST(call) (lost = lost || (is_refused(call) && is_refused(call)))

static ingot_arg hold(ingot_tensor tensor)
{
    held[held_count++] = tensor.buffer;
    return (ingot_arg){INGOT_ARG_TENSOR, .tensor = tensor};
}

static ingot_arg call(const char *name, int count, const ingot_arg *args)
{
    ingot_outcome outcome = {0};
    INSIST(ingot_op_call(ingot_op_find(name), args, count, &outcome));
    CHECK(lost || outcome.recorded);
    return !lost && outcome.results[0].kind == INGOT_RESULT_NEW ? hold(outcome.results[0].tensor)
                                                                : args[0];
}

#define CALL(name, ...) \
    call(name, sizeof((ingot_arg[]){__VA_ARGS__}) / sizeof(ingot_arg), (ingot_arg[]){__VA_ARGS__})

static ingot_arg integer(int64_t value)
{
    return (ingot_arg){INGOT_ARG_NUMBER, .number = {INGOT_I64, false, value, (double)value, 0}};
}

static ingot_arg table(void)
{
    ingot_tensor tensor = {NULL, INGOT_F32, 2, 0, {ROWS, WIDTH}, {WIDTH, 1}};
    void *data = NULL;
    INSIST(ingot_buffer_create(sizeof(float) * ROWS * WIDTH, &tensor.buffer));
    INSIST(ingot_buffer_map(tensor.buffer, INGOT_OVERWRITE, &data));
    for (int i = 0; i < ROWS * WIDTH && data; i++)
        ((float *)data)[i] = (float)(i % 7) / 64;
    return hold(tensor);
}

static ingot_arg reshaped(ingot_arg x, int rank, const int64_t *sizes, const int64_t *strides)
{
    x.tensor = view(x.tensor, 0, rank, sizes, strides);
    return x;
}

static float first_of(ingot_arg x)
{
    void *data = NULL;
    INSIST(ingot_buffer_map(x.tensor.buffer, INGOT_READ, &data));
    return data ? *(float *)data : 0;
}

static float small_program(void)
{
    return first_of(CALL("neg", table()));
}

/* A gather, a matmul, a row kernel, a scatter, the host's op, a split sum and adopted memory. */
static float large_program(void)
{
    static int64_t rows[PICKED] = {5, 299, 5, 0};
    ingot_tensor adopted = {NULL, INGOT_I64, 1, 0, {PICKED}, {1}};
    INSIST(ingot_buffer_adopt(rows, sizeof rows, NULL, NULL, &adopted.buffer));
    ingot_arg index = hold(adopted);
    ingot_arg weights = table();
    ingot_arg picked = CALL("index_select", weights, integer(0), index);
    ingot_arg square = reshaped(weights, SHAPE(WIDTH, WIDTH), (int64_t[]){1, WIDTH});
    ingot_arg chances = CALL("_softmax", CALL("mm", picked, square), integer(1), integer(0));
    CALL("index_put_", weights, {INGOT_ARG_LIST, 1, .list = &index}, chances, integer(1));

    ingot_arg line = reshaped(chances, SHAPE(1, 1, 8), (int64_t[]){8, 8, 1});
    ingot_arg one = {INGOT_ARG_INTS, 1, .ints = (int64_t[]){1}};
    ingot_arg zero = {INGOT_ARG_INTS, 1, .ints = (int64_t[]){0}};
    ingot_arg filtered =
        CALL("convolution", line, line, {0}, one, zero, one, integer(0), zero, integer(1));
    ingot_arg total = CALL("mul.Tensor", CALL("sum", CALL("exp", weights), {0}), filtered);
    float value = first_of(total);
    INSIST(ingot_empty_cache());
    return value;
}

static ingot_error *convolve_to_two(int op, const ingot_arg *args, int count,
                                    const ingot_tensor *results, int result_count)
{
    (void)op, (void)args, (void)count, (void)result_count;
    *(float *)results[0].buffer = 2;
    return NULL;
}

/* Returns whether there were that many allocations. */
static bool run_failing(int64_t nth, float (*program)(void), float *value)
{
    lost = false;
    ingot_alloc_fail_at(nth);
    INSIST(ingot_init(&(ingot_host){.run_op = convolve_to_two}));
    *value = program();
    while (held_count)
        ingot_buffer_release(held[--held_count]);
    stop_ingot();
    return ingot_alloc_fail_at(0) <= 0;
}

static void fail_each_allocation(float (*program)(void), const char *tier, const char *limit)
{
    setenv("INGOT_TIER", tier, 1);
    setenv("INGOT_MEMORY_LIMIT", limit, 1);
    float wanted = 0;
    run_failing(0, program, &wanted);
    CHECK(!lost);
    int64_t nth = 1;
    int64_t recovered = 0;
    for (float value = 0; run_failing(nth, program, &value); nth++) {
        CHECK(lost || value == wanted);
        recovered += !lost;
    }
    printf("%s, %s: %lld allocations, of which %lld are recovered from by a retry\n", tier, limit,
           (long long)nth - 1, (long long)recovered);
    CHECK(recovered > nth / 2);
}

static void fail_each_allocation_of_a_build(void)
{
    start_ingot("INGOT_CACHE_LIMIT", "64k");
    bool reached = true;
    for (int64_t nth = 1; reached; nth++) {
        const ingot_source source = {.text = "int built; void ingot_kernel(void) {}"};
        ingot_loaded loaded;
        ingot_alloc_fail_at(nth);
        CHECK_OK(ingot_library_build(
            &(ingot_build){.isa = ingot_isa_detect(), .sources = &source, .count = 1}, &loaded));
        reached = ingot_alloc_fail_at(0) <= 0;
        CHECK(dlsym(loaded.handle, "built") && dlclose(loaded.handle) == 0);
    }
    stop_ingot();
}

int main(void)
{
    setenv("INGOT_CACHE_DIR", scratch_path("cache"), 1);
    setenv("INGOT_ENGINE", "cpu", 1);
    fail_each_allocation(large_program, "interpreter", "1GB");
    fail_each_allocation(large_program, "interpreter", "700kB"); /* under pressure */
    fail_each_allocation(small_program, "auto", "1GB");
    fail_each_allocation(small_program, "compiled", "1GB");
    fail_each_allocation_of_a_build();
    return 0;
}
