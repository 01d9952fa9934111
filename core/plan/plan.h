/* plan.h: plans, which turn a batch into launches, and are replayed for every batch like it.
 * Used under the lock. */
#ifndef INGOT_PLAN_H
#define INGOT_PLAN_H

#include "engine/engine.h"
#include "nodes/node.h"

enum { INGOT_NO_STEP = -1 };

/* batch.nodes[node]->params[index] */
typedef struct {
    int node, index;
} ingot_param_source;

typedef struct {
    ingot_work_kind kind;
    int slot_count;
    int *slots;      /* by binding for a loop; otherwise by use */
    uint64_t stored; /* bit i: it writes slots[i] */
    int64_t bytes_read, bytes_written;

    int node;          /* a matmul or a host op, whose sizes and layouts the batch has */
    bool has_epilogue; /* a matmul that the next step may run inside: see ingot_gpu_job */

    ingot_kernel *kernel; /* a loop */
    int64_t sizes[INGOT_MAX_RANK];
    uint64_t overwritten;
    ingot_layout *layouts; /* by operand; offsets are in bytes from the slot's base */
    ingot_param_source *params;
    ingot_axis *axes;
} ingot_step;

/* The batch's slots, then the plan's own temporaries. */
typedef struct {
    size_t bytes;
    int first_step, last_step, last_write; /* or INGOT_NO_STEP */
    int donor;  /* the slot whose memory it takes over at its first step, or INGOT_NO_SLOT */
    bool dies;  /* nobody needs it after its last step */
    bool lends; /* it is another slot's donor */
} ingot_plan_slot;

typedef struct ingot_plan {
    ingot_arena arena; /* holds all of this */
    ingot_step *steps;
    ingot_plan_slot *slots;
    bool *stays_pending; /* by node */
    int step_count, slot_count;
    ingot_memory **temporaries; /* by slot; all NULL between runs */

    ingot_hash key;
    int node_count;
    struct ingot_plan *next_in_bucket, *newer, *older;
} ingot_plan;

/* The cache owns *out, which is good until the next call. */
ingot_error *ingot_plan_get(const ingot_batch *batch, const ingot_plan **out);
void ingot_plans_clear(void);

/* Has `auto` look for a GPU once there has been enough heavy work, this plan included. True if one
 * was opened: every plan is then gone, since none was made within its limits. */
bool ingot_plan_opens_gpu(const ingot_plan *plan, const ingot_batch *batch);

/* With a GPU open: which steps it should be offered. The caller frees that. NULL means none. */
bool *ingot_plan_place(const ingot_plan *plan, const ingot_batch *batch);

/* Reserves all the memory, then runs the steps. After an error, *failed_step is the first step that
 * did not run, or INGOT_NO_STEP if nothing has changed. */
ingot_error *ingot_plan_run(const ingot_plan *plan, const ingot_batch *batch, int *failed_step);

#endif
