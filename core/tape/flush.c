#include "tape/flush.h"

#include "base/error.h"
#include "base/numeric.h"
#include "base/runtime.h"
#include "exec/exec.h"
#include "tape/batch.h"
#include "tape/checks.h"
#include "tape/period.h"
#include "tape/timing.h"

enum {
    MAX_NODES = 8192,
    MAX_RETAINED_BYTES = 128 << 20,
    SHORTEST_LOOP = 5, /* nodes; the rounds of a shorter loop are left to fuse with each other */
    LOOKBACK = 32,
    STRETCH_NODES = 512,
};

static bool needs_no_run(const ingot_buffer *buffer, ingot_access access)
{
    if (access == INGOT_READ)
        return !buffer->pending_writes;
    return !buffer->pending_uses ||
           (access == INGOT_OVERWRITE && ingot_tape_can_forget_value(buffer));
}

static ingot_error *run_pending(ingot_buffer *buffer, ingot_access access)
{
    if (needs_no_run(buffer, access))
        return NULL;
    return ingot_batch_run(&(ingot_demand){
        .buffer = buffer, .readers = access != INGOT_READ, .checks = buffer->doubts});
}

static ingot_error *compute(ingot_buffer *buffer, ingot_access access)
{
    ingot_error *err = run_pending(buffer, access);
    if (!err && buffer->memory && buffer->memory->device) {
        err = ingot_exec_wait(buffer->memory, access);
        err = err ? err : run_pending(buffer, access); /* what other threads recorded meanwhile */
    }
    return err;
}

/* Each wait lets other threads write it again. */
static ingot_error *compute_and_check(ingot_buffer *buffer, ingot_access access)
{
    ingot_error *err = compute(buffer, access);
    if (access == INGOT_OVERWRITE)
        return err;
    while (!err && buffer->doubts & ingot_checks_open()) {
        err = ingot_checks_settle(buffer->doubts);
        err = err ? err : compute(buffer, access);
    }
    const ingot_error *failure = buffer->failure ? buffer->failure : ingot_checks_failure(buffer);
    return err || !failure ? err : ingot_error_copy(failure);
}

ingot_error *ingot_flush_buffer(ingot_buffer *buffer, ingot_access access, void **data)
{
    *data = NULL;
    ingot_error *err = compute_and_check(buffer, access);
    if (!err && !buffer->memory)
        err = ingot_memory_acquire_for_host(buffer->bytes, &buffer->memory);
    err = err ? err : ingot_memory_for_host(buffer->memory, access);
    if (err)
        return err;
    /* Last, since after an error the old value must still be there. */
    if (access == INGOT_OVERWRITE) {
        ingot_tape_forget_value(buffer);
        ingot_checks_forget(buffer);
    }
    if (access != INGOT_READ)
        buffer->index_bound = 0;
    ingot_buffer_count_eager(buffer);
    ingot_error_free(buffer->failure);
    buffer->failure = NULL;
    buffer->was_read = true;
    *data = buffer->memory->host;
    return NULL;
}

ingot_error *ingot_flush_tape(bool required)
{
    ingot_error *err = ingot_timing_run_dropped();
    return err ? err : ingot_batch_run(&(ingot_demand){INGOT_WHOLE_TAPE, .required = required});
}

static bool is_past(int64_t nodes, size_t bytes)
{
    return ingot_rt.stats.pending_nodes >= nodes || ingot_tape.retained_bytes >= bytes;
}

/* A program that updates stored state a second time in the same way has begun another round of a
 * loop. Running the last round now makes every round the same batch, with the same plan and
 * kernels, where a cut at a fixed length would fall in a new place each time. */
static const ingot_node *update_repeated_by(const ingot_node *node)
{
    for (int u = 0; u < node->use_count; u++) {
        const ingot_use *use = &node->uses[u];
        if (!use->writes || !use->buffer->memory || !use->buffer->pending_writes)
            continue;
        const ingot_link *link = use->buffer->last;
        for (int seen = 0; link && seen < LOOKBACK; link = link->previous, seen++)
            if (link->writes && ingot_hash_equal(link->node->hash, node->hash))
                return ingot_tape.serial + 1 - link->node->serial >= SHORTEST_LOOP ? link->node
                                                                                   : NULL;
    }
    return NULL;
}

/* The first node that belongs with `next`, or NULL. The elementwise work just before it stays
 * together, so that no optimizer step is cut in two, unless the whole round is of that kind. */
static ingot_node *start_of_round(const ingot_node *next, const ingot_node *earlier)
{
    ingot_node *start = NULL;
    ingot_node *node = ingot_tape.last;
    for (; node != earlier && node->kind == INGOT_KIND_LOOP && !node->reduced;
         node = node->previous)
        start = node;
    if (node != earlier)
        return start;
    /* A foreach op may already have done its first tensors. */
    start = NULL;
    for (node = ingot_tape.last; node && node->name == next->name; node = node->previous)
        start = node;
    return start;
}

static ingot_error *run_last_round(const ingot_node *next, const ingot_node *earlier)
{
    /* What older rounds left pending, such as a running metric, is not searched again. */
    static uint64_t searched;
    const ingot_node *end = start_of_round(next, earlier);
    ingot_demand round = {.after = searched < earlier->serial ? searched : earlier->serial - 1,
                          .until = end ? end->serial - 1 : ingot_tape.serial,
                          .only_updates = true,
                          .checks = INGOT_ALL_CHECKS};
    searched = round.until;
    return ingot_batch_run(&round);
}

/* A loop that updates nothing in place shows its rounds only by repeating itself. Stretches of
 * whole rounds are the same batch, and share one small plan. What is left over starts the next one.
 */
static ingot_error *run_stretches(void)
{
    const ingot_period period = ingot_period_find(MAX_NODES / 8, MAX_NODES * 3 / 4);
    if (!period.length)
        return NULL;
    const int64_t stretch = ingot_round_up(STRETCH_NODES, period.length);
    uint64_t ends[MAX_NODES / STRETCH_NODES];
    int count = 0;
    int64_t seen = 0;
    for (const ingot_node *node = period.first; node && count < MAX_NODES / STRETCH_NODES;
         node = node->next)
        if (++seen % stretch == 0)
            ends[count++] = node->serial;
    ingot_error *err = ingot_timing_run_dropped();
    for (int s = 0; s < count && !err; s++)
        err = ingot_batch_run(&(ingot_demand){.until = ends[s], .is_stretch = true});
    return err;
}

ingot_error *ingot_flush_before(const ingot_node *nodes)
{
    ingot_error *err = ingot_timing_before(nodes);
    if (!err && ingot_rt.stats.pending_nodes >= MAX_NODES)
        err = run_stretches();
    if (err)
        return err;
    if (is_past(MAX_NODES, MAX_RETAINED_BYTES)) {
        err = ingot_flush_tape(false);
        bool is_enough = !is_past(MAX_NODES / 2, MAX_RETAINED_BYTES / 2);
        return err || is_enough ? err : ingot_flush_tape(true);
    }
    for (const ingot_node *node = nodes; node; node = node->next) {
        const ingot_node *earlier = update_repeated_by(node);
        if (earlier)
            return run_last_round(node, earlier);
    }
    return NULL;
}

bool ingot_flush_is_urgent(const ingot_node *nodes)
{
    for (const ingot_node *node = nodes; node; node = node->next)
        for (int u = 0; u < node->use_count; u++)
            if (node->uses[u].buffer && node->uses[u].buffer->exposed)
                return true;
    return ingot_rt.settings.sync;
}
