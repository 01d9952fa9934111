/* tape.h: the nodes that are recorded and not yet run. Used under the lock.
 *
 * Each buffer chains its pending uses in recording order, a node's reads before its writes. Every
 * hazard follows from these chains: a use waits for the write before it, and a write also waits for
 * the reads before it. They concern whole buffers, so no aliasing of views can get past them. */
#ifndef INGOT_TAPE_H
#define INGOT_TAPE_H

#include "nodes/node.h"

typedef struct {
    ingot_node *first, *last;
    uint64_t serial;       /* of the latest node; serials rise along the tape */
    size_t retained_bytes; /* memory that only the tape keeps alive */
    int64_t eager_bytes;   /* what eager execution would hold: the held buffers that have a value */
} ingot_tape_state;

extern ingot_tape_state ingot_tape;

/* Call when a held buffer gets a value from the host. */
void ingot_buffer_count_eager(ingot_buffer *buffer);

/* Takes one holder away, and drops the work that nobody can observe any more. */
void ingot_buffer_drop(ingot_buffer *buffer);

/* Takes the node. Earlier work that it makes pointless is dropped. */
void ingot_tape_append(ingot_node *node);

/* Takes the steps that a stopped plan has left, chained by `next`. They come before all else. */
void ingot_tape_prepend(ingot_node *steps);

/* Frees a node that has run. */
void ingot_tape_retire(ingot_node *node);

/* Takes back the nodes after `serial`, none of which has run or has made earlier work pointless. */
void ingot_tape_withdraw(uint64_t serial);

/* Whether all the buffer's pending uses are writes, by nodes that write nothing else. */
bool ingot_tape_can_forget_value(const ingot_buffer *buffer);

/* Drops those writes, because the host is about to overwrite it. */
void ingot_tape_forget_value(ingot_buffer *buffer);

/* Drops every node that needs a failed buffer, and fails what it would have written. */
void ingot_tape_spread_failures(void);

void ingot_tape_clear(void);

#endif
