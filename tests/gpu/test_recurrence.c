/* test_recurrence.c: recurrent layers and their gradients on the GPU, against the CPU engine.
 * tests/device/test_recurrent.py compares what both compute with PyTorch. */
#include <math.h>

#include "backends/gpu/shader.h"
#include "base/runtime.h"
#include "injector.h"
#include "nodes/recurrence.h"

static const double summing = 2e-5;

enum { INPUTS = 3, UNITS = 5, BATCH = 3, PACKED_ROWS = 12 };

static const int64_t batch_sizes[] = {BATCH, 3, 2, 2, 2};

typedef struct {
    ingot_cell cell;
    int64_t gates, steps; /* with no steps it is packed */
    int64_t projected;
    bool is_reversed;
} layer;

enum { LSTM, PACKED_GRU, PROJECTED, LAYERS };

static const layer layers[] = {
    [LSTM] = {INGOT_CELL_LSTM, 4, .steps = 20},
    [PACKED_GRU] = {INGOT_CELL_GRU, 3, .is_reversed = true},
    [PROJECTED] = {INGOT_CELL_LSTM, 4, .steps = 2, .projected = 2},
};

#define DRAWN(...) random_tensor(INGOT_F32, -1, 1, SHAPE(__VA_ARGS__))

static ingot_recurrence draw_layer(const layer *l)
{
    int64_t gates = l->gates * UNITS;
    int64_t outputs = l->projected ? l->projected : UNITS;
    int64_t rows = l->steps ? l->steps * BATCH : PACKED_ROWS;
    ingot_recurrence r = {.cell = l->cell,
                          .is_reversed = l->is_reversed,
                          .steps = l->steps ? l->steps : 5,
                          .batch_sizes = l->steps ? NULL : batch_sizes};
    r.values[INGOT_RNN_INPUT] = DRAWN(rows, INPUTS);
    r.values[INGOT_RNN_FIRST_HIDDEN] = DRAWN(BATCH, outputs);
    r.values[INGOT_RNN_INPUT_WEIGHT] = DRAWN(gates, INPUTS);
    r.values[INGOT_RNN_HIDDEN_WEIGHT] = DRAWN(gates, outputs);
    r.values[INGOT_RNN_INPUT_BIAS] = r.values[INGOT_RNN_HIDDEN_BIAS] = DRAWN(gates);
    r.gradients[INGOT_RNN_OUTPUT] = DRAWN(rows, outputs);
    if (l->cell == INGOT_CELL_LSTM)
        r.values[INGOT_RNN_FIRST_CELL] = r.gradients[INGOT_RNN_LAST_CELL] = DRAWN(BATCH, UNITS);
    if (l->projected)
        r.values[INGOT_RNN_PROJECTION] = DRAWN(outputs, UNITS);
    return r;
}

static void keep_present(const ingot_tensor *tensors, int first, int end)
{
    for (int role = first; role < end; role++)
        if (tensors[role].buffer)
            keep(tensors[role]);
}

static void go_forward(ingot_recurrence *r)
{
    bool recorded = false;
    CHECK_OK(ingot_record_recurrence(r, true, &recorded));
    CHECK(recorded);
    keep_present(r->values, INGOT_RNN_OUTPUT, INGOT_RNN_SAVED);
}

static void go_backward(ingot_recurrence *r)
{
    bool recorded = false;
    CHECK_OK(ingot_record_recurrence_backward(r, ~0U, &recorded));
    CHECK(recorded);
    keep_present(r->gradients, INGOT_RNN_INPUT, INGOT_RNN_OUTPUT);
    ingot_buffer_release(r->values[INGOT_RNN_SAVED].buffer);
}

static void train(int number)
{
    ingot_recurrence r = draw_layer(&layers[number]);
    go_forward(&r);
    go_backward(&r);
}

static int workspaces;

static ingot_error *refuse_layer(const ingot_recurrence *r, void **workspace)
{
    (void)r;
    (void)workspace;
    FAIL("the host was asked to run a layer");
}

static void free_workspace(void *workspace)
{
    --*(int *)workspace;
}

/* On the GPU's turn, it is left as the host's kernel leaves it: with nothing saved in the result.
 */
static void train_after_the_host(int number)
{
    ingot_recurrence r = draw_layer(&layers[number]);
    ingot_rt.host.run_recurrence = refuse_layer;
    r.has_host_kernel = !isinf(ingot_registry_gpu()->rates.launch);
    go_forward(&r);
    ingot_buffer *saved = r.values[INGOT_RNN_SAVED].buffer;
    if (r.has_host_kernel) {
        void *data = NULL;
        CHECK_OK(ingot_buffer_map(saved, INGOT_UPDATE, &data));
        memset(data, 0xff, saved->bytes);
        workspaces++;
        saved->memory->keepsake = (ingot_keepsake){false, &workspaces, free_workspace};
    }
    go_backward(&r);
}

static void only_the_read_waits(int number)
{
    train(number);
    int64_t waits = ingot_rt.stats.waits;
    int64_t launches = launches_on(tested_engine);
    int64_t dispatches = calls.dispatches;
    CHECK_OK(ingot_synchronize());
    CHECK(ingot_rt.stats.waits == waits + 1);
    CHECK(launches_on(tested_engine) - launches == calls.dispatches - dispatches);
    CHECK(calls.dispatches - dispatches <= 4 * layers[number].steps + 16);
    clear_scene();
}

static void any_batch_may_fail(int number)
{
    ingot_queue *queue = &((ingot_gpu *)ingot_registry_gpu())->queue;
    int64_t committed = calls.committed;
    COMPARE(train, number, summing);
    int64_t batches = calls.committed - committed;
    CHECK(batches > 1);
    for (int64_t nth = 1; nth <= batches; nth++) {
        uint64_t failures = failures_on_gpu();
        queue->recent_failures = 0; /* or the third would disable the GPU */
        inject((injection){.failing_batch = calls.committed + nth});
        run_on_both(train, number, summing);
        CHECK(failures_on_gpu() == failures + 1 && warning_count == 0);
    }
}

/* The work stays pending, or the CPU does it. */
static void train_short_of_memory(int nth)
{
    train(PACKED_GRU);
    ingot_alloc_fail_at(nth);
    ingot_error *err = ingot_synchronize();
    ingot_alloc_fail_at(0);
    CHECK(!err || ingot_error_get_kind(err) == INGOT_ERROR_MEMORY);
    ingot_error_free(err);
}

int main(void)
{
    require_engine();
    inject((injection){0});
    CHECK_OK(start());
    for (int number = 0; number < LAYERS; number++)
        COMPARE(train, number, summing);
    COMPARE(train_after_the_host, LSTM, summing);
    CHECK(workspaces == 0);
    only_the_read_waits(LSTM);
    if (ingot_gpu_get_facts(ingot_registry_gpu())->share_alignment) { /* or there is no journal */
        any_batch_may_fail(LSTM);
        any_batch_may_fail(PACKED_GRU);
    }
    for (int nth = 1; nth < 100; nth += 7)
        run_on_both(train_short_of_memory, nth, summing);
    stop();
    return 0;
}
