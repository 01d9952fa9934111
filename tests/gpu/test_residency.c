/* test_residency.c: memories move between the host and the device when they must, and only then. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "injector.h"
#include "nodes/layout.h"

enum { SMALL = 100, LARGE = 1 << 16 }; /* only the large can be shared */

static ingot_tensor negated(ingot_tensor x)
{
    return CALL("neg", tensor_arg(x));
}

static float *mapped(ingot_tensor x, ingot_access access)
{
    void *data = NULL;
    CHECK_OK(ingot_buffer_map(x.buffer, access, &data));
    return data;
}

static void transfers_are_lazy(int64_t count)
{
    ingot_tensor x = random_tensor(INGOT_F32, 1, 2, SHAPE(count));
    double first = element(&x, 0);
    CHECK(element((ingot_tensor[]){negated(x)}, 0) == -first); /* builds the kernel */
    x = random_tensor(INGOT_F32, 1, 2, SHAPE(count));
    first = element(&x, count - 1);
    driver_calls before = calls;
    for (int round = 0; round < 5; round++) {
        x = negated(x);
        CHECK_OK(ingot_synchronize());
    }
    CHECK(calls.uploads == before.uploads + 1 && calls.downloads == before.downloads);
    CHECK(element(&x, count - 1) == -first && calls.downloads == before.downloads + 1);

    /* What the host has already is read without a wait, whatever the device is doing with it. */
    ingot_tensor busy = negated(x);
    flush_without_waiting();
    before = calls;
    CHECK(element(&x, count - 1) == -first);
    CHECK(calls.finishes == before.finishes && calls.downloads == before.downloads);
    CHECK(element(&busy, count - 1) == first);
    clear_scene();
}

/* The host writes to what queued work has yet to read: directly, and through the pool. */
static void host_writes_wait_for_readers(int64_t count)
{
    for (int through_pool = 0; through_pool < 2; through_pool++) {
        ingot_tensor x = random_tensor(INGOT_F32, 1, 2, SHAPE(count));
        double last = element(&x, count - 1);
        ingot_tensor y = negated(x);
        flush_without_waiting();
        if (through_pool) {
            let_go(&x);
            x = random_tensor(INGOT_F32, 1, 2, SHAPE(count));
        }
        mapped(x, INGOT_UPDATE)[count - 1] = 7;
        ingot_tensor z = negated(x);
        CHECK(element(&z, count - 1) == -7 && element(&y, count - 1) == -last);
        clear_scene();
    }
}

/* Each side in turn writes a part, and must keep the rest. */
static void partial_writes(int count)
{
    ingot_tensor x = random_tensor(INGOT_F32, 1, 2, SHAPE(count));
    for (int round = 0; round < 3; round++) {
        CALL("neg_", tensor_arg(ingot_narrow(&x, 0, 10 * (int64_t)round, 25)));
        mapped(x, INGOT_UPDATE)[5 * (int64_t)round] += 3;
    }
}

static void exposed_memory_stays_current(int64_t count)
{
    ingot_tensor x = negated(random_tensor(INGOT_F32, 1, 2, SHAPE(count)));
    void *data = NULL;
    CHECK_OK(ingot_buffer_expose(x.buffer, &data));
    float *outside = data;
    outside[3] = 5;
    CALL("neg_", tensor_arg(x));
    CHECK(outside[3] == -5);
    outside[3] = 6;
    CHECK(element((ingot_tensor[]){negated(x)}, 3) == -6);
    clear_scene();
}

static void wide_then_narrow(int count)
{
    ingot_tensor wide = negated(random_tensor(INGOT_F64, 1, 2, SHAPE(count)));
    ingot_tensor narrow = random_tensor(INGOT_F32, 1, 2, SHAPE(count));
    for (int round = 0; round < 2; round++) {
        CALL("neg_", tensor_arg(narrow));
        CHECK_OK(ingot_synchronize());
        CALL("mul_.Tensor", tensor_arg(narrow), tensor_arg(wide));
        CHECK_OK(ingot_synchronize());
    }
}

static void many_inputs(int inputs)
{
    ingot_tensor sum = random_tensor(INGOT_F32, 1, 2, SHAPE(SMALL));
    for (int i = 0; i < inputs; i++) {
        ingot_tensor last = sum;
        sum = CALL("mul.Tensor", tensor_arg(sum),
                   tensor_arg(random_tensor(INGOT_F32, 1, 2, SHAPE(SMALL))));
        let_go(&last);
    }
}

static void chain(int length)
{
    ingot_tensor x = random_tensor(INGOT_F32, 1, 2, SHAPE(LARGE));
    for (int i = 0; i < length; i++) {
        x = negated(x);
        flush_without_waiting();
    }
}

static void child_after_fork(ingot_tensor read, ingot_tensor unread)
{
    driver_calls before = calls;
    CHECK(element((ingot_tensor[]){negated(read)}, 0) == -element(&read, 0));
    CHECK(element(&unread, 0) == -element(&read, 0));
    CHECK_OK(ingot_synchronize());
    CHECK(memcmp(&calls, &before, sizeof calls) == 0);
    _exit(0);
}

static void fork_and_wait(ingot_tensor read, ingot_tensor unread)
{
    pid_t child = fork();
    if (child == 0)
        child_after_fork(read, unread);
    int status = 1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void a_child_reads_results_without_the_gpu(int64_t count)
{
    ingot_tensor read = negated(random_tensor(INGOT_F32, 1, 2, SHAPE(count)));
    double first = element(&read, 0);
    ingot_tensor unread = negated(read);
    flush_without_waiting();
    fork_and_wait(read, unread);

    /* With nothing new on the GPU, a fork asks nothing of it. */
    driver_calls before = calls;
    fork_and_wait(read, unread);
    CHECK(memcmp(&calls, &before, sizeof calls) == 0);
    CHECK(element(&unread, 0) == -first);
    clear_scene();
}

/* The injector checks that such a buffer is not read into its own host memory while it is in use.
 */
static void a_result_is_read_while_the_gpu_reads_it(int64_t count)
{
    ingot_tensor x = random_tensor(INGOT_F32, 1, 2, SHAPE(count));
    ingot_tensor y = negated(x);
    CHECK_OK(ingot_synchronize());
    negated(y);
    flush_without_waiting();
    CHECK(element(&y, 0) == -element(&x, 0));
    clear_scene();
}

static void survives_any_allocation_failing(void)
{
    for (int64_t n = 1;; n++) {
        ingot_tensor x = random_tensor(INGOT_F32, 1, 2, SHAPE(SMALL));
        ingot_tensor y = negated(x);
        ingot_alloc_fail_at(n);
        ingot_error_free(ingot_empty_cache());
        bool reached = ingot_alloc_fail_at(0) <= 0;
        void *data = NULL;
        ingot_error *err = ingot_buffer_map(y.buffer, INGOT_READ, &data);
        CHECK(err ? ingot_error_get_kind(err) == INGOT_ERROR_MEMORY
                  : *(float *)data == -element(&x, 0));
        ingot_error_free(err);
        clear_scene();
        CHECK_OK(ingot_empty_cache());
        if (!reached)
            break;
    }
}

static void restart(injection what)
{
    stop();
    CHECK(calls.live_buffers == 0);
    inject(what);
    CHECK_OK(start());
}

int main(void)
{
    require_engine();
    for (int no_sharing = 0; no_sharing < 2; no_sharing++) {
        restart((injection){.no_sharing = no_sharing, .no_f64 = true});
        if (!no_sharing)
            survives_any_allocation_failing();
        for (int count = SMALL; count; count = count == SMALL ? LARGE : 0) {
            transfers_are_lazy(count);
            host_writes_wait_for_readers(count);
            exposed_memory_stays_current(count);
            a_result_is_read_while_the_gpu_reads_it(count);
            a_child_reads_results_without_the_gpu(count);
            COMPARE(partial_writes, count, 0);
            CHECK(run_on_both(wide_then_narrow, count, 0) >= 2);
        }
        COMPARE(chain, 3 * INGOT_GPU_MAX_BATCHES, 0);
        CHECK(warning_count == 0);
    }

    restart((injection){.max_bindings = 8});
    COMPARE(many_inputs, 11, 0);

    restart((injection){.no_sharing = true, .memory_bytes = 4 * sizeof(float) * LARGE});
    int64_t on_cpu = run_on_both(chain, 8, 0);
    CHECK(on_cpu > 0 && on_cpu < 8 && warning_count == 0);
    stop();
    return 0;
}
