#include "tape/select.h"

#include <stdlib.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/runtime.h"
#include "tape/checks.h"
#include "tape/tape.h"

/* Arrays that are kept from one batch to the next. */
static struct {
    ingot_node **nodes;
    ingot_slot *slots;
    size_t node_capacity, slot_capacity;
} scratch;

static uint64_t batch_number;

bool ingot_node_is_selected(const ingot_node *node)
{
    return node->selected == batch_number;
}

bool ingot_buffer_is_selected(const ingot_buffer *buffer)
{
    return buffer->batched == batch_number;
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

void ingot_select_free_scratch(void)
{
    ingot_free((void *)scratch.nodes);
    ingot_free(scratch.slots);
    memset(&scratch, 0, sizeof scratch);
}

static void select_node(ingot_batch *batch, ingot_node *node)
{
    if (node->selected != batch_number) {
        node->selected = batch_number;
        batch->nodes[batch->node_count++] = node;
    }
}

/* Selects the nearest write from `link` backwards, and with `readers` the reads on the way. */
static void select_back(ingot_batch *batch, ingot_link *link, bool readers)
{
    for (; link && !link->writes; link = link->previous) {
        if (readers)
            select_node(batch, link->node);
        else if (link->visited == batch_number)
            return;
        link->visited = batch_number;
    }
    if (link)
        select_node(batch, link->node);
}

static void select_dependencies(ingot_batch *batch, bool extend)
{
    for (int i = 0; i < batch->node_count; i++) {
        ingot_node *node = batch->nodes[i];
        for (int u = 0; u < node->use_count; u++) {
            ingot_buffer *buffer = node->uses[u].buffer;
            ingot_link *link = &node->links[u];
            if (!buffer || !buffer->pending_writes)
                continue;
            select_back(batch, link->previous, link->writes);
            if (extend && link->writes && !buffer->holders && buffer->extended != batch_number) {
                buffer->extended = batch_number;
                for (link = buffer->first; link; link = link->next)
                    select_node(batch, link->node);
            }
        }
    }
}

static bool updates_memory(const ingot_node *node)
{
    for (int u = 0; u < node->use_count; u++)
        if (node->uses[u].writes && node->uses[u].buffer->memory)
            return true;
    return false;
}

static bool makes_held_number(const ingot_node *node)
{
    for (const ingot_use *use = node->uses; use < node->uses + node->use_count; use++)
        if (use->writes && use->buffer->holders &&
            use->buffer->bytes == (size_t)ingot_dtype_size(use->dtype))
            return true;
    return false;
}

static void select_roots(ingot_batch *batch, const ingot_demand *demand)
{
    if (demand->buffer)
        select_back(batch, demand->buffer->last, demand->readers);
    for (ingot_node *node = ingot_tape.first;
         node && demand->is_stretch && node->serial <= demand->until; node = node->next)
        select_node(batch, node);
    for (ingot_node *node = demand->is_stretch ? NULL : ingot_tape.last;
         node && demand->until && node->serial > demand->after; node = node->previous)
        if (node->serial <= demand->until && (!demand->only_updates || updates_memory(node)))
            select_node(batch, node);
    for (ingot_check_set rest = demand->checks & ingot_checks_open(); rest; rest &= rest - 1) {
        ingot_link *write = ingot_checks_result(rest)->last;
        if (write && (!demand->until || write->node->serial <= demand->until))
            select_back(batch, write, false);
    }
    for (ingot_node *node = ingot_tape.first; demand->numbers && node; node = node->next)
        if (makes_held_number(node))
            select_node(batch, node);
    for (ingot_node *node = ingot_tape.first; demand->leftovers && node && node->is_step;
         node = node->next)
        select_node(batch, node);
}

static int by_serial(const void *a, const void *b)
{
    uint64_t first = (*(ingot_node *const *)a)->serial;
    uint64_t second = (*(ingot_node *const *)b)->serial;
    return (first > second) - (first < second);
}

static void sort_nodes(ingot_batch *batch, const ingot_demand *demand)
{
    if (!demand->is_stretch && batch->node_count < ingot_rt.stats.pending_nodes / 8) {
        qsort((void *)batch->nodes, (size_t)batch->node_count, sizeof *batch->nodes, by_serial);
        return;
    }
    int count = 0;
    for (ingot_node *node = ingot_tape.first; count < batch->node_count; node = node->next)
        if (node->selected == batch_number)
            batch->nodes[count++] = node;
}

static void assign_slot(ingot_batch *batch, ingot_use *use, ingot_hash *key)
{
    ingot_buffer *buffer = use->buffer;
    int64_t offset = use->layout.offset * ingot_dtype_size(use->dtype);
    if (buffer->batched != batch_number) {
        buffer->batched = batch_number;
        buffer->slot = batch->slot_count++;
        buffer->unbatched_uses = buffer->pending_uses;
        batch->slots[buffer->slot] = (ingot_slot){
            .buffer = buffer, .bytes = buffer->bytes, .base = offset, .has_memory = buffer->memory};
    }
    buffer->unbatched_uses--;
    use->slot = buffer->slot;
    offset -= batch->slots[use->slot].base;
    ingot_hash_word(key, (uint64_t)use->slot << 1 | (offset != 0));
    if (offset)
        ingot_hash_word(key, (uint64_t)offset);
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

    ingot_hash key = {0};
    for (int i = 0; i < batch->node_count; i++) {
        ingot_node *node = batch->nodes[i];
        key.high ^= node->hash.high;
        ingot_hash_word(&key, node->hash.low);
        for (int u = 0; u < node->use_count; u++)
            if (node->uses[u].buffer)
                assign_slot(batch, &node->uses[u], &key);
    }
    /* A node that stayed pending would still read the buffer that the host is about to write. */
    bool required = demand->required || demand->readers;
    for (int s = 0; s < batch->slot_count; s++) {
        ingot_slot *slot = &batch->slots[s];
        const ingot_buffer *buffer = slot->buffer;
        if (buffer->holders || buffer->unbatched_uses)
            slot->liveness = required || (buffer == demand->buffer && !demand->is_input)
                                 ? INGOT_REQUIRED
                                 : INGOT_LIVE;
        ingot_hash_word(&key, slot->bytes << 3 | slot->liveness << 1 | !buffer->memory);
    }
    batch->key = key;
    return NULL;
}

ingot_error *ingot_select(const ingot_demand *demand, bool extend, ingot_batch *out)
{
    *out = (ingot_batch){0};
    if (!ingot_tape.first)
        return NULL;
    scratch.nodes = (ingot_node **)with_room((void *)scratch.nodes, &scratch.node_capacity,
                                             (size_t)ingot_rt.stats.pending_nodes, sizeof(void *));
    if (!scratch.nodes)
        return ingot_error_no_memory();
    batch_number++;
    out->nodes = scratch.nodes;
    select_roots(out, demand);
    if (!out->node_count)
        return NULL;
    select_dependencies(out, extend);
    sort_nodes(out, demand);
    return describe(out, demand);
}
