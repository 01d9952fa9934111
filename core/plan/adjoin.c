/* adjoin.c: arranges for the only reader of a large routine's result to become its epilogue.
 *
 * It must reduce nothing, run next, and visit the result in order. Each of these can cost something
 * on an engine that has no epilogues, and a small result is left alone for that reason. */
#include "nodes/kind.h"
#include "plan/planner.h"

enum {
    LARGE_POINTS = 1 << 18,
    MOST_PASSED = 16, /* groups; the reader's results are in memory for so much longer */
};

static int64_t epilogue_points(const ingot_planner *planner, const ingot_task *task)
{
    const ingot_node *node = planner->batch->nodes[task->node];
    const ingot_kind_info *kind = ingot_kinds[node->kind];
    return kind->epilogue_points ? kind->epilogue_points(node) : 0;
}

/* The latest routine whose result only this group reads, each element once; or NULL. */
static ingot_group *routine_of(const ingot_planner *planner, const ingot_group *group)
{
    const ingot_box *box = &group->members->draft.box;
    int64_t points = ingot_box_points(box);
    if (!planner->caps.has_epilogues || group->members->is_opaque || group->scatters ||
        box->reduced || points < LARGE_POINTS)
        return NULL;
    ingot_group *latest = NULL;
    for (const ingot_task *task = group->members; task; task = task->next_member) {
        for (int u = 0; u < task->draft.use_count; u++) {
            const ingot_touch *write = task->touches[u].last_write;
            if (!write || task->draft.uses[u].writes ||
                epilogue_points(planner, write->task) != points ||
                ingot_write_escapes(planner, write, group, NULL))
                continue;
            if (!latest || write->task->group->order > latest->order)
                latest = write->task->group;
        }
    }
    return latest;
}

bool ingot_wants_to_be_epilogue(const ingot_planner *planner, const ingot_group *group)
{
    return routine_of(planner, group) != NULL;
}

static bool can_follow(const ingot_group *group, const ingot_group *routine)
{
    for (const ingot_edge *edge = group->edges[INGOT_BEFORE].first; edge; edge = edge->next)
        if (edge->task->group != group && edge->task->group->order > routine->order)
            return false;
    return group->order - routine->order <= MOST_PASSED;
}

void ingot_adjoin_epilogues(ingot_planner *planner)
{
    ingot_group **groups = planner->groups;
    for (int turn = 0; turn < planner->group_count; turn++)
        groups[turn]->order = turn;
    for (int turn = 0; turn < planner->group_count; turn++) {
        ingot_group *group = groups[turn];
        const ingot_group *routine = routine_of(planner, group);
        if (!routine || !can_follow(group, routine))
            continue;
        for (group->order = turn; group->order > routine->order + 1; group->order--) {
            groups[group->order] = groups[group->order - 1];
            groups[group->order]->order++;
        }
        groups[group->order] = group;
    }
}

static const ingot_use *read_of(const ingot_draft *draft, int slot)
{
    for (const ingot_use *use = draft->uses; use < draft->uses + draft->use_count; use++)
        if (use->slot == slot && !use->writes && !use->indirect)
            return use;
    return NULL;
}

void ingot_follow_routine(const ingot_planner *planner, ingot_draft *draft)
{
    const ingot_plan *plan = planner->plan;
    const ingot_box *box = &draft->box;
    const ingot_step *routine = plan->step_count ? &plan->steps[plan->step_count - 1] : NULL;
    if (!planner->caps.has_epilogues || !routine || routine->epilogue_points < LARGE_POINTS ||
        box->reduced || ingot_box_points(box) != routine->epilogue_points)
        return;
    const ingot_use *read = read_of(draft, routine->slots[__builtin_ctzll(routine->stored)]);
    if (!read)
        return;
    /* From the outermost dimension in, as a dense tensor's strides go. */
    ingot_dim_map map = {0};
    unsigned left = (1U << box->rank) - 1;
    for (int64_t inside = routine->epilogue_points; left;) {
        int d = 0;
        while (d < box->rank &&
               !(left >> d & 1 && read->layout.strides[d] * box->sizes[d] == inside))
            d++;
        if (d == box->rank)
            return;
        left &= ~(1U << d);
        inside = read->layout.strides[d];
        ingot_dim_map_add(&map, box->sizes[d], false, d, 1);
    }
    ingot_draft_remap(draft, &map);
}
