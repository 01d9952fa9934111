#include "tape/batch.h"

#include "base/error.h"
#include "base/runtime.h"
#include "exec/exec.h"
#include "observe/observe.h"
#include "tape/checks.h"
#include "tape/footprint.h"
#include "tape/tape.h"

typedef enum {
    DONE,      /* or it has failed for good */
    UNCHANGED, /* it was refused before it began */
    STOPPED,
    OVERRUNS, /* run ahead of the other nodes, it would take more memory than eager execution */
} outcome;

typedef struct {
    bool extends;         /* as for ingot_select */
    bool minds_footprint; /* it may end in OVERRUNS */
} manner;

static void fail_unwritten(const ingot_batch *batch, const ingot_plan *plan, int first_step,
                           const ingot_error *cause)
{
    for (int s = 0; s < batch->slot_count; s++) {
        ingot_buffer *buffer = batch->slots[s].buffer;
        if (plan->slots[s].last_write >= first_step && !buffer->failure)
            buffer->failure = ingot_error_wrap(ingot_error_copy(cause), "this tensor has no value");
    }
}

static void update_tape(const ingot_batch *batch, const ingot_plan *plan,
                        const ingot_execution *execution, const ingot_error *err)
{
    if (execution->progress == INGOT_FAILED)
        fail_unwritten(batch, plan, execution->failed_step, err);
    ingot_tape_prepend(execution->rest);
    for (int i = 0; i < batch->node_count; i++)
        if (!plan->stays_pending[i])
            ingot_tape_retire(batch->nodes[i]);
    for (ingot_buffer *buffer = execution->created, *next; buffer; buffer = next) {
        next = buffer->next_created;
        ingot_buffer_drop(buffer);
    }
    if (execution->progress == INGOT_FAILED)
        ingot_tape_spread_failures();
}

static ingot_error *run_once(const ingot_demand *demand, manner how, outcome *out)
{
    double start = ingot_observe_clock();
    ingot_batch batch;
    ingot_error *err = ingot_select(demand, how.extends, &batch);
    *out = err ? UNCHANGED : DONE;
    if (err || !batch.node_count)
        return err;
    *out = UNCHANGED;
    ingot_request request = {.batch = &batch,
                             .mapped = demand->is_unread ? NULL : demand->buffer,
                             .eager_bytes = ingot_footprint_eager_peak(&batch),
                             .is_atomic = demand->is_atomic,
                             .on_cpu = demand->is_light};
    ingot_cached_plan *cached = NULL;
    err = ingot_exec_prepare(&request, &cached);
    if (err)
        return err;
    if (how.minds_footprint && ingot_footprint_overruns_with_batch(&batch, cached->plan)) {
        *out = OVERRUNS;
        return NULL;
    }
    ingot_memory_note_eager_peak(request.eager_bytes);
    ingot_execution execution;
    err = ingot_exec_run(&request, cached, &execution);
    if (execution.progress == INGOT_NOT_STARTED) {
        *out = ingot_error_is_memory(err) ? UNCHANGED : STOPPED;
        return err;
    }
    *out = execution.progress == INGOT_STOPPED ? STOPPED : DONE;
    ingot_rt.stats.flushes++;
    update_tape(&batch, cached->plan, &execution, err);
    if (start)
        ingot_observe_flush(batch.node_count, demand->buffer || demand->required, start);
    return err;
}

static ingot_error *run_to_end(ingot_demand demand, manner how, outcome *out)
{
    ingot_error *err = run_once(&demand, how, out);
    demand.leftovers = true;
    while (!err && *out == STOPPED) {
        err = ingot_exec_wait(NULL, INGOT_READ);
        err = err ? err : run_once(&demand, how, out);
    }
    return err;
}

ingot_error *ingot_batch_run(const ingot_demand *demand)
{
    if (!ingot_tape.first)
        return NULL;
    outcome result = DONE;
    /* An atomic demand takes all its memory at once, so it brings in nothing that it can leave. */
    bool is_alone = demand->is_atomic || demand->is_light || demand->is_stretch;
    manner how = {.extends = !is_alone, .minds_footprint = !is_alone};
    ingot_error *err = run_to_end(*demand, how, &result);
    if (result == OVERRUNS) {
        ingot_demand all = {demand->buffer, .is_unread = demand->is_unread,
                            .is_input = demand->is_input, INGOT_WHOLE_TAPE};
        how.minds_footprint = false;
        err = ingot_error_unless_memory(run_to_end(all, how, &result));
        if (err)
            return err;
        err = run_to_end(*demand, how, &result);
    }
    if (err && result == UNCHANGED && how.extends) {
        /* What could not be had may be something that this demand does not need. */
        ingot_error_free(err);
        err = run_to_end(*demand, (manner){0}, &result);
    }
    if (ingot_error_is_memory(err) && result != DONE &&
        (ingot_checks_drop_unwanted() || (demand->checks & ingot_checks_open()))) {
        ingot_demand alone = *demand;
        alone.checks = 0;
        alone.numbers = false;
        ingot_error_free(err);
        err = ingot_batch_run(&alone);
    }
    return err;
}
