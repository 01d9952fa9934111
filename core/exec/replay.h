/* replay.h: one run of a plan on a batch's buffers and parameters. */
#ifndef INGOT_REPLAY_H
#define INGOT_REPLAY_H

#include "exec/exec.h"

typedef struct {
    const ingot_plan *plan;
    const ingot_batch *batch;
    ingot_memory **temporaries; /* by slot, from the first that the batch lacks */
    const bool *on_gpu;         /* by step, or NULL */
    bool pads;                  /* there is room for blocks to be padded */
    int next_step;
    int cut;          /* a dimension of that step, */
    int64_t cut_done; /* along which so much of it has run */
} ingot_replay;

/* A step on its memories. `job` points into this. */
typedef struct {
    ingot_job job;
    ingot_launch launch;
    ingot_routine routine;
    int64_t sizes[INGOT_MAX_RANK];
    ingot_memory *memories[INGOT_MAX_OPERANDS];
    ingot_layout layouts[INGOT_MAX_OPERANDS];
    ingot_scalar params[INGOT_MAX_PARAMS];
} ingot_bound_step;

static inline ingot_memory **ingot_replay_memory(const ingot_replay *r, int slot)
{
    int own = slot - r->batch->slot_count;
    return own < 0 ? &r->batch->slots[slot].buffer->memory : &r->temporaries[own];
}

/* A block that would suit the slot. */
ingot_error *ingot_replay_new_memory(const ingot_replay *r, int slot, bool is_for_host,
                                     ingot_memory **out);

/* Gives memory to the slots of step `index` that lack it. */
ingot_error *ingot_replay_acquire(const ingot_replay *r, int index);

/* Frees the slots that die in step `index`. */
void ingot_replay_release(const ingot_replay *r, int index);

/* Frees what was acquired for the steps from `next_step` on, none of which has begun. */
void ingot_replay_give_back(const ingot_replay *r);

/* Its memories are NULL until they are acquired. */
void ingot_replay_bind(const ingot_replay *r, const ingot_step *step, ingot_bound_step *out);

/* Moves a bound loop's start along one of its kept dimensions. */
void ingot_bound_step_skip(ingot_bound_step *bound, int dim, int64_t count);

/* Makes nodes of what has not run, and hands them the temporaries. False, with nothing changed, if
 * there is no memory for that. */
bool ingot_replay_leave_rest(const ingot_replay *r, ingot_execution *out);

#endif
