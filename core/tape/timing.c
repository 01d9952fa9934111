#include "tape/timing.h"

#include "base/error.h"
#include "base/runtime.h"
#include "tape/batch.h"

/* Dropped results that an update depends on are all stored at once, so few may gather. */
enum { MAX_DROPPED = 32, MAX_DROPPED_BYTES = 16 << 20 };

enum { LOOKBACK = 16 }; /* uses of a buffer, in search of a loop's last round */

static struct {
    bool is_on;
    ingot_buffer *first, *last; /* each has one holder, which is this list */
    int count;
    size_t bytes;
} dropped;

void ingot_set_timing(bool is_on)
{
    ingot_lock();
    if (is_on)
        dropped.is_on = true;
    else
        ingot_timing_stop();
    ingot_unlock();
}

static bool is_unread(const ingot_buffer *buffer)
{
    return !buffer->was_read && buffer->last && buffer->last->writes;
}

static void add(ingot_buffer *buffer)
{
    buffer->next_dropped = NULL;
    *(dropped.last ? &dropped.last->next_dropped : &dropped.first) = buffer;
    dropped.last = buffer;
    dropped.count++;
    dropped.bytes += buffer->bytes;
}

static ingot_buffer *take_all(void)
{
    ingot_buffer *first = dropped.first;
    dropped.first = dropped.last = NULL;
    dropped.count = 0;
    dropped.bytes = 0;
    return first;
}

void ingot_timing_release(ingot_buffer *buffer)
{
    if (dropped.is_on && buffer->holders == 1 && is_unread(buffer))
        add(buffer);
    else
        ingot_buffer_drop(buffer);
}

static bool is_listed(const ingot_buffer *buffer)
{
    const ingot_buffer *listed = dropped.first;
    while (listed && listed != buffer)
        listed = listed->next_dropped;
    return listed != NULL;
}

/* Whether it holds the positions of values that the program has kept or used, as after pooling. */
static bool is_by_product(const ingot_buffer *buffer)
{
    const ingot_node *node = buffer->index_bound && buffer->last ? buffer->last->node : NULL;
    for (int u = 0; node && u < node->use_count; u++) {
        const ingot_buffer *other = node->uses[u].buffer;
        if (node->uses[u].writes && (other->holders || other->pending_uses > 1) &&
            !is_listed(other))
            return true;
    }
    return false;
}

void ingot_timing_drop_by_products(void)
{
    dropped.last = NULL;
    for (ingot_buffer **place = &dropped.first, *buffer; (buffer = *place);) {
        if (is_by_product(buffer)) {
            *place = buffer->next_dropped;
            dropped.count--;
            dropped.bytes -= buffer->bytes;
            ingot_buffer_drop(buffer);
        } else {
            dropped.last = buffer;
            place = &buffer->next_dropped;
        }
    }
}

/* Alone, because the rounds of a timing loop are all alike, and one kernel could serve them all. */
static ingot_error *compute(ingot_buffer *buffer)
{
    if (!buffer->pending_writes)
        return NULL;
    return ingot_error_unless_memory(
        ingot_batch_run(&(ingot_demand){.buffer = buffer, .is_unread = true}));
}

ingot_error *ingot_timing_run_dropped(void)
{
    ingot_error *err = NULL;
    ingot_timing_drop_by_products();
    for (ingot_buffer *buffer = take_all(), *next; buffer; buffer = next) {
        next = buffer->next_dropped;
        err = err ? err : compute(buffer);
        ingot_buffer_drop(buffer);
    }
    return err;
}

static bool has_use(const ingot_node *node, const ingot_buffer *buffer, bool writes)
{
    for (int u = 0; u < node->use_count; u++)
        if (node->uses[u].buffer == buffer && node->uses[u].writes == writes)
            return true;
    return false;
}

static bool is_fill(const ingot_node *node)
{
    for (int u = 0; u < node->use_count; u++)
        if (node->uses[u].buffer && !node->uses[u].writes)
            return false;
    return true;
}

/* Whether use `u` of `node` writes over a result that nobody has read. A fill that merely starts a
 * tensor off is no such result, unless it is the last round of a loop. */
static bool overwrites_unread(const ingot_node *node, int u)
{
    const ingot_use *use = &node->uses[u];
    if (!use->writes || !is_unread(use->buffer) || has_use(node, use->buffer, false))
        return false;
    const ingot_link *link = use->buffer->last;
    if (use->covers && !is_fill(link->node))
        return true;
    for (int seen = 0; link && seen < LOOKBACK && has_use(link->node, use->buffer, true); seen++) {
        if (link->writes && ingot_hash_equal(link->node->hash, node->hash) &&
            link->node->uses[u].layout.offset == use->layout.offset)
            return true;
        link = link->previous;
    }
    return false;
}

ingot_error *ingot_timing_before(const ingot_node *nodes)
{
    if (!dropped.is_on)
        return NULL;
    bool is_due = dropped.count >= MAX_DROPPED || dropped.bytes >= MAX_DROPPED_BYTES;
    ingot_error *err = is_due ? ingot_timing_run_dropped() : NULL;
    for (const ingot_node *node = nodes; node; node = node->next) {
        const ingot_use *uses = node->uses;
        for (int u = 0; u < node->use_count && !err; u++)
            if (overwrites_unread(node, u))
                err = compute(uses[u].buffer);
    }
    return err;
}

void ingot_timing_sweep(void)
{
    for (ingot_buffer *buffer = take_all(), *next; buffer; buffer = next) {
        next = buffer->next_dropped;
        if (buffer->pending_writes)
            add(buffer);
        else
            ingot_buffer_drop(buffer);
    }
}

void ingot_timing_stop(void)
{
    dropped.is_on = false;
    for (ingot_buffer *buffer = take_all(), *next; buffer; buffer = next) {
        next = buffer->next_dropped;
        ingot_buffer_drop(buffer);
    }
}
