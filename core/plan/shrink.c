/* shrink.c: adds only the slice, when a tensor of zeros with one slice set is added to a total.
 *
 * That is the gradient of `x[:, t]`. In a loop over t, whole tensors would cost the square of the
 * length. Adding zeros does one thing: it turns -0 into +0. So the sums stay whole until the total
 * is known to hold no -0, which takes two slices that do not overlap. */
#include "plan/pattern.h"

typedef enum { ANYWHERE, IN_PATCH, NOWHERE } negative_zeros;

typedef struct {
    negative_zeros signs;
    ingot_dtype dtype;       /* of the last write */
    const ingot_task *patch; /* with IN_PATCH: the task that set the slice */
    ingot_task *fill;        /* if it holds just these zeros and that slice, and is still unread */
} history;

static bool are_disjoint(const ingot_task *a, const ingot_task *b)
{
    const ingot_box *box = &a->draft.box;
    return box->rank == b->draft.box.rank &&
           memcmp(box->sizes, b->draft.box.sizes, (size_t)box->rank * sizeof *box->sizes) == 0 &&
           ingot_are_disjoint(ingot_task_target(a), ingot_task_target(b), box->rank, box->sizes);
}

/* What is known about one dtype says nothing about the same bytes as another. */
static history history_of(const history *slots, const ingot_use *use)
{
    return slots[use->slot].dtype == use->dtype ? slots[use->slot] : (history){0};
}

/* A sum is -0 only where both terms are. */
static history sum_of(history a, history b)
{
    if (a.signs == IN_PATCH && b.signs == IN_PATCH && are_disjoint(a.patch, b.patch))
        return (history){.signs = NOWHERE};
    history better = a.signs >= b.signs ? a : b;
    better.fill = NULL;
    return better;
}

static void shrink_to(ingot_task *sum, const ingot_task *patch)
{
    sum->draft.box = patch->draft.box;
    sum->rewritten = true;
    for (int u = 0; u < sum->draft.use_count; u++) {
        sum->draft.uses[u].layout = ingot_task_target(patch)->layout;
        sum->draft.uses[u].covers = false;
    }
}

static history follow_sum(ingot_planner *planner, ingot_task *sum, const ingot_use *const terms[2],
                          const history *slots)
{
    const history known[] = {history_of(slots, terms[0]), history_of(slots, terms[1])};
    for (int t = 0; t < 2; t++) {
        bool into_total =
            terms[!t]->slot == ingot_task_target(sum)->slot && known[!t].signs == NOWHERE;
        if (into_total && known[t].fill && known[t].signs == IN_PATCH &&
            ingot_slot_dies_in(planner, terms[t]->slot, sum)) {
            shrink_to(sum, known[t].patch);
            ingot_task_remove(planner, known[t].fill);
        }
    }
    return sum_of(known[0], known[1]);
}

/* What the only target of `task` holds afterwards. */
static history follow(ingot_planner *planner, ingot_task *task, const history *slots)
{
    const ingot_use *target = ingot_task_target(task);
    const ingot_use *terms[2];
    if (ingot_task_is_whole_sum(planner, task, terms))
        return follow_sum(planner, task, terms, slots);
    if (ingot_task_is_zero_fill(task))
        return (history){.signs = NOWHERE, .fill = task};
    history before = history_of(slots, target);
    if (before.signs != NOWHERE || target->covers)
        return (history){0};
    for (int u = 0; u < task->draft.use_count; u++)
        if (task->draft.uses[u].slot == target->slot && !task->draft.uses[u].writes)
            before.fill = NULL;
    return (history){.signs = IN_PATCH, .patch = task, .fill = before.fill};
}

void ingot_shrink_sums(ingot_planner *planner)
{
    history *slots = ingot_planner_alloc(planner, &planner->arena,
                                         (size_t)planner->batch->slot_count, sizeof *slots);
    for (ingot_task *task = planner->first; task && slots; task = task->next) {
        history after = ingot_task_only_store(task) ? follow(planner, task, slots) : (history){0};
        for (int u = 0; u < task->draft.use_count; u++)
            if (task->draft.uses[u].slot != INGOT_NO_SLOT)
                slots[task->draft.uses[u].slot].fill = NULL;
        for (int u = 0; u < task->draft.use_count; u++) {
            const ingot_use *use = &task->draft.uses[u];
            if (use->writes) {
                slots[use->slot] = after;
                slots[use->slot].dtype = use->dtype;
            }
        }
    }
}
