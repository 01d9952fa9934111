/* test_waiting.c: a wait for the GPU lets other threads in, and Ctrl-C ends it with nothing lost.
 *
 * The GPU is held until the test lets it go. A wait that kept the lock or ignored Ctrl-C would last
 * until the GPU's timeout, which gives a warning. */
#include <pthread.h>
#include <sched.h>

#include "base/runtime.h"
#include "injector.h"

enum { EDGE = 5, COUNT = EDGE * EDGE };
enum { X, STATE, WIDE, OTHER }; /* seeds */

typedef enum { IN_A_READ, IN_SYNCHRONIZE, IN_A_PLAN, WAIT_COUNT } wait_kind;

typedef struct {
    wait_kind kind;
    ingot_tensor state, wide, last;
    double expected_state[COUNT], expected_wide[COUNT], expected_last[COUNT];
    int64_t gpu_launches, cpu_launches; /* before it ran */
    ingot_error *error;                 /* of the wait */
} program;

/* Small whole numbers, so that every result is exact. */
static double input(int seed, int i)
{
    return (i * 7 + seed) % 11 + 1;
}

static ingot_tensor matrix(ingot_dtype dtype, int seed)
{
    double values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = input(seed, i);
    return listed_tensor(dtype, values, SHAPE(EDGE, EDGE));
}

static void multiply_by_x(const double *left, double *out)
{
    for (int i = 0; i < COUNT; i++) {
        out[i] = 0;
        for (int k = 0; k < EDGE; k++)
            out[i] += left[i - i % EDGE + k] * input(X, k * EDGE + i % EDGE);
    }
}

/* An update in place and a product, on the GPU. IN_A_PLAN goes on with an update of float64, which
 * the device lacks, and another product on the GPU. An update that ran twice, or never, shows. */
static program record_program(wait_kind kind)
{
    program p = {kind, .gpu_launches = launches_on(tested_engine),
                 .cpu_launches = launches_on(INGOT_ENGINE_CPU)};
    ingot_tensor x = matrix(INGOT_F32, X);
    p.state = matrix(INGOT_F32, STATE);
    p.wide = matrix(INGOT_F64, WIDE);
    for (int i = 0; i < COUNT; i++) {
        p.expected_state[i] = input(STATE, i) * input(X, i);
        p.expected_wide[i] = input(WIDE, i);
    }
    CALL("mul_.Tensor", tensor_arg(p.state), tensor_arg(x));
    p.last = CALL("mm", tensor_arg(p.state), tensor_arg(x));
    multiply_by_x(p.expected_state, p.expected_last);
    if (kind != IN_A_PLAN)
        return p;

    ingot_tensor product = p.last;
    CALL("mul_.Tensor", tensor_arg(p.wide), tensor_arg(product));
    CALL("neg.out", tensor_arg(x), tensor_arg(product));
    CALL("add_.Tensor", tensor_arg(product), tensor_arg(p.wide), int_arg(1));
    p.last = CALL("mm", tensor_arg(product), tensor_arg(x));
    let_go(&product);
    double sum[COUNT];
    for (int i = 0; i < COUNT; i++) {
        p.expected_wide[i] *= p.expected_last[i];
        sum[i] = p.expected_wide[i] - input(X, i);
    }
    multiply_by_x(sum, p.expected_last);
    return p;
}

static void *wait_for(void *context)
{
    program *p = context;
    void *data = NULL;
    p->error = p->kind == IN_SYNCHRONIZE ? ingot_synchronize()
                                         : ingot_buffer_map(p->last.buffer, INGOT_READ, &data);
    return NULL;
}

/* The GPU has been given work, and no step of the CPU's has run. */
static void check_is_under_way(const program *p)
{
    ingot_stats stats;
    ingot_get_stats(&stats);
    CHECK(stats.kernels_launched[tested_engine] > p->gpu_launches);
    CHECK(stats.kernels_launched[INGOT_ENGINE_CPU] == p->cpu_launches);
    CHECK((stats.pending_nodes > 0) == (p->kind == IN_A_PLAN));
    CHECK(warning_count == 0);
}

static void check_results(const program *p)
{
    for (int i = 0; i < COUNT; i++) {
        CHECK_NEAR(element(&p->state, i), p->expected_state[i], 0);
        CHECK_NEAR(element(&p->last, i), p->expected_last[i], 0);
        CHECK_NEAR(element(&p->wide, i), p->expected_wide[i], 0);
    }
    CHECK_OK(ingot_synchronize());
    CHECK(warning_count == 0 && failures_on_gpu() == 0);
}

/* A new kernel's trial waits with the lock held, so the program runs once beforehand. */
static void start_warm(wait_kind kind)
{
    CHECK_OK(start());
    program p = record_program(kind);
    wait_for(&p);
    CHECK_OK(p.error);
    check_results(&p);
    clear_scene();
}

static void another_thread_goes_on(wait_kind kind)
{
    start_warm(kind);
    ingot_tensor earlier = CALL("neg", tensor_arg(matrix(INGOT_F64, OTHER)));
    CHECK_OK(ingot_synchronize());
    program p = record_program(kind);
    hold_batches(true);
    pthread_t waiter;
    CHECK(pthread_create(&waiter, NULL, wait_for, &p) == 0);
    while (!is_held_batch_awaited())
        sched_yield();

    check_is_under_way(&p);
    CHECK_NEAR(element(&earlier, 1), -input(OTHER, 1), 0);
    ingot_tensor dependent = CALL("neg", tensor_arg(p.last));
    ingot_tensor square = CALL("mul.Tensor", tensor_arg(earlier), tensor_arg(earlier));
    CHECK_NEAR(element(&square, 1), input(OTHER, 1) * input(OTHER, 1), 0);
    CHECK(warning_count == 0);

    hold_batches(false);
    CHECK(pthread_join(waiter, NULL) == 0);
    CHECK_OK(p.error);
    check_results(&p);
    for (int i = 0; i < COUNT; i++)
        CHECK_NEAR(element(&dependent, i), -element(&p.last, i), 0);
    stop();
}

static void ctrl_c_loses_nothing(wait_kind kind)
{
    start_warm(kind);
    program p = record_program(kind);
    is_interrupted = is_held_batch_awaited;
    for (int presses = 0; presses < 2; presses++) {
        hold_batches(true);
        wait_for(&p);
        CHECK(p.error && ingot_error_get_kind(p.error) == INGOT_ERROR_INTERRUPTED);
        ingot_error_free(p.error);
        check_is_under_way(&p);
    }
    is_interrupted = NULL;
    hold_batches(false);
    check_results(&p);
    stop();
}

int main(void)
{
    require_engine();
    for (int no_sharing = 0; no_sharing < 2; no_sharing++) {
        inject((injection){.no_f64 = true, .no_sharing = no_sharing});
        for (int kind = 0; kind < WAIT_COUNT; kind++) {
            another_thread_goes_on((wait_kind)kind);
            ctrl_c_loses_nothing((wait_kind)kind);
        }
    }
    return 0;
}
