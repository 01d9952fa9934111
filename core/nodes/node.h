/* work.h: what the planner is given: recorded nodes, and the buffers that they touch. */
#ifndef INGOT_WORK_H
#define INGOT_WORK_H

#include "base/alloc.h"
#include "engine/memory.h"
#include "ir/ir.h"

/* One tensor that a node reads or writes, laid out over the node's dimensions. */
typedef struct {
    ingot_buffer *buffer; /* NULL for an iota */
    ingot_layout layout;
    int slot; /* the buffer's place in the batch; INGOT_NO_SLOT for an iota */
    uint8_t dtype;
    bool writes;
    bool covers;   /* a write after which none of the buffer's older bytes matter */
    bool indirect; /* the layout alone does not say which elements are touched */
} ingot_use;

enum { INGOT_NO_SLOT = -1 };

typedef enum {
    INGOT_WORK_LOOP,   /* `instrs` at every point of `sizes` */
    INGOT_WORK_MATMUL, /* `sizes` is batch, m, n, k; the uses are the result, a and b */
    INGOT_WORK_HOST,   /* `host_op` */
} ingot_work_kind;

typedef struct {
    ingot_arena arena; /* holds all of this */
    int op, arg_count, result_count;
    ingot_arg *args;
    ingot_tensor *results;
    ingot_tensor **tensors; /* by use: where it stands in `args` or `results` */
} ingot_host_op;

/* Loads see memory as it was before the node, as in a kernel. */
typedef struct {
    ingot_work_kind kind;
    const char *name;
    int rank;
    unsigned reduced;
    int64_t sizes[INGOT_MAX_RANK];
    int instr_count, use_count;
    ingot_instr *instrs;
    ingot_use *uses;
    ingot_scalar *params;
    ingot_axis *axes;
    ingot_host_op *host_op;
} ingot_work;

/* What becomes of a buffer's last value. */
typedef enum {
    INGOT_DEAD,
    INGOT_LIVE,     /* somebody may read it later */
    INGOT_REQUIRED, /* somebody reads it now */
} ingot_liveness;

typedef struct {
    ingot_buffer *buffer;
    ingot_memory **memory; /* points to NULL until the buffer has some */
    size_t bytes;
    int64_t base; /* the byte offset of its first use: plans are relative to it */
    ingot_liveness liveness;
} ingot_slot;

/* Nodes in the order of their recording. None depends on a pending node outside the batch. */
typedef struct {
    ingot_work **nodes;
    ingot_slot *slots;
    int node_count, slot_count;
    ingot_hash key;             /* of everything but parameters, bases and `mapped` */
    const ingot_buffer *mapped; /* what the host is about to look at, or NULL */
} ingot_batch;

/* These compare two uses of one buffer over the same dimensions. */
bool ingot_same_elements(const ingot_use *a, const ingot_use *b, int rank);
bool ingot_surely_disjoint(const ingot_use *a, const ingot_use *b, int rank, const int64_t *sizes);

/* Bit d: the stride along dimension d is not 0. */
static inline unsigned ingot_use_moves(const ingot_use *use, int rank)
{
    unsigned moves = 0;
    for (int d = 0; d < rank; d++)
        moves |= (unsigned)(use->layout.strides[d] != 0) << d;
    return moves;
}

#endif
