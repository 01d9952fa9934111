/* test_faults.c: whatever a GPU does wrong, the result is right or reading it is a clear error. */
#include <sys/stat.h>
#include <unistd.h>

#include "backends/probe.h"
#include "base/runtime.h"
#include "injector.h"
#include "nodes/layout.h"

enum { SMALL = 100, LARGE = 1 << 16 };

static void negate(int count)
{
    CALL("neg", tensor_arg(random_tensor(INGOT_F32, 1, 2, SHAPE(count))));
}

static void add_rows(int length)
{
    ingot_tensor x = random_tensor(INGOT_F32, 1, 2, SHAPE(3, length));
    ingot_tensor sums = random_tensor(INGOT_F32, 1, 2, SHAPE(3, 1));
    ingot_builder *b = begin_node(2, x.sizes, 2);
    ingot_store(b, &sums, ingot_reduce(b, INGOT_ADD, ingot_load(b, &x)));
    record();
}

static void square(int edge)
{
    ingot_tensor x = random_tensor(INGOT_F32, 1, 2, SHAPE(edge, edge));
    CALL("mm", tensor_arg(x), tensor_arg(x));
}

/* The cache would answer for a kernel whose text was only altered on its way to the compiler. */
static void start_without_cache(injection what)
{
    inject(what);
    CHECK_OK(start());
    ingot_rt.settings.cache_dir[0] = '\0';
}

static void check_warned_once(const char *words)
{
    if (warning_count != 1 || !strstr(last_warning, words))
        FAIL("%d warnings; wanted '%s', got '%s'", warning_count, words, last_warning);
}

static void falls_back(injection what, void (*scene)(int), int size, const char *words)
{
    start_without_cache(what);
    for (int run = 0; run < 2; run++)
        if (run_on_both(scene, size, 1e-5) != 1)
            FAIL("a kernel with '%s' did not run on the CPU", what.with ? what.with : words);
    check_warned_once(words);
    inject((injection){0});
    stop();
}

static void bad_simd_folds_give_way_to_plain_ones(void)
{
    start_without_cache((injection){.replace = "(ushort)distance", .with = "(ushort)1"});
    COMPARE(add_rows, 40, 1e-5);
    CHECK(!ingot_gpu_uses_simd_folds(ingot_registry_gpu()));
    inject((injection){0});
    stop();
}

static void bad_kernels_run_on_the_cpu(void)
{
    falls_back((injection){.replace = "v_neg_f32(t", .with = "v_abs_f32(t"}, negate, SMALL,
               "kernel for neg gave wrong results");
    CHECK(strstr(last_warning, "report"));
    falls_back((injection){.replace = "point < a.rows0_0", .with = "point < a.rows0_0 - 1"}, negate,
               SMALL, "wrong results");
    falls_back((injection){.replace = "point < a.rows0_0", .with = "point <= a.rows0_0"}, negate,
               SMALL, "wrong results");
    /* Only in long rows does a lane take a second point, and the user's are short. */
    falls_back((injection){.replace = "point += lanes", .with = "point += 2 * lanes"}, add_rows, 4,
               "wrong results");
    falls_back((injection){.replace = "&& depth < k", .with = "&& depth + 1 < k"}, square, 8,
               "kernel for matmul gave wrong results");
    falls_back((injection){.replace = "v_neg_f32(t"}, negate, SMALL, "did not build");
    falls_back((injection){.dispatches_fail = true}, negate, SMALL, "injected fault in a dispatch");
    /* The journal gives the right results, but the trial must still fail. */
    falls_back((injection){.batches_fail = true}, negate, SMALL, "failed in a trial");
}

static void copy(int count)
{
    ingot_tensor x = random_tensor(INGOT_F32, 1, 2, SHAPE(count));
    ingot_tensor out = random_tensor(INGOT_F32, 1, 2, SHAPE(count));
    ingot_builder *b = begin_node(1, x.sizes, 0);
    ingot_store(b, &out, ingot_load(b, &x));
    record();
}

static void test_signs(int count)
{
    CALL("gt.Scalar", tensor_arg(random_tensor(INGOT_F32, -1, 1, SHAPE(count))), int_arg(0));
}

/* Each of these kernels is right but for denormals. */
static void trials_hold_denormals(void)
{
    const char *store = "v_store_f32(m";
    const char *flushing_store = "#define FLUSH(x) (fabs(x) < 2e-38F ? 0 : (x))\n"
                                 "#define STORE(m, at, x) v_store_f32(m, at, FLUSH(x))\n"
                                 "STORE(m";
    falls_back((injection){.replace = store, .with = flushing_store}, copy, SMALL, "wrong results");

    const char *comparison = "v_lt_f32(t";
    const char *flushing = "\n#define LT(a, b) (a < b && fabs(a - b) > 2e-38F)\nLT(t";
    const char *inventing = "\n#define LT(a, b) (a < b || v_raw_f32(b) == 0x80080000U)\nLT(t";
    falls_back((injection){.replace = comparison, .with = flushing, .keeps_denormals = true},
               test_signs, SMALL, "wrong results");
    falls_back((injection){.replace = comparison, .with = inventing}, test_signs, SMALL,
               "wrong results");
}

static void trial_results_are_cached(void)
{
    int64_t dispatches[2];
    for (int run = 0; run < 2; run++) {
        CHECK_OK(start());
        int64_t before = calls.dispatches;
        COMPARE(negate, SMALL, 0);
        dispatches[run] = calls.dispatches - before;
        stop();
    }
    CHECK(dispatches[1] == 1);
}

static void a_compiler_may_hang(void)
{
    start_without_cache((injection){.builds_hang = true});
    ingot_rt.settings.gpu_timeout_s = 0.2;
    CHECK(run_on_both(negate, SMALL, 0) == 1 && run_on_both(add_rows, 4, 0) == 1);
    check_warned_once("did not answer within 0.2 s");
    ingot_rt.settings.gpu_timeout_s = 60;
    inject((injection){0});
    warning_count = 0;
    COMPARE(negate, SMALL, 0);
    stop();
}

static void a_suspended_process_keeps_its_gpu(void)
{
    CHECK_OK(start());
    COMPARE(negate, SMALL, 0);
    ingot_rt.settings.gpu_timeout_s = 2.5;
    inject((injection){.suspends = true});
    COMPARE(negate, SMALL, 0);
    stop();
}

static ingot_error *read_error(ingot_tensor x)
{
    void *data = NULL;
    return ingot_buffer_map(x.buffer, INGOT_READ, &data);
}

typedef struct {
    ingot_tensor input, result, dependent;
} affected;

/* With a device that was in good order until now. It has memory of its own, and so no journal. */
static affected run_with_fault(injection fault, int count)
{
    inject((injection){.no_sharing = true});
    CHECK_OK(start());
    COMPARE(negate, count, 0);
    affected c = {.input = random_tensor(INGOT_F32, 1, 2, SHAPE(count))};
    CALL("neg", tensor_arg(c.input));
    CHECK_OK(ingot_synchronize());
    ingot_rt.settings.gpu_timeout_s = 0.2;
    inject(fault);
    c.result = CALL("neg", tensor_arg(c.input));
    flush_without_waiting();
    if (!fault.commits_fail) {
        c.dependent = CALL("neg", tensor_arg(c.result));
        flush_without_waiting();
    }
    return c;
}

static void check_new_work_runs(ingot_tensor input)
{
    ingot_tensor again = CALL("neg", tensor_arg(input));
    CHECK(element(&again, 0) == -element(&input, 0));
    CHECK_OK(ingot_synchronize());
}

static void a_failed_batch_fails_every_read(int count)
{
    affected c = run_with_fault((injection){.batches_fail = true}, count);
    ingot_rt.settings.gpu_timeout_s = 60;
    CHECK_FAILS(read_error(c.result), "injected fault in a batch");
    inject((injection){0});
    CHECK_FAILS(read_error(c.result), "injected fault in a batch");
    CHECK_FAILS(read_error(c.dependent), "injected fault in a batch");
    ingot_tensor later = CALL("neg", tensor_arg(c.result));
    CHECK_FAILS(read_error(later), "injected fault in a batch");
    CHECK_FAILS(read_error(later), "injected fault in a batch");
    check_new_work_runs(c.input);

    CALL("neg.out", tensor_arg(c.input), tensor_arg(c.result));
    CHECK(element(&c.result, 0) == -element(&c.input, 0));
    stop();
}

static void synchronize_reports_a_failure_once(void)
{
    affected c = run_with_fault((injection){.batches_fail = true}, SMALL);
    ingot_rt.settings.gpu_timeout_s = 60;
    CHECK_FAILS(ingot_synchronize(), "injected fault in a batch");
    CHECK_OK(ingot_synchronize());
    CHECK_FAILS(read_error(c.result), "injected fault in a batch");
    stop();
}

static void a_lost_device_is_left_alone(injection fault, int count, const char *words)
{
    affected c = run_with_fault(fault, count);
    CHECK_FAILS(read_error(c.result), words);
    CHECK_FAILS(read_error(c.result), words);
    if (c.dependent.buffer)
        CHECK_FAILS(read_error(c.dependent), words);
    check_warned_once("on the CPU");
    driver_calls before = calls;
    check_new_work_runs(c.input);
    stop();
    CHECK(memcmp(&calls, &before, sizeof calls) == 0);
}

static bool always(void)
{
    return true;
}

static void an_interrupted_wait_loses_nothing(void)
{
    affected c = run_with_fault((injection){.batches_hang = true}, SMALL);
    ingot_rt.settings.gpu_timeout_s = 60;
    is_interrupted = always;
    CHECK_FAILS(read_error(c.dependent), "interrupted");
    is_interrupted = NULL;
    inject((injection){0});
    CHECK(element(&c.dependent, 0) == element(&c.input, 0) && warning_count == 0);
    stop();
}

static void heavy_work(int unused)
{
    (void)unused;
    ingot_tensor x = random_tensor(INGOT_F32, 1, 2, SHAPE(1 << 12, 1));
    ingot_tensor sums = random_tensor(INGOT_F32, 1, 2, SHAPE(1 << 12, 1));
    ingot_builder *b = begin_node(SHAPE(1 << 12, 1 << 13), 2);
    ingot_value v = ingot_binary(b, INGOT_MUL, ingot_load(b, &x),
                                 ingot_cast(b, ingot_position(b, 1), INGOT_F32));
    ingot_store(b, &sums, ingot_reduce(b, INGOT_ADD, ingot_unary(b, INGOT_LGAMMA, v)));
    record();
    CHECK_OK(ingot_synchronize());
}

/* Named, the engine is an error. Under `auto` it is a warning, once there is work for it. */
static void self_test_fails(const char *script, const char *words)
{
    char path[] = "/tmp/ingot-probe-XXXXXX";
    int file = mkstemp(path);
    CHECK(file >= 0 && dprintf(file, "#!/bin/sh\n%s\n", script) > 0);
    CHECK(fchmod(file, 0700) == 0 && close(file) == 0);
    const char *real = ingot_probe_program;
    ingot_probe_program = path;
    setenv("INGOT_GPU_TIMEOUT", "1", 1);
    CHECK_FAILS(start(), words);

    setenv("INGOT_ENGINE", "auto", 1);
    CHECK_OK(start());
    negate(LARGE);
    CHECK_OK(ingot_synchronize());
    CHECK(warning_count == 0 && ingot_registry_may_find_gpu());
    heavy_work(0);
    CHECK(strstr(last_warning, words) && !ingot_registry_gpu() && !ingot_registry_may_find_gpu());
    stop();

    setenv("INGOT_ENGINE", ingot_engine_name(tested_engine), 1);
    unsetenv("INGOT_GPU_TIMEOUT");
    ingot_probe_program = real;
    unlink(path);
}

int main(void)
{
    require_engine();
    inject((injection){.no_device = true});
    CHECK_FAILS(start(), "engine is not available: an injected fault in opening");
    self_test_fails("echo smoke; kill -SEGV $$", "died of signal 11: smoke");
    self_test_fails("exec sleep 30", "did not finish within 1 s");

    bad_kernels_run_on_the_cpu();
    bad_simd_folds_give_way_to_plain_ones();
    trials_hold_denormals();
    trial_results_are_cached();
    a_compiler_may_hang();
    a_suspended_process_keeps_its_gpu();
    a_failed_batch_fails_every_read(SMALL);
    a_failed_batch_fails_every_read(LARGE);
    synchronize_reports_a_failure_once();
    an_interrupted_wait_loses_nothing();
    a_lost_device_is_left_alone((injection){.batches_hang = true}, SMALL,
                                "did not answer within 0.2 s");
    a_lost_device_is_left_alone((injection){.batches_hang = true}, LARGE,
                                "did not answer within 0.2 s");
    a_lost_device_is_left_alone((injection){.commits_fail = true}, LARGE,
                                "injected fault in a commit");
    a_lost_device_is_left_alone((injection){.copies_fail = true}, SMALL,
                                "injected fault in a copy");
    return 0;
}
