/* schedule.c: the order of the steps, and the memory that they hold in that order.
 *
 * Fusion moves work in time, and so can keep values in memory for longer than the program did:
 * forty products of one input would all be stored by one kernel. The budget for a plan is what its
 * nodes hold when they run one by one as they were recorded, which eager execution holds too. If no
 * order of the groups keeps to it, the planner tries again. The groups that hold memory at the peak
 * then get a shorter reach: they may merge only tasks that were recorded closer together. */
#include "plan/planner.h"

enum {
    SLACK_BYTES = 16 << 20, /* beyond the budget, as is this share of it */
    SLACK_SHARE = 16,
    WORTH_REORDERING = 8, /* the share of the peak that another order must save */
    SHARPEST_CUT = 8,     /* one attempt divides a reach by no more than this */
    AIMED_ATTEMPTS = 8,   /* after these, every group's reach is cut */
};

typedef struct {
    ingot_group *group;
    int *slots; /* that it needs in memory, each once */
    int slot_count;
    int waits_for; /* edges from groups that have not run */
    bool has_run;
} entry;

typedef struct {
    bool present;
    int users;       /* entries that have not run */
    int user_xor;    /* of their numbers: with one user left, that user's number */
    int first, last; /* the turns at which it was used */
} slot_state;

/* Simulates the groups' use of memory. A turn is a place in the order being tried. */
typedef struct {
    ingot_planner *planner;
    entry *entries; /* in the groups' topological order */
    int count;
    slot_state *slots;
    int *turns;    /* the entries that have run, in order */
    int64_t *held; /* by turn: the bytes in memory while it runs, beyond those at the start */
    int turn_count;
    int64_t bytes, peak;
    int *candidates, candidate_count; /* entries that may now free more than they take */
} scheduler;

static int64_t bytes_of(const ingot_planner *planner, int slot)
{
    return (int64_t)planner->batch->slots[slot].bytes;
}

static void *allocate(ingot_planner *planner, int count, size_t size)
{
    return ingot_planner_alloc(planner, &planner->arena, (size_t)count, size);
}

/* The peak of the nodes as they were recorded. */
static int64_t recorded_peak(ingot_planner *planner)
{
    const ingot_batch *batch = planner->batch;
    int present = ++planner->mark;
    int freed = ++planner->mark;
    int64_t bytes = 0;
    int64_t peak = 0;
    for (int n = 0; n < batch->node_count; n++) {
        const ingot_use *end = batch->nodes[n]->uses + batch->nodes[n]->use_count;
        for (const ingot_use *use = batch->nodes[n]->uses; use < end; use++) {
            if (use->slot == INGOT_NO_SLOT || planner->marks[use->slot] == present)
                continue;
            planner->marks[use->slot] = present;
            bytes += batch->slots[use->slot].has_memory ? 0 : bytes_of(planner, use->slot);
        }
        peak = ingot_greatest(peak, bytes);
        for (const ingot_use *use = batch->nodes[n]->uses; use < end; use++) {
            if (use->slot == INGOT_NO_SLOT || planner->marks[use->slot] == freed ||
                planner->last_nodes[use->slot] != n ||
                batch->slots[use->slot].liveness != INGOT_DEAD)
                continue;
            planner->marks[use->slot] = freed;
            bytes -= bytes_of(planner, use->slot);
        }
    }
    return peak;
}

/* The peak of the tasks before fusion. The earlier passes seldom make that the greater. */
static int64_t unfused_peak(const ingot_planner *planner)
{
    int64_t bytes = 0;
    int64_t peak = 0;
    for (const ingot_task *task = planner->first; task; task = task->next) {
        int64_t freed = 0;
        for (int u = 0; u < task->draft.use_count; u++) {
            int slot = task->draft.uses[u].slot;
            if (slot == INGOT_NO_SLOT)
                continue;
            if (!task->touches[u].previous && !planner->batch->slots[slot].has_memory)
                bytes += bytes_of(planner, slot);
            if (!task->touches[u].next && !planner->live[slot])
                freed += bytes_of(planner, slot);
        }
        peak = ingot_greatest(peak, bytes);
        bytes -= freed;
    }
    return peak;
}

static bool is_in_memory(const ingot_planner *planner, const ingot_touch *touch)
{
    const ingot_group *group = touch->task->group;
    if (touch->task->is_opaque || touch->use->indirect)
        return true;
    if (touch->use->writes)
        return ingot_write_escapes(planner, touch, group, NULL);
    return !touch->last_write || touch->last_write->task->group != group;
}

static void list_slots(ingot_planner *planner, entry *e)
{
    int most = 0;
    for (const ingot_task *task = e->group->members; task; task = task->next_member)
        most += task->draft.use_count;
    e->slots = allocate(planner, most, sizeof *e->slots);
    int mark = ++planner->mark;
    for (const ingot_task *task = e->group->members; task && e->slots; task = task->next_member) {
        for (int u = 0; u < task->draft.use_count; u++) {
            int slot = task->draft.uses[u].slot;
            if (slot == INGOT_NO_SLOT || planner->marks[slot] == mark ||
                !is_in_memory(planner, &task->touches[u]))
                continue;
            planner->marks[slot] = mark;
            e->slots[e->slot_count++] = slot;
        }
    }
}

static void start(scheduler *s)
{
    for (int slot = 0; slot < s->planner->batch->slot_count; slot++)
        s->slots[slot] =
            (slot_state){.present = s->planner->batch->slots[slot].has_memory, .first = -1};
    for (int e = 0; e < s->count; e++) {
        s->entries[e].has_run = false;
        for (int i = 0; i < s->entries[e].slot_count; i++) {
            s->slots[s->entries[e].slots[i]].users++;
            s->slots[s->entries[e].slots[i]].user_xor ^= e;
        }
    }
    s->bytes = s->peak = s->turn_count = 0;
}

static void run(scheduler *s, int number)
{
    entry *e = &s->entries[number];
    int64_t freed = 0;
    for (int i = 0; i < e->slot_count; i++) {
        slot_state *slot = &s->slots[e->slots[i]];
        if (!slot->present) {
            s->bytes += bytes_of(s->planner, e->slots[i]);
            slot->first = s->turn_count;
        }
        slot->present = true;
        slot->last = s->turn_count;
        slot->user_xor ^= number;
        if (--slot->users == 0 && !s->planner->live[e->slots[i]])
            freed += bytes_of(s->planner, e->slots[i]);
    }
    s->peak = ingot_greatest(s->peak, s->bytes);
    s->held[s->turn_count] = s->bytes;
    s->turns[s->turn_count++] = number;
    s->bytes -= freed;
    e->has_run = true;
}

static int64_t run_in_order(scheduler *s)
{
    start(s);
    for (int e = 0; e < s->count; e++)
        run(s, e);
    return s->peak;
}

static bool frees_what_it_takes(const scheduler *s, const entry *e)
{
    int64_t taken = 0;
    int64_t freed = 0;
    for (int i = 0; i < e->slot_count; i++) {
        const slot_state *slot = &s->slots[e->slots[i]];
        taken += slot->present ? 0 : bytes_of(s->planner, e->slots[i]);
        if (slot->users == 1 && !s->planner->live[e->slots[i]])
            freed += bytes_of(s->planner, e->slots[i]);
    }
    return freed > 0 && freed >= taken;
}

/* Adds `change` to what the groups after it wait for. Those now ready become candidates. */
static void count_edges(scheduler *s, const ingot_group *group, int change)
{
    for (const ingot_edge *edge = group->edges[INGOT_AFTER].first; edge; edge = edge->next) {
        if (edge->task->group == group)
            continue;
        int next = edge->task->group->order;
        s->entries[next].waits_for += change;
        if (s->entries[next].waits_for == 0)
            s->candidates[s->candidate_count++] = next;
    }
}

static void run_and_find_candidates(scheduler *s, int number)
{
    const entry *e = &s->entries[number];
    run(s, number);
    for (int i = 0; i < e->slot_count; i++)
        if (s->slots[e->slots[i]].users == 1)
            s->candidates[s->candidate_count++] = s->slots[e->slots[i]].user_xor;
    count_edges(s, e->group, -1);
}

/* In order too, but a group that frees as much as it takes runs as soon as it can. */
static int64_t run_freeing_first(scheduler *s)
{
    start(s);
    for (int e = 0; e < s->count; e++)
        count_edges(s, s->entries[e].group, 1);
    for (int e = s->count - 1; e >= 0; e--)
        if (!s->entries[e].waits_for)
            s->candidates[s->candidate_count++] = e;
    for (int next = 0; next < s->count; next++) {
        while (s->candidate_count) {
            int number = s->candidates[--s->candidate_count];
            const entry *e = &s->entries[number];
            if (!e->has_run && !e->waits_for && frees_what_it_takes(s, e))
                run_and_find_candidates(s, number);
        }
        if (!s->entries[next].has_run)
            run_and_find_candidates(s, next);
    }
    return s->peak;
}

static int span_of(const ingot_group *group)
{
    return group->last_position - group->first_position;
}

/* Whether it stores, or is the last to read, a value that is in memory while the budget is passed.
 * `excesses` counts such turns before each turn. */
static bool is_guilty(const scheduler *s, int turn, const int *excesses)
{
    const entry *e = &s->entries[s->turns[turn]];
    for (int i = 0; i < e->slot_count; i++) {
        const slot_state *slot = &s->slots[e->slots[i]];
        bool lives_on = s->planner->live[e->slots[i]];
        int end = lives_on ? s->count : slot->last + 1;
        if ((slot->first == turn || (slot->last == turn && !lives_on)) &&
            excesses[end] > excesses[ingot_greatest(slot->first, 0)])
            return true;
    }
    return false;
}

/* Returns false if nothing is left to cut. */
static bool cut_reaches(scheduler *s, int64_t budget, bool aims)
{
    ingot_planner *planner = s->planner;
    int *excesses = allocate(planner, s->count + 1, sizeof *excesses);
    if (!excesses)
        return false;
    for (int turn = 0; turn < s->count; turn++)
        excesses[turn + 1] = excesses[turn] + (s->held[turn] > budget);
    int widest = 0;
    for (int turn = 0; turn < s->count; turn++)
        if (!aims || is_guilty(s, turn, excesses))
            widest = (int)ingot_greatest(widest, span_of(s->entries[s->turns[turn]].group));
    if (!widest)
        return aims && cut_reaches(s, budget, false);

    /* In a loop, what a group holds grows with the rounds that it spans. */
    int64_t in_proportion = (int64_t)((double)widest * (double)budget / (double)s->peak);
    int reach = (int)ingot_least(widest / 2, ingot_greatest(in_proportion, widest / SHARPEST_CUT));
    for (int turn = 0; turn < s->count; turn++) {
        const ingot_group *group = s->entries[s->turns[turn]].group;
        if (aims && (span_of(group) <= reach || !is_guilty(s, turn, excesses)))
            continue;
        for (const ingot_task *task = group->members; task; task = task->next_member)
            ingot_limit_reach(planner, task->node, reach);
    }
    return true;
}

/* Lists the groups in planner->groups, and numbers them so. */
static void list_groups(ingot_planner *planner)
{
    ingot_group **groups = (ingot_group **)allocate(planner, planner->task_count, sizeof(void *));
    if (!groups)
        return;
    for (const ingot_task *task = planner->first; task; task = task->next)
        groups[task->group->order] = task->group;
    planner->groups = groups;
    for (int i = 0; i < planner->task_count; i++) {
        if (groups[i]) {
            groups[i]->order = planner->group_count;
            groups[planner->group_count++] = groups[i];
        }
    }
}

static bool is_too_small_to_matter(const ingot_batch *batch)
{
    size_t bytes = 0;
    for (int s = 0; s < batch->slot_count && bytes <= SLACK_BYTES; s++)
        bytes += batch->slots[s].has_memory ? 0 : batch->slots[s].bytes;
    return bytes <= SLACK_BYTES;
}

void ingot_schedule_groups(ingot_planner *planner)
{
    list_groups(planner);
    if (is_too_small_to_matter(planner->batch))
        return;
    int count = planner->group_count;
    int slots = planner->batch->slot_count;
    scheduler s = {planner,
                   .entries = allocate(planner, count, sizeof *s.entries),
                   .count = count,
                   .slots = allocate(planner, slots, sizeof *s.slots),
                   .turns = allocate(planner, count, sizeof *s.turns),
                   .held = allocate(planner, count, sizeof *s.held),
                   .candidates = allocate(planner, count + slots, sizeof *s.candidates)};
    for (int e = 0; e < count && !planner->error; e++) {
        s.entries[e].group = planner->groups[e];
        list_slots(planner, &s.entries[e]);
    }
    if (planner->error)
        return;
    int64_t budget = ingot_greatest(recorded_peak(planner), unfused_peak(planner));
    budget += budget / SLACK_SHARE + SLACK_BYTES;

    /* The order of the recording tends to use a value while it is still in the processor's cache.
     */
    int64_t plain = run_in_order(&s);
    int64_t saved = plain - run_freeing_first(&s);
    if (saved <= (plain > budget ? 0 : plain / WORTH_REORDERING))
        run_in_order(&s);
    for (int turn = 0; turn < count; turn++)
        planner->groups[turn] = s.entries[s.turns[turn]].group;
    planner->must_retry =
        s.peak > budget && cut_reaches(&s, budget, planner->attempt < AIMED_ATTEMPTS);
}

static void find_lifetimes(ingot_plan *plan)
{
    for (int s = 0; s < plan->slot_count; s++) {
        ingot_plan_slot *slot = &plan->slots[s];
        slot->first_step = slot->last_step = slot->last_write = INGOT_NO_STEP;
    }
    for (int i = 0; i < plan->step_count; i++) {
        for (int b = 0; b < plan->steps[i].slot_count; b++) {
            ingot_plan_slot *slot = &plan->slots[plan->steps[i].slots[b]];
            slot->first_step = slot->first_step == INGOT_NO_STEP ? i : slot->first_step;
            slot->last_step = i;
            slot->last_write = plan->steps[i].stored >> b & 1 ? i : slot->last_write;
        }
    }
}

void ingot_measure_memory(ingot_planner *planner)
{
    ingot_plan *plan = planner->plan;
    int64_t *changes = allocate(planner, plan->step_count + 1, sizeof *changes);
    if (!changes)
        return;
    find_lifetimes(plan);
    for (int s = 0; s < plan->slot_count; s++) {
        const ingot_plan_slot *slot = &plan->slots[s];
        if (slot->first_step == INGOT_NO_STEP)
            continue;
        bool is_new = s >= planner->batch->slot_count || !planner->batch->slots[s].has_memory;
        int64_t bytes = (int64_t)(is_new ? ingot_memory_footprint(slot->bytes) : slot->bytes);
        changes[slot->first_step] += is_new ? bytes : 0;
        /* A routine's operands are still being read while its epilogue writes. */
        if (slot->dies)
            changes[slot->last_step + 1 + plan->steps[slot->last_step].has_epilogue] -= bytes;
    }
    for (int i = 0; i <= plan->step_count; i++) {
        plan->kept_bytes += changes[i];
        plan->peak_bytes = ingot_greatest(plan->peak_bytes, plan->kept_bytes);
    }
}
