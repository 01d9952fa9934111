/* planner.h: the state of one planning, and its passes in the order in which they run. */
#ifndef INGOT_PLANNER_H
#define INGOT_PLANNER_H

#include "plan/draft.h"
#include "plan/plan.h"

typedef struct ingot_task ingot_task;
typedef struct ingot_group ingot_group;

/* One use by one task, chained with the slot's others in program order, reads first. */
typedef struct ingot_touch {
    ingot_task *task;
    ingot_use *use;
    struct ingot_touch *previous, *next;
    struct ingot_touch *last_write; /* the nearest one before it */
} ingot_touch;

/* A node as the passes have rewritten it. */
struct ingot_task {
    int node;
    int position; /* rises along the list; tasks that were moved share one */
    ingot_draft draft;
    bool is_opaque;       /* a routine, or a step that was left over, which no pass may look into */
    bool along;           /* as in the IR */
    bool rewritten;       /* no node on the tape computes the same by itself */
    bool cheap_to_repeat; /* computes much from little */
    ingot_task *previous, *next;
    const ingot_task *inlined; /* the last one that it recomputes, for its name */
    ingot_task *next_scatter;  /* into the same zeros */
    ingot_touch *touches;      /* by use */
    ingot_group *group;
    ingot_task *next_member;
};

typedef struct ingot_edge {
    ingot_task *task;
    struct ingot_edge *next;
} ingot_edge;

typedef struct {
    ingot_edge *first, *last;
} ingot_edges;

enum { INGOT_BEFORE, INGOT_AFTER };

/* Tasks that become one kernel. They share one box. */
struct ingot_group {
    ingot_task *members;  /* in program order; NULL once it is merged away */
    ingot_edges edges[2]; /* to the tasks that must come before it, and after it */
    int order;            /* a topological order of the groups */
    int instrs, cost, params, axes, reductions, operands; /* upper bounds */
    int first_position, last_position;                    /* of its members */
    int reach;                                            /* the most that those two may differ */
    int visited;                                          /* by the search with this mark */
    bool scatters;
    bool cannot_merge;
    /* Its reduction scatters, runs across memory or is cut into chunks. Whatever joins it takes on
     * that slower loop, so it gets the later pick of its neighbours. */
    bool has_slow_loop;
};

/* A value that a group stores, or passes on to a later member. */
typedef struct {
    ingot_use use;
    ingot_value value;
    bool escapes; /* it must reach memory */
} ingot_group_result;

/* The first and last group that use a slot, by their places in the schedule. */
typedef struct {
    int first, last;
    bool is_used;
    bool is_moved; /* a result is written over it, in whose slot it then lies */
    int moved_to;
} ingot_span;

/* What lasts from one attempt at a plan to the next. */
typedef struct {
    ingot_draft_writer writers[2];
    ingot_group_result results[INGOT_MAX_INSTRS / 2];
    int *reaches; /* by node, once one is limited */
} ingot_workspace;

typedef struct {
    const ingot_batch *batch; /* the import puts decompositions in the place of their nodes */
    const bool *decomposed;
    int *origins; /* by node; for a part, the complement of the whole's. See ingot_origin_of */
    ingot_node_list sources; /* of the steps that are being added */
    ingot_caps caps;
    ingot_plan *plan;
    int step_capacity, slot_capacity;
    ingot_arena arena; /* for what does not outlive the attempt */
    ingot_error *error;
    int attempt;
    bool must_retry;
    ingot_workspace *workspace;
    ingot_task *first, *last;
    int task_count;
    ingot_group **groups; /* in the order in which they run, once they are scheduled */
    int group_count;
    ingot_span *spans; /* by slot */
    int *last_nodes;   /* by slot: the last node that uses it */
    bool *live;        /* by slot: its last value must be in memory */
    int *marks;        /* by slot, for whichever pass is running */
    int mark;
    ingot_draft_writer *writer, *spare;
} ingot_planner;

/* A node's number in the batch that was given, or INGOT_NO_NODE for part of a decomposition. */
static inline int ingot_origin_of(const ingot_planner *planner, int node)
{
    int origin = planner->origins ? planner->origins[node] : node;
    return origin < 0 ? INGOT_NO_NODE : origin;
}

/* The same, but for a part it is the node that was decomposed. */
static inline int ingot_whole_of(const ingot_planner *planner, int node)
{
    int origin = planner->origins ? planner->origins[node] : node;
    return origin < 0 ? ~origin : origin;
}

/* From the next attempt on, the node's group may span no more positions than this. */
void ingot_limit_reach(ingot_planner *planner, int node, int reach);

/* Zeroed. After a failure it returns NULL and sets `error`. */
void *ingot_planner_alloc(ingot_planner *planner, ingot_arena *arena, size_t count, size_t size);
void *ingot_plan_keep(ingot_planner *planner, const void *array, int count, size_t size);
bool ingot_planner_keep(ingot_planner *planner, const ingot_draft_writer *writer, ingot_draft *out);
void ingot_task_insert_after(ingot_planner *planner, ingot_task *place, ingot_task *task);
void ingot_task_remove(ingot_planner *planner, ingot_task *task);

/* Makes the tasks. */
void ingot_import(ingot_planner *planner);

/* Adding zeros with one slice set to a total becomes adding that slice. */
void ingot_shrink_sums(ingot_planner *planner);

/* A tensor that is set piece by piece, copied and dropped is built in the copy's place instead. */
void ingot_move_copies(ingot_planner *planner);

/* The sum of two tables of zeros with scatter-adds becomes one with all those scatter-adds. */
void ingot_sink_scatters(ingot_planner *planner);

/* Puts fills and cheap broadcasts into the tasks that read them, and normalises every task. */
void ingot_inline_cheap_tasks(ingot_planner *planner);

/* Removes tasks whose results nobody needs, or nobody needs yet. Sets `live`. */
void ingot_prune(ingot_planner *planner);

/* Makes the touches, and a group for each task. */
void ingot_link_tasks(ingot_planner *planner);
void ingot_fuse(ingot_planner *planner);

/* Orders the groups. Sets `must_retry` if they hold too much memory in that order. */
void ingot_schedule_groups(ingot_planner *planner);

/* Moves each group that could be an epilogue to just after its routine. */
void ingot_adjoin_epilogues(ingot_planner *planner);

/* Adds the steps of every group to the plan. */
void ingot_assemble(ingot_planner *planner);

/* Drops the casts that only matmuls read, which then cast their factors as they load them. */
void ingot_fuse_prologues(ingot_planner *planner);

/* Marks the routines that the next step can run inside. */
void ingot_find_epilogues(ingot_planner *planner);

/* Notes when each slot gets and loses its memory, and the plan's peak. */
void ingot_measure_memory(ingot_planner *planner);

/* Keeps in the plan what it takes to resize it. */
void ingot_keep_facts(ingot_planner *planner);

/* In the place of the passes up to ingot_assemble. False if the model does not fit. */
bool ingot_resize_steps(ingot_planner *planner, const ingot_plan *model);

/* These give a step its name, and what follows from its sizes. */
void ingot_describe_loop(ingot_step *step);
void ingot_describe_routine(ingot_planner *planner, ingot_step *step, const ingot_node *node);

/* For ingot_fuse */

/* True if a task outside groups `a` and `b`, or anybody after the batch, may read the write. */
bool ingot_write_escapes(const ingot_planner *planner, const ingot_touch *write,
                         const ingot_group *a, const ingot_group *b);

/* Whether it could run inside a large routine, whose result need then never be stored. */
bool ingot_wants_to_be_epilogue(const ingot_planner *planner, const ingot_group *group);

/* Finds one box for two groups, in which uses[0] and uses[1] would touch the same elements. */
bool ingot_align(const ingot_box boxes[2], const ingot_use *const uses[2], ingot_dim_map maps[2]);

/* Gives `first`, and `second`, which comes later, one order that they can keep once merged.
 * False, with nothing changed, if some other group has to run between them. */
bool ingot_make_adjacent(ingot_planner *planner, ingot_group *first, ingot_group *second);

/* For ingot_assemble */

/* Has the stores of half types that pass on what was loaded keep every bit. Afterwards a store may
 * stand before its value, so the writer is good only for copying. */
void ingot_move_halves_as_bits(ingot_draft_writer *writer);

/* Call the first before any group is emitted, and the last after all are. `draft` is the whole
 * of the group that has place `group` in the schedule. */
void ingot_find_spans(ingot_planner *planner);
void ingot_write_in_place(ingot_planner *planner, ingot_draft *draft, int group);
void ingot_move_earlier_steps(ingot_planner *planner);

/* Orders the dimensions as the last step's result has them, if the draft could be its epilogue. */
void ingot_follow_routine(const ingot_planner *planner, ingot_draft *draft);

/* Adds the steps that compute `draft`, which is changed. */
void ingot_emit(ingot_planner *planner, ingot_draft *draft, const char *name);

/* Adds the one step of an opaque task. */
void ingot_emit_opaque(ingot_planner *planner, ingot_task *task);

/* Adds the step of the host's kernel that stands in for a task's loop. False if there is none. */
bool ingot_emit_stand_in(ingot_planner *planner, const ingot_task *task);

/* A new slot, and its dense layout over the dimensions `dims` of `box`. */
ingot_use ingot_add_temporary(ingot_planner *planner, ingot_dtype dtype, const ingot_box *box,
                              unsigned dims);

/* As ingot_ir_analyse, in the planner's arena. */
ingot_dependence *ingot_draft_analyse(ingot_planner *planner, const ingot_draft *draft);

/* Moves costly values that are constant along some dimensions into smaller kernels. */
void ingot_hoist(ingot_planner *planner, ingot_draft *draft, bool along, const char *name);

/* Into how many chunks a normalised reduction should be cut to keep an engine busy. */
int64_t ingot_wanted_chunks(const ingot_planner *planner, const ingot_box *box, bool along);

/* The same, as a fact. */
int64_t ingot_derive_chunks(const ingot_planner *planner, const ingot_box *box, bool along);

/* Emits the draft as partial reductions and their combination. False if it cannot. */
bool ingot_split(ingot_planner *planner, const ingot_draft *draft, int64_t chunks,
                 const char *name);

#endif
