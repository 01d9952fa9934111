/* batch.h: what the planner is given: nodes that are to run together, and their buffers. */
#ifndef INGOT_PLAN_BATCH_H
#define INGOT_PLAN_BATCH_H

#include "nodes/node.h"

/* What becomes of a buffer's last value. */
typedef enum {
    INGOT_DEAD,
    INGOT_LIVE,     /* somebody may read it later */
    INGOT_REQUIRED, /* somebody reads it now */
} ingot_liveness;

/* A buffer's place in a batch. A plan names slots, so that it can run on other buffers. */
typedef struct {
    ingot_buffer *buffer; /* for the executor */
    size_t bytes;
    int64_t base; /* the byte offset of its first use: plans are relative to it */
    ingot_liveness liveness;
    bool has_memory; /* before the batch runs */
} ingot_slot;

/* Nodes in the order of their recording. None depends on a pending node outside the batch. */
typedef struct {
    ingot_node **nodes;
    ingot_slot *slots;
    int node_count, slot_count;
    ingot_hash key; /* of everything but parameters, buffers and bases, which no plan holds */
} ingot_batch;

#endif
