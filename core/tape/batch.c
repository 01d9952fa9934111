#include "tape/batch.h"

#include <stdlib.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/runtime.h"
#include "observe/observe.h"
#include "plan/plan.h"

/* Arrays that are kept from one flush to the next. */
static struct {
    ingot_work **nodes;
    ingot_slot *slots;
    size_t node_capacity, slot_capacity;
} scratch;

static uint64_t flush_number;

static ingot_node *node_at(const ingot_batch *batch, int i)
{
    return (ingot_node *)batch->nodes[i];
}

static void *with_room(void *array, size_t *capacity, size_t count, size_t size)
{
    if (count <= *capacity)
        return array;
    ingot_free(array);
    array = ingot_alloc(2 * count * size);
    *capacity = array ? 2 * count : 0;
    return array;
}

void ingot_batch_free_scratch(void)
{
    ingot_free((void *)scratch.nodes);
    ingot_free(scratch.slots);
    memset(&scratch, 0, sizeof scratch);
}

static void select_node(ingot_batch *batch, ingot_node *node)
{
    if (node->selected != flush_number) {
        node->selected = flush_number;
        batch->nodes[batch->node_count++] = &node->work;
    }
}

/* Selects the nearest write from `link` backwards, and with `readers` the reads on the way. */
static void select_back(ingot_batch *batch, ingot_link *link, bool readers)
{
    for (; link && !link->writes; link = link->previous) {
        if (readers)
            select_node(batch, link->node);
        else if (link->visited == flush_number)
            return;
        link->visited = flush_number;
    }
    if (link)
        select_node(batch, link->node);
}

/* With `extend`, a value that only the tape holds brings in all its consumers, since it would
 * otherwise be stored just for them. */
static void select_dependencies(ingot_batch *batch, bool extend)
{
    for (int i = 0; i < batch->node_count; i++) {
        ingot_node *node = node_at(batch, i);
        for (int u = 0; u < node->work.use_count; u++) {
            ingot_buffer *buffer = node->work.uses[u].buffer;
            ingot_link *link = &node->links[u];
            if (!buffer || !buffer->pending_writes)
                continue;
            select_back(batch, link->previous, link->writes);
            if (extend && link->writes && !buffer->holders && buffer->extended != flush_number) {
                buffer->extended = flush_number;
                for (link = buffer->first; link; link = link->next)
                    select_node(batch, link->node);
            }
        }
    }
}

static bool updates_memory(const ingot_work *work)
{
    for (int u = 0; u < work->use_count; u++)
        if (work->uses[u].writes && work->uses[u].buffer->memory)
            return true;
    return false;
}

static void select_roots(ingot_batch *batch, const ingot_demand *demand)
{
    if (demand->buffer)
        select_back(batch, demand->buffer->last, demand->readers);
    for (ingot_node *node = demand->first; node != demand->end; node = node->next)
        if (!demand->only_updates || updates_memory(&node->work))
            select_node(batch, node);
}

static int by_serial(const void *a, const void *b)
{
    uint64_t first = (*(ingot_node *const *)a)->serial;
    uint64_t second = (*(ingot_node *const *)b)->serial;
    return (first > second) - (first < second);
}

static void sort_nodes(ingot_batch *batch)
{
    if (batch->node_count < ingot_rt.stats.pending_nodes / 8) {
        qsort((void *)batch->nodes, (size_t)batch->node_count, sizeof *batch->nodes, by_serial);
        return;
    }
    int count = 0;
    for (ingot_node *node = ingot_tape.first; count < batch->node_count; node = node->next)
        if (node->selected == flush_number)
            batch->nodes[count++] = &node->work;
}

static void assign_slot(ingot_batch *batch, ingot_use *use)
{
    ingot_buffer *buffer = use->buffer;
    int64_t offset = use->layout.offset * ingot_dtype_size(use->dtype);
    if (buffer->batched != flush_number) {
        buffer->batched = flush_number;
        buffer->slot = batch->slot_count++;
        buffer->unbatched_uses = buffer->pending_uses;
        batch->slots[buffer->slot] = (ingot_slot){
            .buffer = buffer, .memory = &buffer->memory, .bytes = buffer->bytes, .base = offset};
    }
    buffer->unbatched_uses--;
    use->slot = buffer->slot;
    ingot_hash_word(&batch->key, (uint64_t)use->slot);
    ingot_hash_word(&batch->key, (uint64_t)(offset - batch->slots[use->slot].base));
}

static ingot_error *describe(ingot_batch *batch, const ingot_demand *demand)
{
    size_t uses = 0;
    for (int i = 0; i < batch->node_count; i++)
        uses += (size_t)batch->nodes[i]->use_count;
    scratch.slots = with_room(scratch.slots, &scratch.slot_capacity, uses, sizeof *scratch.slots);
    batch->slots = scratch.slots;
    if (!batch->slots)
        return ingot_error_no_memory();

    for (int i = 0; i < batch->node_count; i++) {
        ingot_node *node = node_at(batch, i);
        ingot_hash_word(&batch->key, node->hash.low);
        ingot_hash_word(&batch->key, node->hash.high);
        for (int u = 0; u < node->work.use_count; u++)
            if (node->work.uses[u].buffer)
                assign_slot(batch, &node->work.uses[u]);
    }
    /* A node that stayed pending would still read the buffer that the host is about to write. */
    bool required = demand->required || demand->readers;
    for (int s = 0; s < batch->slot_count; s++) {
        ingot_slot *slot = &batch->slots[s];
        const ingot_buffer *buffer = slot->buffer;
        if (buffer->holders || buffer->unbatched_uses)
            slot->liveness = required || buffer == demand->buffer ? INGOT_REQUIRED : INGOT_LIVE;
        ingot_hash_word(&batch->key, slot->bytes << 3 | slot->liveness << 1 | !buffer->memory);
    }
    return NULL;
}

static void fail_unwritten(const ingot_batch *batch, const ingot_plan *plan, int first_step,
                           const ingot_error *cause)
{
    for (int s = 0; s < batch->slot_count; s++) {
        ingot_buffer *buffer = batch->slots[s].buffer;
        if (plan->slots[s].last_write >= first_step && !buffer->failure)
            buffer->failure = ingot_error_wrap(ingot_error_copy(cause), "this tensor has no value");
    }
}

static ingot_error *run_selection(const ingot_demand *demand, bool extend, bool *still_pending)
{
    *still_pending = true;
    scratch.nodes = (ingot_work **)with_room((void *)scratch.nodes, &scratch.node_capacity,
                                             (size_t)ingot_rt.stats.pending_nodes, sizeof(void *));
    if (!scratch.nodes)
        return ingot_error_no_memory();
    flush_number++;
    double start = ingot_observe_clock();
    ingot_batch batch = {.nodes = scratch.nodes,
                         .mapped = demand->is_unread ? NULL : demand->buffer};
    select_roots(&batch, demand);
    if (!batch.node_count)
        return NULL;
    select_dependencies(&batch, extend);
    sort_nodes(&batch);

    const ingot_plan *plan = NULL;
    ingot_error *err = describe(&batch, demand);
    err = err ? err : ingot_plan_get(&batch, &plan);
    if (!err && ingot_plan_opens_gpu(plan, &batch))
        err = ingot_plan_get(&batch, &plan);
    if (err)
        return err;
    int failed_step = INGOT_NO_STEP;
    err = ingot_plan_run(plan, &batch, &failed_step);
    if (err && failed_step == INGOT_NO_STEP)
        return err;

    *still_pending = false;
    ingot_rt.stats.flushes++;
    if (err)
        fail_unwritten(&batch, plan, failed_step, err);
    for (int i = 0; i < batch.node_count; i++)
        if (!plan->stays_pending[i])
            ingot_tape_retire(node_at(&batch, i));
    if (err)
        ingot_tape_spread_failures();
    if (start)
        ingot_observe_flush(batch.node_count, demand->buffer || demand->required, start);
    return err;
}

ingot_error *ingot_batch_run(const ingot_demand *demand)
{
    if (!ingot_tape.first)
        return NULL;
    bool still_pending = false;
    ingot_error *err = run_selection(demand, true, &still_pending);
    if (err && still_pending) {
        /* What could not be had may be something that this demand does not need. */
        ingot_error_free(err);
        err = run_selection(demand, false, &still_pending);
    }
    return err;
}
