#include "tape/tape.h"

#include "base/error.h"
#include "base/runtime.h"

/* Past this many partial writes in a row, a value is taken to be needed. */
enum { LOOKAHEAD = 16 };

ingot_tape_state ingot_tape;

ingot_error *ingot_buffer_new(size_t bytes, ingot_buffer **out)
{
    *out = NULL;
    ingot_error *err = ingot_memory_check(bytes);
    if (err)
        return err;
    ingot_buffer *buffer = ingot_alloc(sizeof *buffer);
    if (!buffer)
        return ingot_error_no_memory();
    *buffer = (ingot_buffer){.bytes = bytes, .holders = 1};
    ingot_rt.stats.live_buffers++;
    *out = buffer;
    return NULL;
}

void ingot_buffer_settle(ingot_buffer *buffer)
{
    if (buffer->holders)
        return;
    ingot_tape.retained_bytes -= buffer->retained;
    if (buffer->pending_uses) {
        buffer->retained = buffer->memory ? buffer->bytes : 0;
        ingot_tape.retained_bytes += buffer->retained;
        return;
    }
    ingot_memory_release(buffer->memory);
    ingot_error_free(buffer->failure);
    ingot_free(buffer);
    ingot_rt.stats.live_buffers--;
}

void ingot_node_free(ingot_node *node)
{
    if (node->work.host_op) {
        ingot_arena arena = node->work.host_op->arena;
        ingot_arena_free(&arena);
    }
    ingot_free(node);
}

static bool is_observable(const ingot_link *write, const ingot_buffer *buffer)
{
    const ingot_link *link = write->next;
    for (int seen = 0; link; link = link->next, seen++) {
        if (link->covers)
            return false;
        if (!link->writes || seen == LOOKAHEAD)
            return true;
    }
    return buffer->holders > 0;
}

static void doom(ingot_node *node, ingot_node **dead)
{
    node->dying = true;
    node->next_dead = *dead;
    *dead = node;
}

/* Adds the node of `link` to `dead`, if that is a write and nobody can see any of its results. */
static void suspect(const ingot_link *link, ingot_node **dead)
{
    if (!link || !link->writes || link->node->dying)
        return;
    ingot_node *node = link->node;
    for (int u = 0; u < node->work.use_count; u++)
        if (node->links[u].writes && is_observable(&node->links[u], node->work.uses[u].buffer))
            return;
    doom(node, dead);
}

static void unchain(ingot_link *link, ingot_buffer *buffer)
{
    *(link->previous ? &link->previous->next : &buffer->first) = link->next;
    *(link->next ? &link->next->previous : &buffer->last) = link->previous;
    buffer->pending_writes -= link->writes;
}

/* With `dead`, the nodes that only this one kept alive are added to that list. */
static void remove_node(ingot_node *node, ingot_node **dead)
{
    const ingot_work *work = &node->work;
    for (int u = 0; u < work->use_count; u++) {
        ingot_buffer *buffer = work->uses[u].buffer;
        if (!buffer)
            continue;
        unchain(&node->links[u], buffer);
        if (dead)
            suspect(node->links[u].previous, dead);
        buffer->pending_uses--;
        ingot_buffer_settle(buffer);
    }
    *(node->previous ? &node->previous->next : &ingot_tape.first) = node->next;
    *(node->next ? &node->next->previous : &ingot_tape.last) = node->previous;
    ingot_rt.stats.pending_nodes--;
    ingot_node_free(node);
}

static void bury(ingot_node *dead)
{
    while (dead) {
        ingot_node *node = dead;
        dead = node->next_dead;
        remove_node(node, &dead);
    }
}

void ingot_tape_retire(ingot_node *node)
{
    remove_node(node, NULL);
}

void ingot_buffer_drop(ingot_buffer *buffer)
{
    ingot_node *dead = NULL;
    if (--buffer->holders == 0)
        suspect(buffer->last, &dead);
    ingot_buffer_settle(buffer);
    bury(dead);
}

void ingot_tape_forget_value(ingot_buffer *buffer)
{
    static ingot_link overwrite;
    if (!buffer->last)
        return;
    overwrite = (ingot_link){.previous = buffer->last, .writes = true, .covers = true};
    buffer->last->next = &overwrite;
    buffer->last = &overwrite;
    buffer->pending_writes++;
    ingot_node *dead = NULL;
    suspect(overwrite.previous, &dead);
    bury(dead);
    unchain(&overwrite, buffer);
}

static void set_failure(ingot_buffer *buffer, const ingot_error *cause)
{
    ingot_error *failure = cause ? ingot_error_copy(cause) : NULL;
    ingot_error_free(buffer->failure);
    buffer->failure = failure;
}

static void chain(ingot_node *node, int u)
{
    const ingot_use *use = &node->work.uses[u];
    ingot_buffer *buffer = use->buffer;
    ingot_link *link = &node->links[u];
    *link = (ingot_link){.node = node, .writes = use->writes, .covers = use->covers};
    if (!buffer)
        return;
    link->previous = buffer->last;
    *(buffer->last ? &buffer->last->next : &buffer->first) = link;
    buffer->last = link;
    buffer->pending_uses++;
    buffer->pending_writes += use->writes;
    buffer->was_read = !use->writes;
    link->heals = use->covers && buffer->failure;
    if (link->heals)
        set_failure(buffer, NULL);
}

void ingot_tape_append(ingot_node *node)
{
    node->serial = ++ingot_tape.serial;
    node->previous = ingot_tape.last;
    node->next = NULL;
    *(ingot_tape.last ? &ingot_tape.last->next : &ingot_tape.first) = node;
    ingot_tape.last = node;
    ingot_rt.stats.pending_nodes++;

    const ingot_work *work = &node->work;
    for (int u = 0; u < work->use_count; u++)
        if (!work->uses[u].writes)
            chain(node, u);
    for (int u = 0; u < work->use_count; u++)
        if (work->uses[u].writes)
            chain(node, u);

    ingot_node *dead = NULL;
    for (int u = 0; u < work->use_count; u++)
        if (work->uses[u].covers)
            suspect(node->links[u].previous, &dead);
    bury(dead);
}

ingot_node *ingot_tape_first_after(uint64_t serial)
{
    ingot_node *first = NULL;
    for (ingot_node *node = ingot_tape.last; node && node->serial > serial; node = node->previous)
        first = node;
    return first;
}

void ingot_tape_withdraw(uint64_t serial)
{
    while (ingot_tape.last && ingot_tape.last->serial > serial) {
        ingot_node *node = ingot_tape.last;
        for (int u = 0; u < node->work.use_count; u++)
            if (node->links[u].heals && !node->work.uses[u].buffer->failure)
                node->work.uses[u].buffer->failure = ingot_error_new(
                    INGOT_ERROR_VALUE, "this tensor has no value: %s was refused", node->work.name);
        remove_node(node, NULL);
    }
}

void ingot_tape_spread_failures(void)
{
    for (ingot_node *node = ingot_tape.first, *next; node; node = next) {
        next = node->next;
        const ingot_work *work = &node->work;
        const ingot_error *cause = NULL;
        for (int u = 0; u < work->use_count && !cause; u++)
            if (work->uses[u].buffer && !work->uses[u].covers)
                cause = work->uses[u].buffer->failure;
        for (int u = 0; u < work->use_count; u++) {
            const ingot_use *use = &work->uses[u];
            if (use->buffer && use->writes && (cause || use->covers) &&
                use->buffer->failure != cause)
                set_failure(use->buffer, cause);
        }
        if (cause)
            remove_node(node, NULL);
    }
}

void ingot_tape_clear(void)
{
    while (ingot_tape.first) {
        const ingot_work *work = &ingot_tape.first->work;
        for (int u = 0; u < work->use_count; u++) {
            ingot_buffer *buffer = work->uses[u].buffer;
            if (work->uses[u].writes && buffer->holders && !buffer->failure)
                buffer->failure = ingot_error_new(INGOT_ERROR_VALUE,
                                                  "ingot was shut down before %s ran", work->name);
        }
        remove_node(ingot_tape.first, NULL);
    }
}
