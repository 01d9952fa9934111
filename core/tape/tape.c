#include "tape/tape.h"

#include "base/error.h"
#include "base/runtime.h"
#include "observe/profile.h"
#include "tape/checks.h"

/* Past this many partial writes in a row, a value is taken to be needed. */
enum { LOOKAHEAD = 16 };

/* Recorded nodes count up from here, and steps that are put before them count down. */
#define FIRST_SERIAL (UINT64_C(1) << 62)

ingot_tape_state ingot_tape = {.serial = FIRST_SERIAL};
static uint64_t lowest_serial = FIRST_SERIAL;

void ingot_buffer_count_eager(ingot_buffer *buffer)
{
    if (buffer->is_eager || !buffer->holders)
        return;
    buffer->is_eager = true;
    ingot_tape.eager_bytes += (int64_t)buffer->bytes;
}

/* Call after a buffer loses holders or uses. Frees it once it has neither. */
static void settle(ingot_buffer *buffer)
{
    if (buffer->holders)
        return;
    if (buffer->doubts)
        ingot_checks_forget(buffer);
    ingot_tape.eager_bytes -= buffer->is_eager ? (int64_t)buffer->bytes : 0;
    buffer->is_eager = false;
    ingot_tape.retained_bytes -= buffer->retained;
    buffer->retained = buffer->memory && buffer->pending_uses ? buffer->bytes : 0;
    ingot_tape.retained_bytes += buffer->retained;
    if (!buffer->pending_uses)
        ingot_buffer_free(buffer);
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

/* Adds the node of `link` to `dead`, if that is a write and nobody can see any of its results. */
static void collect_if_dead(const ingot_link *link, ingot_node **dead)
{
    if (!link || !link->writes || link->node->is_dead)
        return;
    ingot_node *node = link->node;
    for (int u = 0; u < node->use_count; u++)
        if (node->links[u].writes && is_observable(&node->links[u], node->uses[u].buffer))
            return;
    node->is_dead = true;
    node->next_dead = *dead;
    *dead = node;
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
    for (int u = 0; u < node->use_count; u++) {
        ingot_buffer *buffer = node->uses[u].buffer;
        if (!buffer)
            continue;
        unchain(&node->links[u], buffer);
        if (dead)
            collect_if_dead(node->links[u].previous, dead);
        buffer->pending_uses--;
        settle(buffer);
    }
    *(node->previous ? &node->previous->next : &ingot_tape.first) = node->next;
    *(node->next ? &node->next->previous : &ingot_tape.last) = node->previous;
    ingot_rt.stats.pending_nodes--;
    ingot_node_free(node);
}

static void remove_dead(ingot_node *dead)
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
        collect_if_dead(buffer->last, &dead);
    settle(buffer);
    remove_dead(dead);
}

bool ingot_tape_can_forget_value(const ingot_buffer *buffer)
{
    if (buffer->pending_uses != buffer->pending_writes)
        return false;
    for (const ingot_link *link = buffer->first; link; link = link->next)
        for (int u = 0; u < link->node->use_count; u++)
            if (link->node->uses[u].writes && link->node->uses[u].buffer != buffer)
                return false;
    return true;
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
    collect_if_dead(overwrite.previous, &dead);
    remove_dead(dead);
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
    const ingot_use *use = &node->uses[u];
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
    ingot_buffer_count_eager(buffer);
    link->clears_failure =
        use->covers && (buffer->failure || (buffer->doubts && ingot_checks_failure(buffer)));
    if (link->clears_failure)
        set_failure(buffer, NULL);
}

void ingot_tape_append(ingot_node *node)
{
    node->serial = ++ingot_tape.serial;
    if (ingot_debugging(INGOT_PROFILED))
        node->profiled_call = ingot_profile_latest_call();
    node->previous = ingot_tape.last;
    node->next = NULL;
    *(ingot_tape.last ? &ingot_tape.last->next : &ingot_tape.first) = node;
    ingot_tape.last = node;
    ingot_rt.stats.pending_nodes++;

    for (int u = 0; u < node->use_count; u++)
        if (!node->uses[u].writes)
            chain(node, u);
    for (int u = 0; u < node->use_count; u++)
        if (node->uses[u].writes)
            chain(node, u);
    node->eager_bytes = ingot_tape.eager_bytes;

    ingot_node *dead = NULL;
    for (int u = 0; u < node->use_count; u++)
        if (node->uses[u].covers)
            collect_if_dead(node->links[u].previous, &dead);
    remove_dead(dead);
}

static void chain_in_front(ingot_node *node, int u)
{
    const ingot_use *use = &node->uses[u];
    ingot_buffer *buffer = use->buffer;
    ingot_link *link = &node->links[u];
    *link = (ingot_link){.node = node, .writes = use->writes, .covers = use->covers};
    if (!buffer)
        return;
    link->next = buffer->first;
    *(buffer->first ? &buffer->first->previous : &buffer->last) = link;
    buffer->first = link;
    buffer->pending_uses++;
    buffer->pending_writes += use->writes;
}

void ingot_tape_prepend(ingot_node *steps)
{
    ingot_node *last = NULL;
    for (; steps; steps = steps->next) {
        steps->previous = last;
        last = steps;
    }
    for (ingot_node *node = last; node; node = node->previous) {
        node->serial = lowest_serial--;
        node->next = ingot_tape.first;
        *(node->next ? &node->next->previous : &ingot_tape.last) = node;
        ingot_tape.first = node;
        ingot_rt.stats.pending_nodes++;
        for (int writes = 1; writes >= 0; writes--)
            for (int u = node->use_count - 1; u >= 0; u--)
                if (node->uses[u].writes == writes)
                    chain_in_front(node, u);
    }
}

void ingot_tape_withdraw(uint64_t serial)
{
    while (ingot_tape.last && ingot_tape.last->serial > serial) {
        ingot_node *node = ingot_tape.last;
        for (int u = 0; u < node->use_count; u++)
            if (node->links[u].clears_failure && !node->uses[u].buffer->failure)
                node->uses[u].buffer->failure = ingot_error_new(
                    INGOT_ERROR_VALUE, "this tensor has no value: %s was refused", node->name);
        remove_node(node, NULL);
    }
}

void ingot_tape_spread_failures(void)
{
    for (ingot_node *node = ingot_tape.first, *next; node; node = next) {
        next = node->next;
        const ingot_error *cause = NULL;
        for (int u = 0; u < node->use_count && !cause; u++)
            if (node->uses[u].buffer && !node->uses[u].covers)
                cause = node->uses[u].buffer->failure;
        for (int u = 0; u < node->use_count; u++) {
            const ingot_use *use = &node->uses[u];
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
        const ingot_node *node = ingot_tape.first;
        for (int u = 0; u < node->use_count; u++) {
            ingot_buffer *buffer = node->uses[u].buffer;
            if (node->uses[u].writes && buffer->holders && !buffer->failure)
                buffer->failure = ingot_error_new(INGOT_ERROR_VALUE,
                                                  "ingot was shut down before %s ran", node->name);
        }
        remove_node(ingot_tape.first, NULL);
    }
}
