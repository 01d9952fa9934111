/* plan.h: the planner, which turns a batch into steps. Used under the lock.
 *
 * It is a function of its arguments: it looks at no engine and no memory, and changes nothing but
 * the table of kernels. A plan never changes, and serves every batch that has the same key.
 * It can be resized for most batches of the same form. */
#ifndef INGOT_PLAN_H
#define INGOT_PLAN_H

#include "engine/engine.h"
#include "plan/batch.h"
#include "plan/facts.h"

enum { INGOT_NO_STEP = -1, INGOT_NO_NODE = -1 };

/* What placement has decided. */
typedef struct {
    ingot_caps caps;
    const bool *decomposed; /* by node: it runs as its kind's decomposition. NULL means none */
} ingot_target;

/* batch.nodes[node]->params[index], or with INGOT_NO_NODE the value itself. */
typedef struct {
    int node, index;
    ingot_scalar value;
} ingot_param_source;

/* Numbers in the batch. */
typedef struct {
    int *nodes;
    int count;
} ingot_node_list;

/* One kernel or one routine. */
typedef struct {
    ingot_kind kind;
    const char *name;
    int rank;
    int64_t sizes[INGOT_MAX_RANK];
    int use_count, slot_count;
    ingot_use *uses;      /* by operand; offsets are in bytes from the slot's base */
    int *slots;           /* by binding for a loop; otherwise by operand */
    uint64_t stored;      /* bit i: it writes slots[i] */
    uint64_t overwritten; /* and needs none of its old contents */
    uint64_t updated;     /* or reads them too, */
    uint64_t replaced;    /* and of those, keeps none: it could as well write new memory */
    int64_t bytes_read, bytes_written;
    ingot_cost cost;
    ingot_node_list sources; /* the nodes whose work it does, for a profile; never empty */

    int node; /* of a routine, unless it is part of a decomposition; or INGOT_NO_NODE */
    int64_t epilogue_points; /* how many the next step must have to run inside it, or 0 */
    bool has_epilogue;       /* it may: see ingot_job */

    ingot_kernel *kernel; /* of a loop */
    ingot_param_source *params;
    ingot_axis *axes;
} ingot_step;

/* A slot gets memory at its first step, unless it has some. */
typedef struct {
    size_t bytes;
    int first_step, last_step, last_write; /* or INGOT_NO_STEP */
    bool dies;                             /* its memory goes after its last step */
} ingot_plan_slot;

typedef struct ingot_plan {
    ingot_arena arena;              /* holds all of this, */
    const struct ingot_plan *model; /* but for what a resized plan shares with this one */
    int *holders;                   /* its owner, and the plans whose model it is */
    ingot_step *steps;
    ingot_plan_slot *slots; /* the batch's, then the plan's own temporaries */
    bool *stays_pending;    /* by node */
    int step_count, slot_count, node_count;
    int64_t peak_bytes; /* the most that it holds at once, beyond what the batch has already */
    int64_t kept_bytes; /* what it holds at the end, likewise; may be negative */
    double nominal_seconds;

    int64_t *numbers; /* its batch's; NULL if it cannot be resized */
    ingot_fact_word *facts;
    int number_count, fact_words;
} ingot_plan;

/* The caller frees *out, before the kernels are cleared. */
ingot_error *ingot_plan_build(const ingot_batch *batch, const ingot_target *target,
                              const ingot_plan **out);

/* A hash of all that the batch's key holds, but with no more of its numbers than their magnitudes.
 */
ingot_hash ingot_batch_form(const ingot_batch *batch);

/* `model` has numbers, and was built for the same form and target. *out is NULL if it does not fit.
 */
ingot_error *ingot_plan_resize(const ingot_plan *model, const ingot_batch *batch,
                               const ingot_target *target, const ingot_plan **out);

void ingot_plan_free(const ingot_plan *plan);

#endif
