/* run.c: replays a plan on a batch's buffers and parameters. */
#include "base/alloc.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/runtime.h"
#include "engine/engines.h"
#include "observe/observe.h"
#include "plan/plan.h"

typedef struct {
    const ingot_plan *plan;
    const ingot_batch *batch;
    bool *on_gpu;  /* by step; NULL without a GPU */
    bool too_soon; /* a kernel is still being built, so the GPU only prepares the remaining steps */
} replay;

/* A step on its memories. Only the part for its kind is filled in. */
typedef struct {
    ingot_memory *memories[INGOT_MAX_OPERANDS];
    ingot_matmul matmul;
    ingot_launch launch;
    ingot_layout layouts[INGOT_MAX_OPERANDS];
    ingot_scalar params[INGOT_MAX_PARAMS];
} bound_step;

static ingot_memory **memory_of(const replay *r, int slot)
{
    return slot < r->batch->slot_count ? r->batch->slots[slot].memory : &r->plan->temporaries[slot];
}

/* Takes all the memory at once, so that running out leaves every node pending and no tensor half
 * updated. New blocks wait among the temporaries until all are there. */
static ingot_error *reserve(const replay *r)
{
    const ingot_plan *plan = r->plan;
    ingot_error *err = NULL;
    for (int s = 0; s < plan->slot_count && !err; s++) {
        const ingot_plan_slot *slot = &plan->slots[s];
        if (slot->first_step != INGOT_NO_STEP && slot->donor == INGOT_NO_SLOT && !*memory_of(r, s))
            err = ingot_memory_acquire(slot->bytes, &plan->temporaries[s]);
    }
    for (int s = 0; s < plan->slot_count; s++) {
        ingot_memory *memory = plan->temporaries[s];
        if (!memory)
            continue;
        plan->temporaries[s] = NULL;
        if (err)
            ingot_memory_release(memory);
        else
            *memory_of(r, s) = memory;
    }
    return err;
}

static void inherit_memory(const replay *r, const ingot_step *step, ingot_memory **memories)
{
    for (int b = 0; b < step->slot_count; b++) {
        ingot_memory **memory = memory_of(r, step->slots[b]);
        if (!*memory) {
            ingot_memory **donor = memory_of(r, r->plan->slots[step->slots[b]].donor);
            *memory = *donor;
            *donor = NULL;
            ingot_memory_recycle(*memory);
        }
        memories[b] = *memory;
    }
}

static void release_dead(const replay *r, int index)
{
    const ingot_step *step = &r->plan->steps[index];
    for (int b = 0; b < step->slot_count; b++) {
        const ingot_plan_slot *slot = &r->plan->slots[step->slots[b]];
        if (slot->dies && !slot->lends && slot->last_step == index) {
            ingot_memory **memory = memory_of(r, step->slots[b]);
            ingot_memory_release(*memory);
            *memory = NULL;
        }
    }
}

static void bind_launch(const replay *r, const ingot_step *step, bound_step *out)
{
    const ingot_ir *ir = &step->kernel->ir;
    for (int o = 0; o < ir->operand_count; o++) {
        const ingot_operand *operand = &ir->operands[o];
        ingot_layout *layout = &out->layouts[o];
        *layout = step->layouts[o];
        if (operand->binding == INGOT_NO_BINDING)
            continue;
        int slot = step->slots[operand->binding];
        if (slot < r->batch->slot_count)
            layout->offset += r->batch->slots[slot].base;
        layout->offset >>= __builtin_ctzll((uint64_t)ingot_dtype_size(operand->dtype));
    }
    for (int p = 0; p < ir->param_count; p++)
        out->params[p] = r->batch->nodes[step->params[p].node]->params[step->params[p].index];
    out->launch = (ingot_launch){.kernel = step->kernel,
                                 .sizes = step->sizes,
                                 .memories = out->memories,
                                 .overwritten = step->overwritten,
                                 .layouts = out->layouts,
                                 .params = out->params,
                                 .axes = step->axes};
}

static void bind_matmul(const ingot_work *work, bound_step *out)
{
    out->matmul = (ingot_matmul){.dtype = work->uses[0].dtype,
                                 .batch = work->sizes[0],
                                 .m = work->sizes[1],
                                 .n = work->sizes[2],
                                 .k = work->sizes[3]};
    for (int u = 0; u < 3; u++) {
        out->matmul.memories[u] = out->memories[u];
        out->matmul.layouts[u] = work->uses[u].layout;
    }
}

static void bind_step(const replay *r, const ingot_step *step, bound_step *out)
{
    inherit_memory(r, step, out->memories);
    if (step->kind == INGOT_WORK_LOOP)
        bind_launch(r, step, out);
    else if (step->kind == INGOT_WORK_MATMUL)
        bind_matmul(r->batch->nodes[step->node], out);
}

static ingot_error *run_host_op(const ingot_work *work, ingot_memory *const *memories)
{
    const ingot_host_op *call = work->host_op;
    for (int u = 0; u < work->use_count; u++) {
        ingot_error *err =
            ingot_memory_for_host(memories[u], work->uses[u].writes ? INGOT_OVERWRITE : INGOT_READ);
        if (err)
            return err;
        call->tensors[u]->buffer = memories[u]->host;
    }
    return ingot_rt.host.run_op(call->op, call->args, call->arg_count, call->results,
                                call->result_count);
}

static ingot_error *run_on_cpu(const replay *r, const ingot_step *step, const bound_step *bound)
{
    ingot_engine *cpu = ingot_engine_get(INGOT_ENGINE_CPU);
    if (step->kind == INGOT_WORK_LOOP)
        return cpu->vtable->launch(cpu, &bound->launch);
    if (step->kind == INGOT_WORK_MATMUL)
        return cpu->vtable->matmul(cpu, &bound->matmul);
    return run_host_op(r->batch->nodes[step->node], bound->memories);
}

static ingot_answer offer(replay *r, const ingot_gpu_job *job)
{
    ingot_answer answer = r->too_soon ? ingot_gpu_prepare(ingot_chosen.gpu, job)
                                      : ingot_gpu_offer(ingot_chosen.gpu, job);
    r->too_soon |= answer == INGOT_LATER;
    return r->too_soon && answer == INGOT_TAKEN ? INGOT_LATER : answer;
}

/* Returns how many steps the GPU took, from step i on. */
static int run_on_gpu(replay *r, int i, const bound_step *bound)
{
    const ingot_step *step = &r->plan->steps[i];
    if (step->kind == INGOT_WORK_LOOP)
        return offer(r, &(ingot_gpu_job){.launch = &bound->launch}) == INGOT_TAKEN;
    if (step->has_epilogue && r->on_gpu[i + 1]) {
        const ingot_plan_slot *product = &r->plan->slots[step->slots[0]];
        bound_step epilogue = {0};
        bind_step(r, step + 1, &epilogue);
        ingot_answer answer = offer(
            r, &(ingot_gpu_job){.matmul = &bound->matmul,
                                .launch = &epilogue.launch,
                                .keeps_product = !product->dies || product->last_step > i + 1});
        r->on_gpu[i + 1] = answer == INGOT_UNABLE;
        if (answer != INGOT_UNABLE)
            return answer == INGOT_TAKEN ? 2 : 0;
    }
    return offer(r, &(ingot_gpu_job){.matmul = &bound->matmul, .keeps_product = true}) ==
           INGOT_TAKEN;
}

static const char *name_of(const replay *r, const ingot_step *step)
{
    return step->kernel ? step->kernel->name : r->batch->nodes[step->node]->name;
}

static void report_time(const replay *r, const ingot_step *step, ingot_engine_id engine,
                        double start)
{
    if (engine != INGOT_ENGINE_CPU)
        ingot_gpu_settle(ingot_chosen.gpu);
    const ingot_work *work = r->batch->nodes[step->node];
    ingot_kernel_run run = {.name = name_of(r, step),
                            .engine = engine,
                            .rank = step->kernel ? step->kernel->ir.rank : work->rank,
                            .sizes = step->kernel ? step->sizes : work->sizes,
                            .bytes = step->bytes_read + step->bytes_written};
    ingot_observe_kernel(&run, start);
}

/* Runs step i, and sets *count to 2 if its epilogue ran with it. */
static ingot_error *run_step(replay *r, int i, const bound_step *bound, int *count)
{
    const ingot_step *step = &r->plan->steps[i];
    double start = ingot_observe_clock();
    int taken = r->on_gpu && r->on_gpu[i] ? run_on_gpu(r, i, bound) : 0;
    ingot_error *err = taken ? NULL : run_on_cpu(r, step, bound);
    if (err)
        return ingot_error_wrap(err, "running %s", name_of(r, step));
    ingot_engine_id engine = taken ? ingot_chosen.gpu->id : INGOT_ENGINE_CPU;
    *count = taken ? taken : 1;
    ingot_rt.stats.kernels_launched[engine]++;
    for (int s = 0; s < *count; s++) {
        ingot_rt.stats.bytes_read += step[s].bytes_read;
        ingot_rt.stats.bytes_written += step[s].bytes_written;
    }
    if (start)
        report_time(r, step, engine, start);
    return NULL;
}

ingot_error *ingot_plan_run(const ingot_plan *plan, const ingot_batch *batch, int *failed_step)
{
    replay r = {plan, batch, NULL, false};
    *failed_step = INGOT_NO_STEP;
    ingot_error *err = reserve(&r);
    if (err)
        return err;
    if (ingot_chosen.gpu) {
        r.on_gpu = ingot_plan_place(plan, batch);
        ingot_gpu_defer_interrupts(ingot_chosen.gpu, true); /* a plan that stops loses results */
    }
    bound_step bound;
    memset((void *)bound.memories, 0, sizeof bound.memories);
    for (int i = 0; i < plan->step_count;) {
        int count = 1;
        bind_step(&r, &plan->steps[i], &bound);
        if (!err) {
            err = run_step(&r, i, &bound, &count);
            *failed_step = err ? i : INGOT_NO_STEP;
        }
        while (count--)
            release_dead(&r, i++);
    }
    if (ingot_chosen.gpu) {
        ingot_gpu_commit(ingot_chosen.gpu);
        ingot_gpu_defer_interrupts(ingot_chosen.gpu, false);
    }
    ingot_free(r.on_gpu);
    return err;
}
