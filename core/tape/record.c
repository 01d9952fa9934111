/* record.c: puts the nodes of a finished op on the tape, and runs them if they may not wait. */
#include "tape/record.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/runtime.h"
#include "exec/exec.h"
#include "ir/print.h"
#include "tape/batch.h"
#include "tape/checks.h"
#include "tape/flush.h"
#include "tape/light.h"
#include "tape/pressure.h"

/* An update that needs a temporary this large is declined: PyTorch's own kernel needs none. */
enum { LARGE_TEMPORARY = 4 << 20 };

static void report(const ingot_node *node)
{
    ingot_text text = {0};
    ingot_text_add(&text, "ingot tape: %s over [", node->name);
    for (int d = 0; d < node->rank; d++)
        ingot_text_add(&text, "%s%lld%s", d ? ", " : "", (long long)node->sizes[d],
                       node->reduced >> d & 1 ? " reduced" : "");
    ingot_text_add(&text, "]\n");
    ingot_print_listing(&text, node->instrs, node->instr_count);
    ingot_text_report(&text);
}

/* Work on a buffer without a value is refused, unless it gives the buffer a new one. */
static ingot_error *find_failed_input(const ingot_node *nodes)
{
    for (const ingot_node *node = nodes; node; node = node->next) {
        const ingot_use *uses = node->uses;
        for (int u = 0; u < node->use_count; u++) {
            const ingot_buffer *buffer = uses[u].buffer;
            if (!buffer || !(buffer->failure || buffer->doubts) || uses[u].covers)
                continue;
            const ingot_error *failure =
                buffer->failure ? buffer->failure : ingot_checks_failure(buffer);
            bool second_half = u > 0 && uses[u].writes && uses[u - 1].covers;
            if (failure && (!second_half || uses[u - 1].buffer != buffer))
                return ingot_error_copy(failure);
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
        for (int u = 0; u < node->use_count; u++)
            if (node->uses[u].writes && !is_created(b, node->uses[u].buffer))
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

/* An op that runs at once is an atomic batch, which should hold little else. And appending a node
 * drops the pending work whose result it overwrites, which an op that may be withdrawn must not. */
static ingot_error *run_dependencies(const ingot_node *nodes)
{
    ingot_error *err = NULL;
    for (const ingot_node *node = nodes; node; node = node->next) {
        for (const ingot_use *use = node->uses; use < node->uses + node->use_count && !err; use++)
            if (use->buffer && use->buffer->pending_writes)
                err = ingot_batch_run(&(ingot_demand){
                    .buffer = use->buffer, .is_unread = true, .is_input = !use->covers});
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
    if (!err && is_update(b)) {
        bool fits = ingot_pressure_has_room_for(b->first);
        err = fits ? NULL : ingot_pressure_relieve();
        fits = fits || ingot_pressure_has_room_for(b->first);
        *when = fits && *when != RUN_NOW ? RUN_LATER : RUN_NOW;
    }
    return err || *when != RUN_NOW ? err : run_dependencies(b->first);
}

static ingot_check_set open_doubts(const ingot_node *nodes)
{
    ingot_check_set doubts = 0;
    for (const ingot_node *node = nodes; node; node = node->next)
        for (int u = 0; u < node->use_count; u++)
            doubts |= node->uses[u].buffer ? node->uses[u].buffer->doubts : 0;
    return doubts & ingot_checks_open();
}

/* Those that would spread to a tensor that the op was given, and so take its old value if they
 * fail. */
static ingot_check_set spreading_doubts(const ingot_builder *b)
{
    ingot_check_set doubts = ingot_checks_open() ? open_doubts(b->first) : 0;
    ingot_check_set spreading = 0;
    for (const ingot_node *node = b->first; node && doubts; node = node->next)
        for (const ingot_use *use = node->uses; use < node->uses + node->use_count; use++)
            if (use->writes && !is_created(b, use->buffer) &&
                (use->buffer->memory || use->buffer->pending_writes))
                spreading |= doubts & ~use->buffer->doubts;
    return spreading;
}

/* An op that runs at once may write where the host can see, so nothing in it may be in doubt. */
static ingot_check_set checks_due(const ingot_builder *b, urgency when)
{
    return when == RUN_NOW ? open_doubts(b->first) : spreading_doubts(b);
}

static ingot_error *prepare_checks(ingot_builder *b, urgency when)
{
    if (when == RUN_NOW && b->check_count)
        ingot_decline(b);
    ingot_error *err = ingot_checks_make_room(b);
    /* All of them, so that an optimizer's step waits once. */
    while (!err && checks_due(b, when)) {
        err = ingot_checks_settle_all();
        err = err ? err : ingot_checks_settle(checks_due(b, when));
    }
    return err;
}

/* For an op that can no longer be taken back. The host sees Ctrl-C when the op returns. */
static ingot_error *unless_harmless(ingot_error *err)
{
    if (!ingot_error_is_interrupt(err))
        return ingot_error_unless_memory(err);
    ingot_error_free(err);
    return NULL;
}

/* After an error, the op has no effect once its new results are dropped. */
static ingot_error *run_if_due(uint64_t serial, urgency when)
{
    if (when == RUN_IF_TIGHT)
        return ingot_pressure_after_op(serial);
    if (when == RUN_LATER)
        return unless_harmless(ingot_pressure_after_op(serial));
    ingot_error *err = ingot_batch_run(
        &(ingot_demand){.after = serial, .until = UINT64_MAX, .required = true, .is_atomic = true});
    if (ingot_error_is_memory(err))
        ingot_tape_withdraw(serial);
    if (!err && ingot_rt.settings.sync)
        err = unless_harmless(ingot_exec_synchronize());
    return err;
}

static void forget_index_bounds(const ingot_builder *b, const ingot_node *node)
{
    for (const ingot_use *use = node->uses; use < node->uses + node->use_count; use++)
        if (use->writes && use->buffer->index_bound && !is_created(b, use->buffer))
            use->buffer->index_bound = 0;
}

static void append_all(ingot_builder *b)
{
    ingot_check_set own = ingot_checks_add(b);
    while (b->first) {
        ingot_node *node = b->first;
        b->first = node->next;
        if (ingot_debugging(INGOT_DEBUG_TAPE))
            report(node);
        forget_index_bounds(b, node);
        ingot_tape_append(node);
        ingot_checks_follow(node, own);
    }
    ingot_rt.stats.ops_recorded++;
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

ingot_error *ingot_tape_record(ingot_builder *b, ingot_outcome *outcome)
{
    urgency when = RUN_LATER;
    if (needs_large_temporary(b, outcome))
        ingot_decline(b);
    if (ingot_builder_ok(b))
        b->error = prepare(b, &when);
    if (ingot_builder_ok(b))
        b->error = prepare_checks(b, when);
    if (ingot_builder_ok(b))
        b->error = find_failed_input(b->first);
    uint64_t serial = ingot_tape.serial;
    outcome->recorded = ingot_builder_ok(b);
    if (outcome->recorded) {
        append_all(b);
        for_new_results(outcome, hold);
    }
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

static void *map_now(ingot_builder *b, const ingot_tensor *tensor, ingot_access access)
{
    b->depends_on_values = true;
    if (!ingot_tensor_fits(tensor))
        ingot_decline(b);
    if (!ingot_builder_ok(b))
        return NULL;
    void *data = NULL;
    b->error = ingot_flush_buffer(tensor->buffer, access, &data);
    return b->error ? NULL : (char *)data + tensor->offset * ingot_dtype_size(tensor->dtype);
}

bool ingot_is_gpu_open(void)
{
    return ingot_exec_gpu() != NULL;
}

bool ingot_peek_may_wait(const ingot_tensor *tensor)
{
    return ingot_exec_gpu() && !ingot_rt.settings.sync && !ingot_is_light(tensor->buffer);
}

const void *ingot_peek(ingot_builder *b, const ingot_tensor *tensor)
{
    ingot_buffer *buffer = tensor->buffer;
    if (ingot_builder_ok(b) && buffer->pending_writes && ingot_exec_gpu() && ingot_is_light(buffer))
        b->error = ingot_batch_run(&(ingot_demand){buffer, .is_light = true});
    return map_now(b, tensor, INGOT_READ);
}

void *ingot_poke(ingot_builder *b, const ingot_tensor *tensor)
{
    if (ingot_builder_ok(b))
        b->error = ingot_pressure_before_host(tensor->buffer->bytes);
    return map_now(b, tensor, INGOT_OVERWRITE);
}
