/* record.c: puts the nodes of a finished op on the tape, and runs them if they may not wait. */
#include "base/error.h"
#include "base/runtime.h"
#include "ir/print.h"
#include "nodes/builder.h"
#include "tape/batch.h"
#include "tape/flush.h"
#include "tape/pressure.h"

/* PyTorch's own kernel updates a tensor with no copy of this size. */
enum { LARGE_TEMPORARY = 4 << 20 };

static void report(const ingot_work *work)
{
    ingot_text text = {0};
    ingot_text_add(&text, "ingot tape: %s over [", work->name);
    for (int d = 0; d < work->rank; d++)
        ingot_text_add(&text, "%s%lld%s", d ? ", " : "", (long long)work->sizes[d],
                       work->reduced >> d & 1 ? " reduced" : "");
    ingot_text_add(&text, "]\n");
    ingot_print_listing(&text, work->instrs, work->instr_count);
    ingot_text_report(&text);
}

/* Work on a buffer without a value is refused, unless it gives the buffer a new one. */
static ingot_error *find_failed_input(const ingot_node *nodes)
{
    for (const ingot_node *node = nodes; node; node = node->next) {
        const ingot_use *uses = node->work.uses;
        for (int u = 0; u < node->work.use_count; u++) {
            const ingot_buffer *buffer = uses[u].buffer;
            if (!buffer || !buffer->failure || uses[u].covers)
                continue;
            bool second_half = u > 0 && uses[u].writes && uses[u - 1].covers;
            if (!second_half || uses[u - 1].buffer != buffer)
                return ingot_error_copy(buffer->failure);
        }
    }
    return NULL;
}

static bool is_created(const ingot_builder *b, const ingot_buffer *buffer)
{
    const ingot_buffer *created = b->created;
    while (created && created != buffer)
        created = created->next_created;
    return created != NULL;
}

/* Whether the op writes a tensor that it was given. */
static bool is_update(const ingot_builder *b)
{
    for (const ingot_node *node = b->first; node; node = node->next)
        for (int u = 0; u < node->work.use_count; u++)
            if (node->work.uses[u].writes && !is_created(b, node->work.uses[u].buffer))
                return true;
    return false;
}

static bool needs_large_temporary(const ingot_builder *b, const ingot_outcome *outcome)
{
    for (int r = 0; r < outcome->count; r++)
        if (outcome->results[r].kind == INGOT_RESULT_NEW)
            return false;
    for (const ingot_buffer *created = b->created; created; created = created->next_created)
        if (created->bytes >= LARGE_TEMPORARY)
            return true;
    return false;
}

/* Appending a node drops the pending work whose result it overwrites, so an update that may be
 * withdrawn has that work run first. */
static ingot_error *compute_old_values(const ingot_node *nodes)
{
    ingot_error *err = NULL;
    for (const ingot_node *node = nodes; node; node = node->next) {
        const ingot_use *uses = node->work.uses;
        for (int u = 0; u < node->work.use_count && !err; u++)
            if (uses[u].covers && uses[u].buffer->pending_writes)
                err = ingot_batch_run(&(ingot_demand){.buffer = uses[u].buffer, .is_unread = true});
    }
    return err;
}

typedef enum {
    RUN_LATER,
    RUN_IF_TIGHT, /* when memory is short; it may then be refused */
    RUN_NOW,
} urgency;

/* An update happens or is refused at its call. It may wait only if it is sure to fit. */
static ingot_error *prepare(const ingot_builder *b, urgency *when)
{
    ingot_error *err = ingot_flush_before(b->first);
    *when = ingot_flush_is_urgent(b->first) ? RUN_NOW : RUN_IF_TIGHT;
    if (err || !is_update(b))
        return err;
    if (!ingot_pressure_has_room_for(b->first)) {
        err = ingot_pressure_relieve();
        *when = ingot_pressure_has_room_for(b->first) ? *when : RUN_NOW;
    }
    if (*when == RUN_NOW)
        return err ? err : compute_old_values(b->first);
    *when = RUN_LATER;
    return err;
}

static ingot_error *run_if_due(uint64_t serial, urgency when)
{
    ingot_error *err = when == RUN_NOW ? ingot_flush_after(serial) : NULL;
    if (!err && when == RUN_IF_TIGHT)
        err = ingot_pressure_after_op(serial);
    else if (!err)
        err = ingot_error_unless_memory(ingot_pressure_after_op(serial));
    if (ingot_error_is_memory(err))
        ingot_tape_withdraw(serial);
    return err;
}

static ingot_error *record(ingot_builder *b, urgency *when)
{
    ingot_error *err = prepare(b, when);
    err = err ? err : find_failed_input(b->first);
    if (err)
        return err;
    while (b->first) {
        ingot_node *node = b->first;
        b->first = node->next;
        if (ingot_debugging(INGOT_DEBUG_TAPE))
            report(&node->work);
        ingot_tape_append(node);
    }
    ingot_rt.stats.ops_recorded++;
    return NULL;
}

static void for_new_results(const ingot_outcome *outcome, void (*action)(ingot_buffer *))
{
    for (int r = 0; r < outcome->count; r++)
        if (outcome->results[r].kind == INGOT_RESULT_NEW && outcome->results[r].tensor.buffer)
            action(outcome->results[r].tensor.buffer);
}

static void hold(ingot_buffer *buffer)
{
    buffer->holders++;
}

ingot_error *ingot_builder_finish(ingot_builder *b, ingot_outcome *outcome)
{
    uint64_t serial = ingot_tape.serial;
    urgency when = RUN_LATER;
    if (needs_large_temporary(b, outcome))
        ingot_decline(b);
    if (ingot_builder_ok(b))
        b->error = record(b, &when);
    outcome->recorded = ingot_builder_ok(b);
    if (outcome->recorded)
        for_new_results(outcome, hold);
    while (b->first) {
        ingot_node *node = b->first;
        b->first = node->next;
        ingot_node_free(node);
    }
    while (b->created) {
        ingot_buffer *buffer = b->created;
        b->created = buffer->next_created;
        ingot_buffer_drop(buffer);
    }
    if (outcome->recorded) {
        b->error = run_if_due(serial, when);
        outcome->recorded = !b->error;
        if (b->error)
            for_new_results(outcome, ingot_buffer_drop);
    }
    if (!outcome->recorded)
        outcome->count = 0;
    return b->error ? ingot_error_wrap(b->error, "%s", b->name) : NULL;
}
