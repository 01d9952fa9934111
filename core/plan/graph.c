/* graph.c: keeps the groups in topological order as they merge (Pearce and Kelly's method). */
#include <limits.h>
#include <stdlib.h>

#include "plan/planner.h"

/* These bounds keep planning linear. Past them, the cautious answer is given. */
enum { MAX_SEARCHED = 512, MAX_EDGES_SEARCHED = 4096, LOOKAHEAD = 256 };

static void add_edge(ingot_planner *planner, ingot_task *before, ingot_task *after)
{
    ingot_edges *lists[] = {&before->group->edges[INGOT_AFTER], &after->group->edges[INGOT_BEFORE]};
    if (before == after || (lists[0]->last && lists[0]->last->task == after))
        return;
    ingot_edge *pair = ingot_planner_alloc(planner, &planner->arena, 2, sizeof *pair);
    for (int i = 0; i < 2 && pair; i++) {
        pair[i].task = i ? before : after;
        *(lists[i]->last ? &lists[i]->last->next : &lists[i]->first) = &pair[i];
        lists[i]->last = &pair[i];
    }
}

static void link_use(ingot_planner *planner, ingot_task *task, int u, ingot_touch **last_touches)
{
    ingot_use *use = &task->draft.uses[u];
    ingot_touch *touch = &task->touches[u];
    *touch = (ingot_touch){.task = task, .use = use};
    if (use->slot == INGOT_NO_SLOT)
        return;
    ingot_touch *previous = last_touches[use->slot];
    last_touches[use->slot] = touch;
    if (!previous)
        return;
    touch->previous = previous;
    touch->last_write = previous->use->writes ? previous : previous->last_write;
    previous->next = touch;
    for (; use->writes && previous != touch->last_write; previous = previous->previous)
        add_edge(planner, previous->task, task);
    if (touch->last_write)
        add_edge(planner, touch->last_write->task, task);
}

static void start_group(const ingot_planner *planner, ingot_task *task, ingot_group *group)
{
    const ingot_draft *draft = &task->draft;
    const int *reaches = planner->workspace->reaches;
    *group = (ingot_group){.members = task,
                           .order = task->position,
                           .instrs = draft->instr_count,
                           .cost = ingot_draft_cost(draft),
                           .operands = draft->use_count,
                           .first_position = task->position,
                           .last_position = task->position,
                           .reach = reaches ? reaches[task->node] : INT_MAX,
                           .cannot_merge = task->is_opaque};
    for (int i = 0; i < draft->instr_count; i++) {
        const ingot_instr *instr = &draft->instrs[i];
        group->params += instr->opcode == INGOT_PARAM;
        group->axes += instr->opcode == INGOT_INDEX;
        group->reductions += instr->opcode == INGOT_REDUCE;
        group->scatters |= instr->opcode == INGOT_SCATTER;
        /* Merging may reorder the points, and here the last one must win. */
        group->cannot_merge |= instr->opcode == INGOT_SCATTER && !instr->detail;
    }
    group->has_slow_loop =
        draft->box.reduced &&
        (group->scatters || !task->along || ingot_wanted_chunks(planner, &draft->box, true) > 1);
    task->group = group;
}

void ingot_link_tasks(ingot_planner *planner)
{
    ingot_touch **last_touches = (ingot_touch **)ingot_planner_alloc(
        planner, &planner->arena, (size_t)planner->batch->slot_count, sizeof *last_touches);
    int position = 0;
    for (ingot_task *task = planner->first; task; task = task->next) {
        ingot_group *group = ingot_planner_alloc(planner, &planner->arena, 1, sizeof *group);
        task->touches = ingot_planner_alloc(planner, &planner->arena, (size_t)task->draft.use_count,
                                            sizeof *task->touches);
        if (planner->error)
            return;
        task->position = position++;
        start_group(planner, task, group);
        for (int writes = 0; writes < 2; writes++)
            for (int u = 0; u < task->draft.use_count; u++)
                if (task->draft.uses[u].writes == writes)
                    link_use(planner, task, u, last_touches);
    }
}

bool ingot_write_escapes(const ingot_planner *planner, const ingot_touch *write,
                         const ingot_group *a, const ingot_group *b)
{
    int seen = 0;
    for (const ingot_touch *touch = write->next; touch; touch = touch->next) {
        if (touch->use->covers)
            return false;
        bool inside = touch->task->group == a || touch->task->group == b;
        if ((!touch->use->writes && !inside) || ++seen == LOOKAHEAD)
            return true;
    }
    return planner->live[write->use->slot];
}

typedef struct {
    ingot_group *groups[MAX_SEARCHED];
    int count;
} found_groups;

/* Drops the edges that merging has left inside the group. */
static void tidy_edges(ingot_group *group, ingot_edges *edges)
{
    edges->last = NULL;
    for (ingot_edge **edge = &edges->first; *edge;) {
        if ((*edge)->task->group == group) {
            *edge = (*edge)->next;
        } else {
            edges->last = *edge;
            edge = &(*edge)->next;
        }
    }
}

/* Collects the groups that `from` leads to and that lie before `goal` in that direction. False if
 * one of them leads to `goal`. */
static bool search(ingot_planner *planner, ingot_group *from, const ingot_group *goal,
                   int direction, found_groups *found)
{
    int mark = ++planner->mark;
    int budget = MAX_EDGES_SEARCHED;
    found->count = 0;
    for (int i = -1; i < found->count; i++) {
        ingot_group *group = i < 0 ? from : found->groups[i];
        tidy_edges(group, &group->edges[direction]);
        for (const ingot_edge *edge = group->edges[direction].first; edge; edge = edge->next) {
            ingot_group *next = edge->task->group;
            if ((next == goal && group != from) || found->count == MAX_SEARCHED || !--budget)
                return false;
            bool between =
                direction == INGOT_AFTER ? next->order < goal->order : next->order > goal->order;
            if (between && next->visited != mark) {
                next->visited = mark;
                found->groups[found->count++] = next;
            }
        }
    }
    return true;
}

static int by_order(const void *a, const void *b)
{
    return (*(ingot_group *const *)a)->order - (*(ingot_group *const *)b)->order;
}

bool ingot_make_adjacent(ingot_planner *planner, ingot_group *first, ingot_group *second)
{
    found_groups later;
    found_groups earlier;
    if (!search(planner, first, second, INGOT_AFTER, &later) ||
        !search(planner, second, first, INGOT_BEFORE, &earlier))
        return false;
    qsort((void *)earlier.groups, (size_t)earlier.count, sizeof(void *), by_order);
    qsort((void *)later.groups, (size_t)later.count, sizeof(void *), by_order);

    /* The same places are dealt out again: to what `second` waits for, to the pair, and then to
     * what waits for `first`. */
    int places[2 * MAX_SEARCHED + 2];
    places[0] = first->order;
    int count = 1;
    for (int e = 0, l = 0; e < earlier.count || l < later.count;) {
        bool take_earlier = l == later.count || (e < earlier.count &&
                                                 earlier.groups[e]->order < later.groups[l]->order);
        places[count++] = (take_earlier ? earlier.groups[e++] : later.groups[l++])->order;
    }
    places[count] = second->order;
    for (int e = 0; e < earlier.count; e++)
        earlier.groups[e]->order = places[e];
    first->order = second->order = places[earlier.count + 1];
    for (int l = 0; l < later.count; l++)
        later.groups[l]->order = places[earlier.count + 2 + l];
    return true;
}
