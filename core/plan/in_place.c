/* in_place.c: has a kernel write its result over a large input that dies in it.
 *
 * A lowering may store what PyTorch's kernel does not: addmm stores its product, and then the sum.
 * Computed in place, the two take the memory of one. The steps before then build the input in the
 * result's slot. */
#include "plan/planner.h"

/* A kernel that works in place is another kernel to compile, so small savings are left alone. */
enum { WORTH_SHARING_BYTES = 16 << 20 };

static bool is_new_and_large(const ingot_planner *planner, const ingot_use *use)
{
    if (use->slot == INGOT_NO_SLOT)
        return false;
    const ingot_slot *slot = &planner->batch->slots[use->slot];
    return !slot->has_memory && slot->bytes >= WORTH_SHARING_BYTES;
}

/* Whether it is the draft's only use of its slot. */
static bool is_alone(const ingot_draft *draft, const ingot_use *use)
{
    for (const ingot_use *other = draft->uses; other < draft->uses + draft->use_count; other++)
        if (other != use && other->slot == use->slot)
            return false;
    return true;
}

static ingot_use *find_dying_input(const ingot_planner *planner, const ingot_draft *draft,
                                   const ingot_use *result, int group)
{
    const ingot_slot *slots = planner->batch->slots;
    for (ingot_use *use = draft->uses; use < draft->uses + draft->use_count; use++)
        if (!use->writes && is_new_and_large(planner, use) && !planner->live[use->slot] &&
            planner->spans[use->slot].last == group &&
            slots[use->slot].bytes == slots[result->slot].bytes &&
            ingot_same_elements(use, result, draft->box.rank) && is_alone(draft, use))
            return use;
    return NULL;
}

void ingot_find_spans(ingot_planner *planner)
{
    planner->spans = ingot_planner_alloc(
        planner, &planner->arena, (size_t)planner->batch->slot_count, sizeof *planner->spans);
    for (int g = 0; planner->spans && g < planner->group_count; g++) {
        for (const ingot_task *task = planner->groups[g]->members; task; task = task->next_member) {
            for (int u = 0; u < task->draft.use_count; u++) {
                int slot = task->draft.uses[u].slot;
                if (slot == INGOT_NO_SLOT)
                    continue;
                ingot_span *span = &planner->spans[slot];
                *span = (ingot_span){.first = span->is_used ? span->first : g, g, .is_used = true};
            }
        }
    }
}

void ingot_write_in_place(ingot_planner *planner, ingot_draft *draft, int group)
{
    if (!planner->caps.updates_in_place || draft->box.reduced)
        return;
    for (ingot_use *result = draft->uses; result < draft->uses + draft->use_count; result++) {
        if (!result->covers || !is_new_and_large(planner, result) ||
            planner->spans[result->slot].first != group || !is_alone(draft, result))
            continue;
        ingot_use *input = find_dying_input(planner, draft, result, group);
        if (input) {
            planner->spans[input->slot].is_moved = true;
            planner->spans[input->slot].moved_to = result->slot;
            input->slot = result->slot;
        }
    }
}

static int final_slot(const ingot_planner *planner, int slot)
{
    if (slot == INGOT_NO_SLOT || slot >= planner->batch->slot_count)
        return slot;
    ingot_span *span = &planner->spans[slot];
    return span->is_moved ? span->moved_to = final_slot(planner, span->moved_to) : slot;
}

void ingot_move_earlier_steps(ingot_planner *planner)
{
    const ingot_slot *slots = planner->batch->slots;
    /* From the end, so that each chain of moves is followed once. */
    for (int i = planner->plan->step_count - 1; i >= 0; i--) {
        ingot_step *step = &planner->plan->steps[i];
        for (int b = 0; b < step->slot_count; b++)
            step->slots[b] = final_slot(planner, step->slots[b]);
        for (ingot_use *use = step->uses; use < step->uses + step->use_count; use++) {
            int slot = final_slot(planner, use->slot);
            if (slot != use->slot)
                use->layout.offset = ingot_sum(
                    use->layout.offset, ingot_difference(slots[use->slot].base, slots[slot].base));
            use->slot = slot;
        }
    }
}
