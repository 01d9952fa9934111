/* test_recovery.c: work that fails runs again on the CPU, whatever it updated in place. A device
 * that keeps failing is disabled. */
#include <sys/stat.h>
#include <unistd.h>

#include "../c/chance.h"
#include "backends/gpu/queue.h"
#include "backends/probe.h"
#include "base/runtime.h"
#include "injector.h"
#include "nodes/layout.h"

enum { SMALL = 100, LARGE = 1 << 14 }; /* only the large can be shared */

static bool has_own_memory;

static ingot_tensor drawn(int64_t rows, int64_t columns)
{
    return random_tensor(INGOT_F32, -1, 1, SHAPE(rows, columns));
}

/* Each line is a batch. Memories are updated, freed and used again while others still need them. */
static void updates(int count)
{
    ingot_tensor weights = drawn(1, count);
    ingot_tensor parts = drawn(1, count);
    ingot_tensor x = CALL("neg", tensor_arg(drawn(1, count)));
    CHECK_OK(ingot_synchronize());
    for (int round = 0; round < 2; round++) {
        ingot_tensor old = x;
        x = CALL("mul.Tensor", tensor_arg(old), tensor_arg(weights));
        let_go(&old);
        flush_without_waiting();
        CALL("mul_.Tensor", tensor_arg(weights), tensor_arg(x));
        flush_without_waiting();
        CALL("neg.out", tensor_arg(ingot_narrow(&x, 1, 0, 50)),
             tensor_arg(ingot_narrow(&parts, 1, 30 * (int64_t)round, 50)));
        flush_without_waiting();
        CALL("neg", tensor_arg(parts));
        flush_without_waiting();
    }
}

/* The host reads and writes between the batches. */
static void with_the_host(int count)
{
    ingot_tensor x = drawn(1, count);
    for (int round = 0; round < 2; round++) {
        ingot_tensor y = CALL("neg", tensor_arg(x));
        flush_without_waiting();
        CALL("neg_", tensor_arg(y));
        flush_without_waiting();
        void *data = NULL;
        CHECK_OK(ingot_buffer_map(round ? x.buffer : y.buffer, INGOT_UPDATE, &data));
        *(float *)data += 1;
        ingot_tensor dropped = CALL("neg", tensor_arg(y));
        flush_without_waiting();
        CALL("neg", tensor_arg(dropped));
        let_go(&dropped);
        flush_without_waiting();
        ingot_memory_trim();
    }
}

/* A few tensors are made, updated in every way and dropped, and the host seldom looks. */
static void random_updates(int seed)
{
    enum { TENSORS = 4, OPS = 24 };
    uint64_t outer = chance_state;
    chance_state = (uint64_t)seed;
    int count = seed % 2 ? SMALL : LARGE;
    ingot_tensor live[TENSORS];
    for (int t = 0; t < TENSORS; t++)
        live[t] = drawn(1, count);
    for (int op = 0; op < OPS; op++) {
        int64_t first = below(TENSORS);
        ingot_tensor *x = &live[first];
        const ingot_tensor *y = &live[(first + 1 + below(TENSORS - 1)) % TENSORS];
        ingot_tensor part = ingot_narrow(x, 1, below(40), 50);
        ingot_tensor old = *x;
        int64_t way = below(16);
        if (way < 5)
            *x = CALL("sub.Tensor", tensor_arg(*x), tensor_arg(*y), int_arg(1));
        else if (way < 9)
            CALL("sub_.Tensor", tensor_arg(*x), tensor_arg(*y), int_arg(1));
        else if (way < 11)
            CALL("neg.out", tensor_arg(*y), tensor_arg(*x));
        else if (way < 13)
            CALL("neg.out", tensor_arg(ingot_narrow(y, 1, 0, 50)), tensor_arg(part));
        else if (way < 14)
            CALL("neg_", tensor_arg(part));
        else if (way < 15)
            *x = drawn(1, count);
        else
            element(x, 0);
        flush_without_waiting();
        if (x->buffer != old.buffer)
            let_go(&old);
    }
    chance_state = outer;
}

/* One with an epilogue, and one whose long sum is cut into slices. */
static void products(int depth)
{
    CALL("tanh", tensor_arg(CALL("mm", tensor_arg(drawn(20, 9)), tensor_arg(drawn(9, 30)))));
    flush_without_waiting();
    CALL("mm", tensor_arg(drawn(5, depth)), tensor_arg(drawn(depth, 7)));
}

/* The device is as safe as under `auto`, and takes all the work. */
static void start_warm(void (*scene)(int), int size, double tolerance)
{
    inject((injection){.no_sharing = has_own_memory});
    setenv("INGOT_ENGINE", "cpu", 1);
    CHECK_OK(start());
    setenv("INGOT_ENGINE", ingot_engine_name(tested_engine), 1);
    ingot_gpu_options options = {tested_engine, ingot_gpu_drivers[tested_engine],
                                 .awaits_builds = true, .lossless = true};
    ingot_engine *gpu = NULL;
    CHECK_OK(ingot_registry_attach(&options, NULL, &gpu));
    compare("warming up", scene, size, tolerance);
}

static void any_batch_may_fail(void (*scene)(int), int size, double tolerance)
{
    for (int nth = 1;; nth++) {
        start_warm(scene, size, tolerance);
        int64_t failing = calls.committed + nth;
        inject((injection){.failing_batch = failing});
        run_on_both(scene, size, tolerance);
        bool reached = calls.committed >= failing;
        CHECK(failures_on_gpu() == reached && warning_count == 0);
        stop();
        if (!reached)
            return;
    }
}

/* Either fault loses the device, with all that only it holds. */
static void the_device_may_go_at_any_time(void (*scene)(int), int size, bool in_a_copy)
{
    for (int nth = 1;; nth++) {
        start_warm(scene, size, 0);
        if (in_a_copy)
            inject((injection){.failing_download = calls.downloads + nth});
        else
            inject((injection){.hanging_batch = calls.committed + nth});
        run_on_both(scene, size, 0);
        bool lost = !ingot_gpu_usable(ingot_registry_gpu());
        CHECK(warning_count == lost && (lost || nth > 1));
        stop();
        if (!lost)
            return;
    }
}

/* Rounds of the journal are closed and forgotten all along, from every job to every few. */
static void a_batch_may_fail_in_any_round(void)
{
    start_warm(random_updates, 1, 0);
    for (int seed = 2; seed < 60; seed++) {
        gpu_queue()->journal.round_bytes = 1 + below(seed % 2 ? 3000 : 200000);
        gpu_queue()->recent_failures = 0;
        gpu_queue()->mirrors &= has_own_memory; /* mirroring leaves only one round */
        uint64_t failures = failures_on_gpu();
        inject((injection){.failing_batch = calls.committed + 1 + below(16)});
        run_on_both(random_updates, seed, 0);
        CHECK(failures_on_gpu() == failures + 1 && warning_count == 0);
    }
    stop();
}

static void check_gpu_is_out_of_use(const char *words)
{
    CHECK(warning_count == 1 && strstr(last_warning, words) && strstr(last_warning, "on the CPU"));
    int64_t dispatches = calls.dispatches;
    CHECK(run_on_both(updates, SMALL, 0) > 0 && calls.dispatches == dispatches);
    CHECK(warning_count == 1);
}

static void a_device_that_keeps_failing_is_disabled(int count)
{
    start_warm(updates, count, 0);
    ingot_tensor x = drawn(1, count);
    ingot_tensor unread = CALL("neg", tensor_arg(x));
    CHECK_OK(ingot_synchronize());
    inject((injection){.batches_fail = true});
    for (int failures = 0; failures < 3; failures++) {
        CHECK(warning_count == 0);
        ingot_tensor again = CALL("neg", tensor_arg(x));
        CHECK(element(&again, 0) == -element(&x, 0));
    }
    CHECK(element(&unread, count - 1) == -element(&x, count - 1));
    check_gpu_is_out_of_use("keeps failing");
    int64_t buffers = calls.live_buffers;
    stop();
    CHECK(calls.live_buffers < buffers);
}

/* The work has not been run, or has been run in full, by a device that never says so. */
static void a_hang_loses_no_update(int count)
{
    start_warm(updates, count, 0);
    ingot_tensor x = drawn(1, count);
    ingot_tensor factors = drawn(1, count);
    double expected = (float)(element(&x, count - 1) * element(&factors, count - 1));
    ingot_rt.settings.gpu_timeout_s = 0.2;
    inject((injection){.batches_hang = true});
    CALL("mul_.Tensor", tensor_arg(x), tensor_arg(factors));
    CHECK(element(&x, count - 1) == expected && failures_on_gpu() == 1);
    check_gpu_is_out_of_use("did not answer");
    stop();
}

/* It is too large to copy, so only new memory can keep its old value. */
static void a_large_update_runs_on_the_cpu_only_while_it_is_mapped(void)
{
    enum { COUNT = 20 << 20 };
    start_warm(updates, SMALL, 0);
    ingot_tensor x = ingot_contiguous(INGOT_F32, SHAPE(COUNT));
    void *data = NULL;
    CHECK_OK(ingot_buffer_create(COUNT * sizeof(float), &x.buffer));
    CHECK_OK(ingot_buffer_map(keep(x).buffer, INGOT_OVERWRITE, &data));
    *(float *)data = 3;
    int64_t on_cpu = launches_on(INGOT_ENGINE_CPU);
    CALL("neg_", tensor_arg(x));
    CHECK(element(&x, 0) == -3 && *(float *)data == -3);
    CHECK(launches_on(INGOT_ENGINE_CPU) == on_cpu + 1);

    ingot_buffer_unmap(x.buffer);
    inject((injection){.runs_one_group = true});
    CALL("neg_", tensor_arg(x));
    CHECK(element(&x, 0) == 3 && launches_on(INGOT_ENGINE_CPU) == on_cpu + 1);
    stop();
}

/* As an optimizer's step does, on far more than a round may keep. */
static void many_updates_need_no_copy_and_no_wait(void)
{
    enum { TENSORS = 24, BYTES = LARGE * sizeof(float) };
    start_warm(updates, LARGE, 0);
    ingot_queue *queue = gpu_queue();
    queue->mirrors = false; /* as on a Mac */
    queue->journal.round_bytes = (int64_t)2 * BYTES;
    ingot_tensor weights[TENSORS];
    for (int t = 0; t < TENSORS; t++)
        CALL("neg_", tensor_arg(weights[t] = drawn(1, LARGE)));
    CHECK_OK(ingot_empty_cache());
    ingot_stats before = ingot_rt.stats;
    int64_t downloads = calls.downloads;
    for (int t = 0; t < TENSORS; t++) {
        CALL("neg_", tensor_arg(weights[t]));
        flush_without_waiting();
        CHECK(ingot_rt.stats.bytes_reserved <= before.bytes_reserved + (int64_t)5 * BYTES);
    }
    CHECK(calls.downloads == downloads && ingot_rt.stats.waits == before.waits);
    stop();
}

/* The self-test is made to skip its survey, which would pass over a device that is a CPU. */
static void auto_mirrors_a_device_with_its_own_memory(void)
{
    char path[] = "/tmp/ingot-probe-XXXXXX";
    int file = mkstemp(path);
    CHECK(file >= 0 && dprintf(file, "#!/bin/sh\nexec \"$REAL_PROBE\" \"$1\" test\n") > 0);
    CHECK(fchmod(file, 0700) == 0 && close(file) == 0);
    const char *real = ingot_probe_program;
    setenv("REAL_PROBE", real, 1);
    ingot_probe_program = path;
    inject((injection){.no_sharing = true});
    setenv("INGOT_ENGINE", "auto", 1);
    CHECK_OK(start());
    ingot_registry_find_gpu();
    CHECK(ingot_registry_gpu());
    const ingot_gpu_facts *facts = ingot_gpu_get_facts(ingot_registry_gpu());
    CHECK(ingot_gpu_mirrors(ingot_registry_gpu()) == !facts->is_coherent);
    stop();
    setenv("INGOT_ENGINE", ingot_engine_name(tested_engine), 1);
    ingot_probe_program = real;
    unlink(path);
}

static void nothing_is_lost(int count)
{
    any_batch_may_fail(updates, count, 0);
    any_batch_may_fail(with_the_host, count, 0);
    the_device_may_go_at_any_time(updates, count, false);
    the_device_may_go_at_any_time(with_the_host, count, false);
    if (has_own_memory) {
        the_device_may_go_at_any_time(updates, count, true);
        the_device_may_go_at_any_time(with_the_host, count, true);
    }
    a_device_that_keeps_failing_is_disabled(count);
    a_hang_loses_no_update(count);
}

int main(void)
{
    require_engine();
    nothing_is_lost(SMALL);
    nothing_is_lost(LARGE);
    any_batch_may_fail(products, 1031, 2e-5);
    a_batch_may_fail_in_any_round();
    a_large_update_runs_on_the_cpu_only_while_it_is_mapped();
    many_updates_need_no_copy_and_no_wait();
    has_own_memory = true;
    nothing_is_lost(SMALL);
    a_batch_may_fail_in_any_round();
    auto_mirrors_a_device_with_its_own_memory();
    return 0;
}
