/* node.h: a node, which is one piece of recorded work, and the buffers that nodes use.
 *
 * Both have room for the tape's bookkeeping, so that recording an op allocates no more than them.
 * Nothing below the tape looks at it. */
#ifndef INGOT_NODE_H
#define INGOT_NODE_H

#include "engine/job.h"
#include "nodes/use.h"

typedef struct ingot_node ingot_node;

/* A use's place in its buffer's chain: see tape/tape.h. */
typedef struct ingot_link {
    struct ingot_link *previous, *next;
    ingot_node *node;
    uint64_t visited; /* by the batch with this number */
    bool writes, covers;
    bool clears_failure; /* it gives a value to a buffer that had failed */
} ingot_link;

struct ingot_buffer {
    size_t bytes;
    ingot_memory *memory;       /* NULL until something is stored in it */
    int64_t mappings;           /* while the host has any, the memory's address stays */
    int64_t index_bound;        /* if not 0: it holds i64s from 0 to below this */
    int slot;                   /* in the latest batch */
    ingot_buffer *next_created; /* by the same builder */

    /* The tape's. */
    int64_t holders; /* outside the tape */
    ingot_link *first, *last;
    int pending_uses, pending_writes;
    size_t retained;      /* its share of the tape's retained_bytes */
    bool is_eager;        /* it counts in the tape's eager_bytes */
    bool exposed;         /* its address has escaped */
    bool was_read;        /* by the host or a node, since the last write was recorded */
    ingot_error *failure; /* why it holds no value, until it is overwritten whole */
    ingot_buffer *next_dropped;
    uint64_t extended, batched; /* by the batch with this number */
    int unbatched_uses;
    bool is_check;   /* it is the result of one: see tape/checks.h */
    uint64_t doubts; /* the checks that its latest value hangs on */
    ingot_buffer *previous_doubted, *next_doubted;
};

/* A loop computes `instrs` at every point of `sizes`. Its loads see memory as it was before the
 * node, as in a kernel. A routine has only uses, and sizes or a call as its kind defines. */
struct ingot_node {
    ingot_kind kind;
    const char *name;
    size_t block_bytes; /* with its arrays */
    int rank;
    unsigned reduced;
    int64_t sizes[INGOT_MAX_RANK];
    int instr_count, use_count, axis_count;
    ingot_instr *instrs;
    ingot_use *uses;
    ingot_scalar *params;
    ingot_axis *axes;
    ingot_host_call *call; /* of a loop: its stand-in, whose operands are the uses with buffers */
    bool is_step;          /* left over from a plan that stopped, and to be run as it is */
    bool along;            /* of such a loop, as in the IR */
    ingot_hash hash;       /* of everything but buffers, offsets and parameters */
    ingot_hash form;       /* and without sizes and strides too */
    ingot_node *next;      /* in its builder, and then on the tape */

    /* The tape's. */
    ingot_node *previous, *next_dead;
    bool is_dead;
    uint64_t serial;
    int64_t profiled_call; /* that recorded it: see observe/profile.h */
    uint64_t selected;     /* by the batch with this number */
    int64_t eager_bytes;   /* the tape's, just after it was recorded */
    ingot_link *links;     /* by use */
};

/* With an arena, these two allocate in it, and the result is never freed by itself. */

/* The buffer has one holder. */
ingot_error *ingot_buffer_new(ingot_arena *arena, size_t bytes, ingot_buffer **out);

/* A copy of `model` and its arrays, with its hash. It takes the call, and borrows the name unless
 * it is a step's. NULL if there is no memory. */
ingot_node *ingot_node_new(ingot_arena *arena, const ingot_node *model, int param_count,
                           int axis_count);

/* Of a node that has no call and is no step, before it goes on the tape. NULL as above. */
ingot_node *ingot_node_copy(const ingot_node *model);

void ingot_buffer_free(ingot_buffer *buffer);
void ingot_node_free(ingot_node *node);

#endif
