/* move.c: drops the copy of a tensor that dies with it, by building the tensor in the copy's place.
 *
 * Fusion does this for a value that one loop stores whole. It cannot for one that is set piece by
 * piece, as the gradient of `out[:, t] = h` is, which autograd copies once for each t. */
#include "plan/pattern.h"

typedef struct {
    bool used;
    bool pieced; /* its last write did not cover it */
    bool moved;
    int successor; /* if moved: the slot that takes its place */
} history;

/* The slot that the task copies, if the copy can go. */
static int movable_source(const ingot_planner *planner, const ingot_task *task,
                          const history *slots)
{
    const ingot_instr *value = ingot_task_only_store(task);
    const ingot_use *source = value ? ingot_task_whole_input(planner, task, value) : NULL;
    if (!source || task->draft.use_count != 2)
        return INGOT_NO_SLOT;
    int target = ingot_task_target(task)->slot;
    bool are_new = !planner->batch->slots[source->slot].has_memory &&
                   !planner->batch->slots[target].has_memory;
    bool can_move = are_new && slots[source->slot].pieced && !slots[target].used &&
                    ingot_slot_dies_in(planner, source->slot, task);
    return can_move ? source->slot : INGOT_NO_SLOT;
}

static void drop_copies(ingot_planner *planner, history *slots)
{
    for (ingot_task *task = planner->first; task; task = task->next) {
        int source = movable_source(planner, task, slots);
        for (int u = 0; u < task->draft.use_count; u++) {
            const ingot_use *use = &task->draft.uses[u];
            if (use->slot == INGOT_NO_SLOT)
                continue;
            slots[use->slot].used = true;
            if (use->writes)
                slots[use->slot].pieced = !use->covers || source != INGOT_NO_SLOT;
        }
        if (source != INGOT_NO_SLOT) {
            slots[source].moved = true;
            slots[source].successor = ingot_task_target(task)->slot;
            ingot_task_remove(planner, task);
        }
    }
}

void ingot_move_copies(ingot_planner *planner)
{
    int count = planner->batch->slot_count;
    history *slots = ingot_planner_alloc(planner, &planner->arena, (size_t)count, sizeof *slots);
    if (!slots)
        return;
    drop_copies(planner, slots);
    /* Slots are numbered by first use, so a successor's own successor is already settled. */
    for (int s = count - 1; s >= 0; s--)
        if (slots[s].moved && slots[slots[s].successor].moved)
            slots[s].successor = slots[slots[s].successor].successor;
    for (ingot_task *task = planner->first; task; task = task->next) {
        for (int u = 0; u < task->draft.use_count; u++) {
            ingot_use *use = &task->draft.uses[u];
            if (use->slot != INGOT_NO_SLOT && slots[use->slot].moved) {
                use->slot = slots[use->slot].successor;
                task->rewritten = true;
            }
        }
    }
}
