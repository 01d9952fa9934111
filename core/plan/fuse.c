/* fuse.c: merges groups of tasks into kernels.
 *
 * Two groups can merge if they fit one box, if whatever one writes the other touches only at the
 * same point, and if no third group has to run between them. */
#include <stdio.h>

#include "base/runtime.h"
#include "plan/planner.h"

enum {
    MAX_REDUCTIONS = 12,
    CHEAP_COST = 48,         /* what may be computed twice, or on one thread, to save a store */
    SHARED_POINTS = 1 << 14, /* from here on it pays to merge tasks that only load the same */
    /* A merger saves storing one tensor. It may keep fewer than this many of the same size waiting
     * in memory, or any number that together are as small as FREELY_HELD_BYTES. */
    MAX_HELD_TENSORS = 4,
    FREELY_HELD_BYTES = 1 << 20,
};

/* The larger group comes first. */
typedef struct {
    ingot_group *groups[2];
    ingot_dim_map maps[2];
} merger;

static bool is_identity(const ingot_dim_map *map, const ingot_box *box)
{
    bool same = map->box.rank == box->rank && map->box.reduced == box->reduced;
    for (int d = 0; d < box->rank && same; d++)
        same = map->from[d] == d && map->scale[d] == 1 && map->box.sizes[d] == box->sizes[d];
    return same;
}

/* True if the task works at each point of the merged box, not just once for each row. */
static bool visits_points(const ingot_task *task, const ingot_dim_map *map)
{
    for (int u = 0; u < task->draft.use_count; u++) {
        ingot_use use = task->draft.uses[u];
        ingot_dim_map_apply(map, &use);
        if (ingot_use_moves(&use, map->box.rank) & map->box.reduced)
            return true;
    }
    return false;
}

static const char *check_pair(const ingot_planner *planner, const merger *m,
                              const ingot_touch *const touches[2])
{
    const ingot_box *box = &m->maps[0].box;
    ingot_use uses[2];
    for (int s = 0; s < 2; s++) {
        uses[s] = *touches[s]->use;
        ingot_dim_map_apply(&m->maps[s], &uses[s]);
    }
    if (!ingot_same_elements(&uses[0], &uses[1], box->rank))
        return ingot_are_disjoint(&uses[0], &uses[1], box->rank, box->sizes)
                   ? NULL
                   : "one touches what the other writes at another point";
    int reader = uses[0].writes;
    bool another_pass = box->reduced && !uses[reader].writes &&
                        !(ingot_use_moves(&uses[0], box->rank) & box->reduced) &&
                        m->groups[!reader]->reductions &&
                        visits_points(touches[reader]->task, &m->maps[reader]);
    if (another_pass && m->groups[0]->cost + m->groups[1]->cost > CHEAP_COST &&
        ingot_wanted_chunks(planner, box, true) > 1)
        return "a reduction that is cut into chunks would compute too much twice";
    return NULL;
}

static const char *check_against_smaller(const ingot_planner *planner, const merger *m,
                                         const ingot_touch *touch)
{
    for (const ingot_task *task = m->groups[1]->members; task; task = task->next_member) {
        for (int u = 0; u < task->draft.use_count; u++) {
            const ingot_use *use = &task->draft.uses[u];
            if (use->slot != touch->use->slot || (!use->writes && !touch->use->writes))
                continue;
            const char *why =
                check_pair(planner, m, (const ingot_touch *[]){touch, &task->touches[u]});
            if (why)
                return why;
        }
    }
    return NULL;
}

static const char *check_hazards(ingot_planner *planner, const merger *m)
{
    int mark = ++planner->mark;
    for (int s = 1; s >= 0; s--) {
        for (const ingot_task *task = m->groups[s]->members; task; task = task->next_member) {
            for (int u = 0; u < task->draft.use_count; u++) {
                int slot = task->draft.uses[u].slot;
                const char *why = NULL;
                if (slot != INGOT_NO_SLOT && s == 1)
                    planner->marks[slot] = mark;
                else if (slot != INGOT_NO_SLOT && planner->marks[slot] == mark)
                    why = check_against_smaller(planner, m, &task->touches[u]);
                if (why)
                    return why;
            }
        }
    }
    return NULL;
}

static bool is_inside(const ingot_touch *touch, const merger *m)
{
    return touch && (touch->task->group == m->groups[0] || touch->task->group == m->groups[1]);
}

/* An estimate: assembly takes a group apart again if it is too low. */
static int count_operands(const ingot_planner *planner, const merger *m)
{
    int count = 0;
    for (int s = 0; s < 2; s++) {
        for (const ingot_task *task = m->groups[s]->members; task; task = task->next_member) {
            for (int u = 0; u < task->draft.use_count; u++) {
                const ingot_touch *touch = &task->touches[u];
                const ingot_touch *before = touch->previous;
                if (touch->use->writes)
                    count += ingot_write_escapes(planner, touch, m->groups[0], m->groups[1]);
                else if (!is_inside(touch->last_write, m))
                    count += !is_inside(before, m) || touch->use->indirect ||
                             before->use->layout.offset != touch->use->layout.offset;
            }
        }
    }
    return count;
}

static const char *check_size(const ingot_planner *planner, const merger *m, int *operands)
{
    const ingot_group *a = m->groups[0];
    const ingot_group *b = m->groups[1];
    /* Hoisting and splitting add a few instructions and operands of their own. */
    int max_operands = planner->caps.max_bindings - 2;
    if (a->instrs + b->instrs > INGOT_MAX_INSTRS * 7 / 8 ||
        a->params + b->params > INGOT_MAX_PARAMS || a->axes + b->axes > INGOT_MAX_AXES ||
        a->reductions + b->reductions > MAX_REDUCTIONS)
        return "the kernel would be too long";
    if (a->scatters != b->scatters && (a->scatters ? b : a)->cost > CHEAP_COST)
        return "costly work would wait for a scatter's order";
    *operands = a->operands + b->operands;
    if (*operands > max_operands)
        *operands = count_operands(planner, m);
    return *operands > max_operands ? "the kernel would touch too many tensors" : NULL;
}

/* The results of other groups that only this one keeps in memory. */
static size_t bytes_held_for(const ingot_planner *planner, const ingot_group *group)
{
    size_t bytes = 0;
    for (const ingot_task *task = group->members; task; task = task->next_member) {
        for (int u = 0; u < task->draft.use_count; u++) {
            const ingot_touch *touch = &task->touches[u];
            if (!touch->use->writes && !touch->next && touch->last_write &&
                touch->last_write->task->group != group && !planner->live[touch->use->slot])
                bytes += planner->batch->slots[touch->use->slot].bytes;
        }
    }
    return bytes;
}

static bool needs_later_work(const ingot_group *group, const ingot_group *than)
{
    for (const ingot_edge *edge = group->edges[INGOT_BEFORE].first; edge; edge = edge->next)
        if (edge->task->group != group && edge->task->group->order > than->order)
            return true;
    return false;
}

/* A running total of products, such as the gradient of a weight that a loop uses again and again,
 * would otherwise keep every product until the last is made. */
static bool holds_too_much(const ingot_planner *planner, const ingot_group *first,
                           const ingot_group *second, int slot)
{
    if (!needs_later_work(second, first))
        return false;
    size_t held = bytes_held_for(planner, first);
    return held > FREELY_HELD_BYTES && held >= MAX_HELD_TENSORS * planner->batch->slots[slot].bytes;
}

static ingot_task *merge_members(ingot_task *a, ingot_task *b)
{
    ingot_task *head = NULL;
    ingot_task **tail = &head;
    while (a && b) {
        ingot_task **earlier = a->position < b->position ? &a : &b;
        *tail = *earlier;
        tail = &(*earlier)->next_member;
        *earlier = *tail;
    }
    *tail = a ? a : b;
    return head;
}

static void merge(const merger *m, int operands)
{
    ingot_group *into = m->groups[0];
    ingot_group *from = m->groups[1];
    for (int s = 0; s < 2; s++) {
        bool unchanged = is_identity(&m->maps[s], &m->groups[s]->members->draft.box);
        if (unchanged && s == 0)
            continue;
        for (ingot_task *task = m->groups[s]->members; task; task = task->next_member) {
            task->group = into;
            if (!unchanged)
                ingot_draft_remap(&task->draft, &m->maps[s]);
        }
    }
    into->members = merge_members(into->members, from->members);
    from->members = NULL;
    for (int direction = 0; direction < 2; direction++) {
        ingot_edges *edges = &into->edges[direction];
        if (!from->edges[direction].first)
            continue;
        *(edges->last ? &edges->last->next : &edges->first) = from->edges[direction].first;
        edges->last = from->edges[direction].last;
    }
    into->instrs += from->instrs;
    into->cost += from->cost;
    into->params += from->params;
    into->axes += from->axes;
    into->reductions += from->reductions;
    into->operands = operands;
    into->first_position = (int)ingot_least(into->first_position, from->first_position);
    into->last_position = (int)ingot_greatest(into->last_position, from->last_position);
    into->reach = (int)ingot_least(into->reach, from->reach);
    into->scatters |= from->scatters;
    into->has_slow_loop |= from->has_slow_loop;
}

static bool is_within_reach(const ingot_group *a, const ingot_group *b)
{
    return ingot_greatest(a->last_position, b->last_position) -
               ingot_least(a->first_position, b->first_position) <=
           ingot_least(a->reach, b->reach);
}

/* Returns why not, or NULL once they are merged. */
static const char *try_merge(ingot_planner *planner, const ingot_touch *a, const ingot_touch *b)
{
    if (a->task->group->instrs < b->task->group->instrs)
        return try_merge(planner, b, a);
    merger m = {.groups = {a->task->group, b->task->group}};
    if (!is_within_reach(m.groups[0], m.groups[1]))
        return "the plan would hold more memory than eager execution";
    const ingot_box boxes[] = {a->task->draft.box, b->task->draft.box};
    if (!ingot_align(boxes, (const ingot_use *[]){a->use, b->use}, m.maps))
        return "their loops do not match";
    for (int s = 0; s < 2; s++)
        if (m.groups[s]->scatters &&
            ingot_box_points(&boxes[s]) != ingot_box_points(&m.maps[s].box))
            return "a scatter would be repeated at each point of the row";
    for (int s = 0; s < 2; s++)
        if (m.groups[s]->has_slow_loop && ingot_wants_to_be_epilogue(planner, m.groups[!s]))
            return "one saves more as the epilogue of a product";
    int operands = 0;
    const char *why = check_size(planner, &m, &operands);
    why = why ? why : check_hazards(planner, &m);
    if (why)
        return why;
    int later = m.groups[1]->order > m.groups[0]->order;
    if (holds_too_much(planner, m.groups[!later], m.groups[later], a->use->slot))
        return "its inputs would wait in memory for too long";
    if (!ingot_make_adjacent(planner, m.groups[!later], m.groups[later]))
        return "other work has to run between them";
    merge(&m, operands);
    return NULL;
}

/* Row reductions get the first pick of their neighbours, since they keep a kernel's loops as they
 * are. Tasks that merely share a load get the last. */
typedef enum { PLAIN_EDGES, SLOW_LOOP_EDGES, SHARED_LOADS, ROUND_COUNT } fusion_round;

static bool starts_alike(const ingot_touch *a, const ingot_touch *b)
{
    return !a->use->indirect && !b->use->indirect && a->use->dtype == b->use->dtype &&
           a->use->layout.offset == b->use->layout.offset;
}

static const ingot_touch *partner_of(const ingot_touch *read, fusion_round round)
{
    const ingot_touch *other = round == SHARED_LOADS ? read->previous : read->last_write;
    if (round == SHARED_LOADS) {
        const ingot_box *box = &read->task->draft.box;
        int64_t points = ingot_box_points(box);
        if (points < SHARED_POINTS || ingot_use_elements(read->use, box) < points)
            return NULL;
    }
    /* A complex result is two writes. */
    if (other && !starts_alike(other, read) && other->previous)
        other = other->previous;
    return other && starts_alike(other, read) ? other : NULL;
}

static void consider(ingot_planner *planner, const ingot_touch *read, fusion_round round)
{
    const ingot_touch *other = partner_of(read, round);
    if (!other)
        return;
    const ingot_group *a = other->task->group;
    const ingot_group *b = read->task->group;
    if (a == b || a->cannot_merge || b->cannot_merge ||
        (round == PLAIN_EDGES && (a->has_slow_loop || b->has_slow_loop)))
        return;
    if (round == SLOW_LOOP_EDGES && !a->has_slow_loop && !b->has_slow_loop)
        return;
    const char *why = try_merge(planner, other, read);
    if (why && round != SHARED_LOADS && ingot_debugging(INGOT_DEBUG_PLAN))
        fprintf(stderr, "ingot plan: %s does not fuse with %s: %s\n",
                planner->batch->nodes[read->task->node]->name,
                planner->batch->nodes[other->task->node]->name, why);
}

void ingot_fuse(ingot_planner *planner)
{
    for (fusion_round round = PLAIN_EDGES; round < ROUND_COUNT; round++)
        for (const ingot_task *task = planner->first; task; task = task->next)
            for (int u = 0; u < task->draft.use_count; u++)
                if (!task->draft.uses[u].writes)
                    consider(planner, &task->touches[u], round);
}
