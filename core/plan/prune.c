/* prune.c: decides which tasks run. */
#include "plan/planner.h"

/* A smaller value is stored as soon as it is computed: keeping it pending would save little. */
enum { DEFERRED_POINTS = 1 << 18 };

typedef struct {
    ingot_liveness need; /* of the value that it holds at this point of the walk */
    bool rewritten;      /* by a later task that runs */
} future;

static ingot_liveness need_of(const ingot_task *task, const future *slots)
{
    ingot_liveness need = INGOT_DEAD;
    for (int u = 0; u < task->draft.use_count; u++) {
        const ingot_use *use = &task->draft.uses[u];
        if (use->writes && slots[use->slot].need > need)
            need = slots[use->slot].need;
    }
    return need;
}

/* What stays on the tape is the node as it was recorded, so its uses count, not the task's. */
static bool can_wait(const ingot_task *task, const ingot_node *node, const future *slots)
{
    if (!task->cheap_to_repeat || ingot_box_points(&task->draft.box) < DEFERRED_POINTS ||
        task->rewritten)
        return false;
    for (int u = 0; u < node->use_count; u++)
        if (node->uses[u].slot != INGOT_NO_SLOT && slots[node->uses[u].slot].rewritten)
            return false;
    return true;
}

static void note(future *slots, const ingot_use *uses, int count, ingot_liveness need)
{
    for (int u = 0; u < count; u++) {
        if (uses[u].covers)
            slots[uses[u].slot].need = INGOT_DEAD;
        if (uses[u].writes && need == INGOT_REQUIRED)
            slots[uses[u].slot].rewritten = true;
    }
    for (int u = 0; u < count; u++)
        if (!uses[u].writes && uses[u].slot != INGOT_NO_SLOT && slots[uses[u].slot].need < need)
            slots[uses[u].slot].need = need;
}

void ingot_prune(ingot_planner *planner)
{
    const ingot_batch *batch = planner->batch;
    future *slots =
        ingot_planner_alloc(planner, &planner->arena, (size_t)batch->slot_count, sizeof *slots);
    if (!slots)
        return;
    for (int s = 0; s < batch->slot_count; s++) {
        slots[s].need = batch->slots[s].liveness;
        planner->live[s] = slots[s].need != INGOT_DEAD;
    }
    for (ingot_task *task = planner->last; task; task = task->previous) {
        const ingot_node *node = batch->nodes[task->node];
        ingot_liveness need = need_of(task, slots);
        if (need == INGOT_REQUIRED || (need == INGOT_LIVE && !can_wait(task, node, slots))) {
            note(slots, task->draft.uses, task->draft.use_count, INGOT_REQUIRED);
            continue;
        }
        ingot_task_remove(planner, task);
        if (need == INGOT_DEAD)
            continue;
        planner->plan->stays_pending[ingot_origin_of(planner, task->node)] = true;
        note(slots, node->uses, node->use_count, INGOT_LIVE);
        for (int u = 0; u < node->use_count; u++)
            if (node->uses[u].slot != INGOT_NO_SLOT)
                planner->live[node->uses[u].slot] = true;
    }
}
