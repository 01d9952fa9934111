/* sink.c: turns a sum of sparse tables into one table that takes all their scatter-adds.
 *
 * The gradient of a lookup is a table of zeros with a few rows added, and autograd sums such
 * tables. Adding the rows straight to the sum saves filling and reading all but one of them.
 * A dense sum is left alone: added one by one to a running total, terms could be rounded away. */
#include "base/dtype.h"
#include "plan/pattern.h"

enum { MAX_MOVED = 64 }; /* keeps a long chain of sums linear */

/* How many terms the scatters may add to each element of a table. With more, filling and reading
 * the table is a small part of the work. */
enum { MAX_TERMS_PER_ELEMENT = 4 };

typedef struct {
    int uses_left;
    int written_at;
    ingot_dtype dtype;
    bool sparse; /* it holds zeros, plus `scatters`, and nobody has read that */
    ingot_task *scatters, *last_scatter;
} history;

static void count_uses(history *slots, const ingot_draft *draft, int change)
{
    for (int u = 0; u < draft->use_count; u++)
        if (draft->uses[u].slot != INGOT_NO_SLOT)
            slots[draft->uses[u].slot].uses_left += change;
}

static bool is_scatter_add(const ingot_task *task)
{
    const ingot_draft *draft = &task->draft;
    int writes = 0;
    for (int u = 0; u < draft->use_count; u++)
        writes += draft->uses[u].writes;
    if (task->is_opaque || writes != 1)
        return false;
    const ingot_instr *last = &draft->instrs[draft->instr_count - 1];
    return last->opcode == INGOT_SCATTER && last->detail;
}

static bool can_sink(const ingot_planner *planner, const history *slots, int slot, int sum_slot)
{
    const history *term = &slots[slot];
    bool dies = term->uses_left == 1 && planner->batch->slots[slot].liveness == INGOT_DEAD;
    if (!term->sparse || !term->scatters || (!dies && slot != sum_slot))
        return false;
    int64_t elements = (int64_t)planner->batch->slots[slot].bytes / ingot_dtype_size(term->dtype);
    int64_t terms = 0;
    int count = 0;
    for (const ingot_task *scatter = term->scatters; scatter; scatter = scatter->next_scatter) {
        terms += ingot_box_points(&scatter->draft.box);
        if (++count > MAX_MOVED || terms > MAX_TERMS_PER_ELEMENT * elements ||
            ingot_task_target(scatter)->dtype != term->dtype)
            return false;
        for (int u = 0; u < scatter->draft.use_count; u++) {
            const ingot_use *input = &scatter->draft.uses[u];
            if (!input->writes && input->slot != INGOT_NO_SLOT &&
                (input->slot == sum_slot || slots[input->slot].written_at >= scatter->position))
                return false;
        }
    }
    return true;
}

/* The scatters come to stand after `place`, where the main loop meets them again. */
static ingot_task *move_scatters(ingot_planner *planner, history *slots, int slot,
                                 const ingot_task *sum, ingot_task *place)
{
    for (ingot_task *scatter = slots[slot].scatters; scatter; scatter = scatter->next_scatter) {
        ingot_task_remove(planner, scatter);
        ingot_task_insert_after(planner, place, scatter);
        scatter->position = sum->position;
        ingot_task_target(scatter)->slot = ingot_task_target(sum)->slot;
        count_uses(slots, &scatter->draft, 1);
        place = scatter;
    }
    slots[slot].sparse = false;
    return place;
}

/* Returns true if the task has become unnecessary. */
static bool sink_into(ingot_planner *planner, history *slots, ingot_task *task)
{
    const ingot_use *loads[2];
    if (!ingot_task_is_whole_sum(planner, task, loads))
        return false;
    const ingot_use result = *ingot_task_target(task);
    const int terms[] = {loads[0]->slot, loads[1]->slot};
    /* A narrow table rounds after each term, so the grouping of its terms would show. */
    if (ingot_value_type(result.dtype) != result.dtype)
        return false;
    for (int t = 0; t < 2; t++)
        if (slots[terms[t]].dtype != result.dtype ||
            !can_sink(planner, slots, terms[t], result.slot))
            return false;

    ingot_task *place = task;
    for (int t = 0; t < 2; t++)
        if (terms[t] != result.slot)
            place = move_scatters(planner, slots, terms[t], task, place);
    if (terms[0] == result.slot || terms[1] == result.slot)
        return true;

    ingot_draft_writer *writer = planner->writer;
    ingot_writer_start(writer, &task->draft.box);
    ingot_instr zero = {.opcode = INGOT_CONST,
                        .type = result.dtype,
                        .args = {INGOT_NO_VALUE, INGOT_NO_VALUE, INGOT_NO_VALUE}};
    ingot_writer_store(writer, &result, ingot_writer_add(writer, zero));
    task->rewritten = true;
    ingot_planner_keep(planner, writer, &task->draft);
    return false;
}

static void note(history *slots, ingot_task *task)
{
    bool adds = is_scatter_add(task);
    for (int u = 0; u < task->draft.use_count; u++) {
        const ingot_use *use = &task->draft.uses[u];
        if (use->slot == INGOT_NO_SLOT)
            continue;
        slots[use->slot].sparse &= adds && use->writes;
        if (use->writes)
            slots[use->slot].written_at = task->position;
    }
    if (ingot_task_is_zero_fill(task)) {
        history *zeros = &slots[ingot_task_target(task)->slot];
        zeros->sparse = true;
        zeros->dtype = ingot_task_target(task)->dtype;
        zeros->scatters = NULL;
    } else if (adds && slots[ingot_task_target(task)->slot].sparse) {
        history *zeros = &slots[ingot_task_target(task)->slot];
        *(zeros->scatters ? &zeros->last_scatter->next_scatter : &zeros->scatters) = task;
        zeros->last_scatter = task;
        task->next_scatter = NULL;
    }
}

void ingot_sink_scatters(ingot_planner *planner)
{
    history *slots = ingot_planner_alloc(planner, &planner->arena,
                                         (size_t)planner->batch->slot_count, sizeof *slots);
    if (!slots)
        return;
    for (const ingot_task *task = planner->first; task; task = task->next)
        count_uses(slots, &task->draft, 1);
    for (ingot_task *task = planner->first; task && !planner->error; task = task->next) {
        ingot_draft original = task->draft;
        if (sink_into(planner, slots, task))
            ingot_task_remove(planner, task);
        else
            note(slots, task);
        count_uses(slots, &original, -1);
    }
}
