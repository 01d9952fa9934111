/* cache.c: keeps the plans that were used most recently. For a batch that has none, it resizes one
 * of the same form, and asks the planner only if none fits. */
#include "backends/registry.h"
#include "base/error.h"
#include "base/runtime.h"
#include "exec/place.h"

enum {
    BUCKETS = 1024,
    MAX_CACHED_NODES = 1 << 15, /* plans take memory roughly in proportion to their nodes */
    PLAN_OVERHEAD = 8,          /* in nodes */
    MODELS_TRIED = 12,
    MAX_KERNELS = 4096,
    MAX_KERNEL_INSTRS = 1 << 17,
};

static ingot_cached_plan *buckets[BUCKETS];
static ingot_cached_plan *models[BUCKETS]; /* those that can be resized, by form */
static ingot_cached_plan *newest, *oldest;
static int cached_nodes;

static void leave_recency_list(ingot_cached_plan *cached)
{
    *(cached->newer ? &cached->newer->older : &newest) = cached->older;
    *(cached->older ? &cached->older->newer : &oldest) = cached->newer;
}

static void become_newest(ingot_cached_plan *cached)
{
    cached->newer = NULL;
    cached->older = newest;
    *(newest ? &newest->newer : &oldest) = cached;
    newest = cached;
}

static void leave_models(const ingot_cached_plan *cached)
{
    ingot_cached_plan **place = &models[cached->form.low % BUCKETS];
    while (*place != cached)
        place = &(*place)->next_model;
    *place = cached->next_model;
}

static void become_first_model(ingot_cached_plan *cached)
{
    ingot_cached_plan **first = &models[cached->form.low % BUCKETS];
    cached->next_model = *first;
    *first = cached;
}

static void evict_oldest(void)
{
    ingot_cached_plan *cached = oldest;
    ingot_cached_plan **place = &buckets[cached->key.low % BUCKETS];
    while (*place != cached)
        place = &(*place)->next_in_bucket;
    *place = cached->next_in_bucket;
    if (cached->plan->numbers)
        leave_models(cached);
    leave_recency_list(cached);
    cached_nodes -= cached->plan->node_count + PLAN_OVERHEAD;
    ingot_plan_free(cached->plan);
    ingot_free(cached);
}

void ingot_exec_clear(void)
{
    while (oldest)
        evict_oldest();
    ingot_registry_clear_kernels();
}

/* Leaves *out NULL if no plan of that form fits. */
static ingot_error *resize(const ingot_batch *batch, const ingot_target *target, ingot_hash form,
                           const ingot_plan **out)
{
    int tried = 0;
    for (ingot_cached_plan *model = models[form.low % BUCKETS]; model && tried < MODELS_TRIED;
         model = model->next_model) {
        if (!ingot_hash_equal(model->form, form))
            continue;
        tried++;
        ingot_error *err = ingot_plan_resize(model->plan, batch, target, out);
        if (*out) {
            leave_models(model);
            become_first_model(model);
            leave_recency_list(model);
            become_newest(model);
            ingot_rt.stats.plans_resized++;
        }
        if (err || *out)
            return err;
    }
    return NULL;
}

static ingot_error *build(const ingot_batch *batch, const ingot_target *target,
                          const ingot_plan **out)
{
    if (ingot_kernel_count() > MAX_KERNELS || ingot_kernel_instr_count() > MAX_KERNEL_INSTRS)
        ingot_exec_clear();
    ingot_error *err = ingot_plan_build(batch, target, out);
    ingot_rt.stats.plans_built += !err;
    return err;
}

static ingot_hash with_target(ingot_hash hash, const ingot_batch *batch, const ingot_target *target)
{
    ingot_hash_word(&hash, (uint64_t)target->caps.max_bindings << 4 |
                               target->caps.takes_stand_ins << 3 | ingot_is_deterministic() << 2 |
                               target->caps.has_epilogues << 1 | target->caps.updates_in_place);
    ingot_hash_word(&hash, (uint64_t)target->caps.wanted_rows);
    if (target->decomposed)
        ingot_hash_bytes(&hash, target->decomposed, (size_t)batch->node_count);
    return hash;
}

static ingot_error *add_plan(const ingot_batch *batch, const ingot_target *target, ingot_hash key,
                             ingot_cached_plan **out)
{
    ingot_hash form = with_target(ingot_batch_form(batch), batch, target);
    const ingot_plan *plan = NULL;
    /* A resized plan may sum in another order than a new one, and so depends on what ran before. */
    ingot_error *err = ingot_is_deterministic() ? NULL : resize(batch, target, form, &plan);
    err = err || plan ? err : build(batch, target, &plan);
    if (err)
        return err;
    while (oldest && cached_nodes + batch->node_count > MAX_CACHED_NODES)
        evict_oldest();
    size_t step_bytes = sizeof(ingot_best_time[2]) + sizeof(bool);
    ingot_cached_plan *cached =
        ingot_alloc_zeroed(1, sizeof *cached + (size_t)plan->step_count * step_bytes);
    if (!cached) {
        ingot_plan_free(plan);
        return ingot_error_no_memory();
    }
    ingot_cached_plan **bucket = &buckets[key.low % BUCKETS];
    *cached = (ingot_cached_plan){.plan = plan,
                                  .times = (ingot_best_time(*)[2])(cached + 1),
                                  .key = key,
                                  .form = form,
                                  .next_in_bucket = *bucket};
    cached->on_gpu = (bool *)(cached->times + plan->step_count);
    *out = *bucket = cached;
    cached_nodes += plan->node_count + PLAN_OVERHEAD;
    if (plan->numbers)
        become_first_model(cached);
    return NULL;
}

static ingot_error *find_or_build(const ingot_batch *batch, const ingot_target *target,
                                  ingot_cached_plan **out)
{
    ingot_hash key = with_target(batch->key, batch, target);
    ingot_cached_plan *cached = buckets[key.low % BUCKETS];
    while (cached && !ingot_hash_equal(cached->key, key))
        cached = cached->next_in_bucket;
    if (cached) {
        leave_recency_list(cached);
    } else {
        ingot_error *err = add_plan(batch, target, key, &cached);
        if (err)
            return err;
    }
    become_newest(cached);
    *out = cached;
    return NULL;
}

ingot_error *ingot_exec_prepare(const ingot_request *request, ingot_cached_plan **out)
{
    *out = NULL;
    bool *decomposed = NULL;
    ingot_error *err = ingot_place_nodes(request, &decomposed);
    const ingot_engine *gpu = ingot_registry_gpu();
    /* A GPU's limits are the tighter, and the CPU can run whatever keeps to them. */
    ingot_target target = {(gpu ? gpu : ingot_registry_fallback(INGOT_KIND_LOOP))->caps,
                           decomposed};
    err = err ? err : find_or_build(request->batch, &target, out);
    ingot_free(decomposed);
    return !err && ingot_opens_gpu_for((*out)->plan) ? ingot_exec_prepare(request, out) : err;
}
