/* planner.c: runs the passes, and what they share. */
#include "plan/planner.h"

#include <limits.h>

#include "base/error.h"
#include "base/runtime.h"
#include "ir/print.h"

void *ingot_planner_alloc(ingot_planner *planner, ingot_arena *arena, size_t count, size_t size)
{
    void *block = planner->error ? NULL : ingot_arena_alloc(arena, count, size);
    if (!block && !planner->error)
        planner->error = ingot_error_no_memory();
    return block;
}

bool ingot_planner_keep(ingot_planner *planner, const ingot_draft_writer *writer, ingot_draft *out)
{
    if (!planner->error && !ingot_writer_keep(writer, &planner->arena, out))
        planner->error = ingot_error_no_memory();
    return !planner->error;
}

void ingot_task_insert_after(ingot_planner *planner, ingot_task *place, ingot_task *task)
{
    task->previous = place;
    task->next = place ? place->next : planner->first;
    *(place ? &place->next : &planner->first) = task;
    *(task->next ? &task->next->previous : &planner->last) = task;
    planner->task_count++;
}

void ingot_task_remove(ingot_planner *planner, ingot_task *task)
{
    *(task->previous ? &task->previous->next : &planner->first) = task->next;
    *(task->next ? &task->next->previous : &planner->last) = task->previous;
    planner->task_count--;
}

void ingot_limit_reach(ingot_planner *planner, int node, int reach)
{
    ingot_workspace *workspace = planner->workspace;
    if (!workspace->reaches) {
        workspace->reaches = ingot_alloc((size_t)planner->batch->node_count * sizeof(int));
        for (int n = 0; workspace->reaches && n < planner->batch->node_count; n++)
            workspace->reaches[n] = INT_MAX;
    }
    if (workspace->reaches)
        workspace->reaches[node] = (int)ingot_least(workspace->reaches[node], reach);
    else if (!planner->error)
        planner->error = ingot_error_no_memory();
}

static void report(const ingot_plan *plan)
{
    ingot_text text = {0};
    ingot_text_add(&text, "ingot plan: %d nodes in %d steps, which take up to %lld bytes\n",
                   plan->node_count, plan->step_count, (long long)plan->peak_bytes);
    for (int i = 0; i < plan->step_count; i++) {
        const ingot_step *step = &plan->steps[i];
        const ingot_ir *ir = step->kernel ? &step->kernel->ir : NULL;
        ingot_text_add(&text, "  %s", step->name);
        for (int d = 0; ir && d < ir->rank; d++)
            ingot_text_add(&text, "%s%lld%s", d ? " x " : ": ", (long long)step->sizes[d],
                           ingot_ir_reduced(ir) >> d & 1 ? " reduced" : "");
        ingot_text_add(&text, "; reads %lld bytes, writes %lld\n", (long long)step->bytes_read,
                       (long long)step->bytes_written);
        if (ir && ingot_debugging(INGOT_DEBUG_SOURCE))
            ingot_print_listing(&text, ir->instrs, ir->instr_count);
    }
    ingot_text_report(&text);
}

void *ingot_plan_keep(ingot_planner *planner, const void *array, int count, size_t size)
{
    void *kept = ingot_planner_alloc(planner, &planner->plan->arena, (size_t)count, size);
    return kept && count ? memcpy(kept, array, (size_t)count * size) : kept;
}

static void finish_plan(ingot_planner *planner)
{
    ingot_plan *plan = planner->plan;
    plan->holders = ingot_plan_keep(planner, &(int){1}, 1, sizeof(int));
    ingot_find_epilogues(planner);
    ingot_measure_memory(planner);
    for (int i = 0; i < plan->step_count; i++)
        plan->nominal_seconds += ingot_rates_price(&ingot_nominal_rates, &plan->steps[i].cost, 1);
}

/* They have grown in the planner's arena. */
static void keep_steps_and_slots(ingot_planner *planner)
{
    ingot_plan *plan = planner->plan;
    plan->steps = ingot_plan_keep(planner, plan->steps, plan->step_count, sizeof *plan->steps);
    plan->slots = ingot_plan_keep(planner, plan->slots, plan->slot_count, sizeof *plan->slots);
}

void ingot_plan_free(const ingot_plan *plan)
{
    if (plan->holders && --*plan->holders)
        return;
    if (plan->model)
        ingot_plan_free(plan->model);
    ingot_arena arena = plan->arena;
    ingot_arena_free(&arena);
}

static void start_plan(ingot_planner *planner)
{
    ingot_arena arena = {0};
    planner->plan = ingot_planner_alloc(planner, &arena, 1, sizeof *planner->plan);
    if (planner->plan)
        *planner->plan = (ingot_plan){.arena = arena, .node_count = planner->batch->node_count};
}

/* Leaves `plan` NULL unless it succeeds. */
static void attempt_plan(ingot_planner *planner)
{
    static void (*const passes[])(ingot_planner *) = {
        ingot_import,
        ingot_shrink_sums,
        ingot_move_copies,
        ingot_sink_scatters,
        ingot_inline_cheap_tasks,
        ingot_prune,
        ingot_link_tasks,
        ingot_fuse,
        ingot_schedule_groups,
        ingot_adjoin_epilogues,
        ingot_assemble,
        ingot_fuse_prologues,
        keep_steps_and_slots,
        ingot_keep_facts,
        finish_plan,
    };
    start_plan(planner);
    ingot_facts_start();
    for (size_t p = 0; p < sizeof passes / sizeof *passes && planner->plan; p++) {
        passes[p](planner);
        if (planner->error || planner->must_retry) {
            ingot_plan_free(planner->plan);
            planner->plan = NULL;
        }
    }
    ingot_arena_free(&planner->arena);
}

ingot_error *ingot_plan_build(const ingot_batch *batch, const ingot_target *target,
                              const ingot_plan **out)
{
    *out = NULL;
    ingot_workspace *workspace = ingot_alloc(sizeof *workspace);
    if (!workspace)
        return ingot_error_no_memory();
    workspace->reaches = NULL;
    ingot_error *err = NULL;
    for (int attempt = 0; !*out && !err; attempt++) {
        ingot_planner planner = {.batch = batch,
                                 .decomposed = target->decomposed,
                                 .caps = target->caps,
                                 .attempt = attempt,
                                 .workspace = workspace,
                                 .writer = &workspace->writers[0],
                                 .spare = &workspace->writers[1]};
        attempt_plan(&planner);
        *out = planner.plan;
        err = planner.error;
    }
    ingot_free(workspace->reaches);
    ingot_free(workspace);
    ingot_facts_free();
    if (*out && ingot_debugging(INGOT_DEBUG_PLAN))
        report(*out);
    return err;
}

ingot_error *ingot_plan_resize(const ingot_plan *model, const ingot_batch *batch,
                               const ingot_target *target, const ingot_plan **out)
{
    ingot_planner planner = {.batch = batch, .caps = target->caps};
    start_plan(&planner);
    bool fits = planner.plan && ingot_resize_steps(&planner, model);
    if (fits)
        finish_plan(&planner);
    *out = fits && !planner.error ? planner.plan : NULL;
    if (planner.plan && !*out)
        ingot_plan_free(planner.plan);
    ingot_arena_free(&planner.arena);
    return planner.error;
}
