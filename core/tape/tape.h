/* tape.h: the nodes that are recorded and not yet run. Used under the lock.
 *
 * Each buffer chains its pending uses in recording order, a node's reads before its writes. Every
 * hazard follows from these chains: a use waits for the write before it, and a write also waits for
 * the reads before it. They concern whole buffers, so no aliasing of views can get past them. */
#ifndef INGOT_TAPE_H
#define INGOT_TAPE_H

#include "nodes/node.h"

typedef struct ingot_node ingot_node;

typedef struct ingot_link {
    struct ingot_link *previous, *next;
    ingot_node *node;
    uint64_t visited; /* by the flush with this number */
    bool writes, covers;
    bool heals; /* it gives a value to a buffer that had failed */
} ingot_link;

struct ingot_buffer {
    size_t bytes;
    int64_t holders; /* outside the tape */
    ingot_memory *memory;
    ingot_link *first, *last;
    int pending_uses, pending_writes;
    size_t retained;      /* its share of the tape's retained_bytes */
    bool exposed;         /* its address has escaped */
    ingot_error *failure; /* why it holds no value, until it is overwritten whole */
    bool was_read;        /* by the host or a node, since the last write was recorded */
    ingot_buffer *next_created, *next_owed;
    uint64_t extended, batched; /* by the flush with this number */
    int slot, unbatched_uses;
};

struct ingot_node {
    ingot_work work; /* first, so that a batch's work leads back to its node */
    ingot_node *previous, *next;
    ingot_node *next_dead;
    bool dying;
    uint64_t serial;
    uint64_t selected; /* by the flush with this number */
    ingot_hash hash;   /* of everything but buffers, offsets and parameters */
    ingot_link *links; /* by use */
};

typedef struct {
    ingot_node *first, *last;
    uint64_t serial;
    size_t retained_bytes; /* memory that only the tape keeps alive */
} ingot_tape_state;

extern ingot_tape_state ingot_tape;

/* The buffer has one holder. */
ingot_error *ingot_buffer_new(size_t bytes, ingot_buffer **out);

/* Takes one holder away, and drops the work that nobody can observe any more. */
void ingot_buffer_drop(ingot_buffer *buffer);

/* Call after a buffer gains memory or loses holders or uses. May free it. */
void ingot_buffer_settle(ingot_buffer *buffer);

/* Takes the node. Earlier work that it makes pointless is dropped. */
void ingot_tape_append(ingot_node *node);

/* Frees a node that has run. */
void ingot_tape_retire(ingot_node *node);

ingot_node *ingot_tape_first_after(uint64_t serial); /* NULL if there is none */

/* Takes back the nodes after `serial`, none of which has run or has made earlier work pointless. */
void ingot_tape_withdraw(uint64_t serial);

/* Drops the buffer's pending writes that nobody would see if the host overwrote it now. */
void ingot_tape_forget_value(ingot_buffer *buffer);

/* Drops every node that needs a failed buffer, and fails what it would have written. */
void ingot_tape_spread_failures(void);

void ingot_tape_clear(void);
void ingot_node_free(ingot_node *node); /* one that is not on the tape */

#endif
