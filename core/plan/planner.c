/* planner.c: builds plans, and keeps the recent ones. */
#include "plan/planner.h"

#include "base/error.h"
#include "base/runtime.h"
#include "ir/print.h"

enum {
    BUCKETS = 1024,
    MAX_CACHED_NODES = 1 << 15, /* plans take memory roughly in proportion to their nodes */
    PLAN_OVERHEAD = 8,          /* in nodes */
    MAX_KERNELS = 4096,
    MAX_KERNEL_INSTRS = 1 << 17,
};

static ingot_plan *buckets[BUCKETS];
static ingot_plan *newest, *oldest;
static int cached_nodes;

void *ingot_planner_alloc(ingot_planner *planner, ingot_arena *arena, size_t count, size_t size)
{
    void *block = planner->error ? NULL : ingot_arena_alloc(arena, count, size);
    if (!block && !planner->error)
        planner->error = ingot_error_no_memory();
    return block;
}

bool ingot_planner_keep(ingot_planner *planner, const ingot_sketch *sketch, ingot_draft *out)
{
    if (!planner->error && !ingot_sketch_keep(sketch, &planner->arena, out))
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

static void import_node(ingot_planner *planner, int node, ingot_task *task)
{
    const ingot_work *work = planner->batch->nodes[node];
    *task = (ingot_task){.kind = work->kind, .node = node, .position = node + 1};
    ingot_sketch *sketch = planner->sketch;
    ingot_box box = {.rank = work->rank, .reduced = work->reduced};
    memcpy(box.sizes, work->sizes, sizeof box.sizes);
    ingot_sketch_start(sketch, &box);
    sketch->draft.instr_count = work->instr_count;
    sketch->draft.use_count = work->use_count;
    memcpy(sketch->uses, work->uses, (size_t)work->use_count * sizeof *work->uses);
    for (int i = 0; i < work->instr_count; i++) {
        sketch->instrs[i] = work->instrs[i];
        if (work->instrs[i].opcode == INGOT_PARAM || work->instrs[i].opcode == INGOT_INDEX)
            sketch->instrs[i].detail = node;
    }
    for (int u = 0; u < work->use_count; u++)
        if (work->uses[u].slot != INGOT_NO_SLOT)
            planner->last_nodes[work->uses[u].slot] = node;
    if (ingot_planner_keep(planner, sketch, &task->draft))
        ingot_task_insert_after(planner, planner->last, task);
}

static void import_batch(ingot_planner *planner)
{
    size_t nodes = (size_t)planner->batch->node_count;
    size_t slots = (size_t)planner->batch->slot_count;
    ingot_task *tasks = ingot_planner_alloc(planner, &planner->arena, nodes, sizeof *tasks);
    planner->live = ingot_planner_alloc(planner, &planner->arena, slots, sizeof *planner->live);
    planner->marks = ingot_planner_alloc(planner, &planner->arena, slots, sizeof *planner->marks);
    planner->last_nodes =
        ingot_planner_alloc(planner, &planner->arena, slots, sizeof *planner->last_nodes);
    planner->plan->stays_pending =
        ingot_planner_alloc(planner, &planner->plan->arena, nodes, sizeof(bool));
    for (int n = 0; n < planner->batch->node_count && !planner->error; n++)
        import_node(planner, n, &tasks[n]);
}

static void report(const ingot_plan *plan, const ingot_batch *batch)
{
    ingot_text text = {0};
    ingot_text_add(&text, "ingot plan: %d nodes in %d steps\n", plan->node_count, plan->step_count);
    for (int i = 0; i < plan->step_count; i++) {
        const ingot_step *step = &plan->steps[i];
        const ingot_ir *ir = step->kernel ? &step->kernel->ir : NULL;
        ingot_text_add(&text, "  %s", ir ? step->kernel->name : batch->nodes[step->node]->name);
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

static void free_plan(ingot_plan *plan)
{
    ingot_arena arena = plan->arena;
    ingot_arena_free(&arena);
}

static ingot_error *build(const ingot_batch *batch, ingot_plan **out)
{
    static void (*const passes[])(ingot_planner *) = {import_batch,
                                                      ingot_shrink_sums,
                                                      ingot_move_copies,
                                                      ingot_sink_scatters,
                                                      ingot_inline_cheap_tasks,
                                                      ingot_prune,
                                                      ingot_link_tasks,
                                                      ingot_fuse,
                                                      ingot_assemble,
                                                      ingot_find_epilogues,
                                                      ingot_plan_memory};
    static ingot_sketch sketches[2];

    ingot_arena arena = {0};
    ingot_plan *plan = ingot_arena_alloc(&arena, 1, sizeof *plan);
    if (!plan)
        return ingot_error_no_memory();
    *plan = (ingot_plan){.arena = arena, .key = batch->key, .node_count = batch->node_count};
    ingot_planner planner = {.batch = batch,
                             .caps = ingot_engines_caps(),
                             .plan = plan,
                             .sketch = &sketches[0],
                             .spare = &sketches[1]};
    for (size_t p = 0; p < sizeof passes / sizeof *passes && !planner.error; p++)
        passes[p](&planner);
    ingot_arena_free(&planner.arena);
    if (planner.error) {
        free_plan(plan);
        return planner.error;
    }
    ingot_rt.stats.plans_built++;
    if (ingot_debugging(INGOT_DEBUG_PLAN))
        report(plan, batch);
    *out = plan;
    return NULL;
}

static void leave_recency_list(ingot_plan *plan)
{
    *(plan->newer ? &plan->newer->older : &newest) = plan->older;
    *(plan->older ? &plan->older->newer : &oldest) = plan->newer;
}

static void evict_oldest(void)
{
    ingot_plan *plan = oldest;
    ingot_plan **place = &buckets[plan->key.low % BUCKETS];
    while (*place != plan)
        place = &(*place)->next_in_bucket;
    *place = plan->next_in_bucket;
    leave_recency_list(plan);
    cached_nodes -= plan->node_count + PLAN_OVERHEAD;
    free_plan(plan);
}

void ingot_plans_clear(void)
{
    while (oldest)
        evict_oldest();
}

static ingot_error *build_and_cache(const ingot_batch *batch, ingot_plan **out)
{
    if (ingot_kernel_count() > MAX_KERNELS || ingot_kernel_instr_count() > MAX_KERNEL_INSTRS) {
        ingot_plans_clear();
        ingot_kernels_clear();
    }
    while (oldest && cached_nodes + batch->node_count > MAX_CACHED_NODES)
        evict_oldest();
    ingot_error *err = build(batch, out);
    if (err)
        return err;
    ingot_plan **bucket = &buckets[batch->key.low % BUCKETS];
    (*out)->next_in_bucket = *bucket;
    *bucket = *out;
    cached_nodes += batch->node_count + PLAN_OVERHEAD;
    return NULL;
}

ingot_error *ingot_plan_get(const ingot_batch *batch, const ingot_plan **out)
{
    ingot_plan *plan = buckets[batch->key.low % BUCKETS];
    while (plan && !ingot_hash_equal(plan->key, batch->key))
        plan = plan->next_in_bucket;
    if (plan) {
        leave_recency_list(plan);
    } else {
        ingot_error *err = build_and_cache(batch, &plan);
        if (err)
            return err;
    }
    plan->newer = NULL;
    plan->older = newest;
    *(newest ? &newest->newer : &oldest) = plan;
    newest = plan;
    *out = plan;
    return NULL;
}
