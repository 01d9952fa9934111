/* run.c: submits a plan's steps to their engines, and decides when to stop. */
#include <math.h>

#include "backends/registry.h"
#include "base/error.h"
#include "base/numeric.h"
#include "base/runtime.h"
#include "base/threads.h"
#include "exec/place.h"
#include "exec/rename.h"
#include "exec/replay.h"
#include "exec/stopwatch.h"
#include "observe/profile.h"

ingot_exec_pace ingot_pace = {.poll_s = 5e-3, .slice_s = 20e-3};

enum { SLICE_ALIGNMENT = 64 }; /* so that a slice across memory is whole vectors */

typedef struct {
    ingot_replay replay;
    ingot_engine *gpu;
    bool too_soon; /* a kernel is still being built, so the GPU only prepares the remaining steps */
    ingot_stopwatch watch;
    bool may_stop;
    double polled_at;
    bool stops;         /* with `error`, or with none to give way to another thread */
    ingot_error *error; /* why it stops or has failed */
} runner;

static bool is_interrupted(runner *r)
{
    double now = ingot_seconds();
    if (!r->may_stop || now - r->polled_at < ingot_pace.poll_s)
        return false;
    r->polled_at = now;
    if (!ingot_interrupted())
        return false;
    r->error = ingot_error_interrupted();
    return r->stops = true;
}

/* The lock is kept only for as long as nobody wants it. False if the plan is to stop. */
static bool await(runner *r, ingot_fence fence)
{
    if (!r->may_stop)
        return true; /* the engine waits by itself */
    for (double start = ingot_seconds(); !r->gpu->vtable->device->has_passed(r->gpu, fence);) {
        r->stops = is_interrupted(r) || ingot_lock_is_wanted();
        if (r->stops)
            return false;
        ingot_pause(start);
    }
    return true;
}

static bool await_memories(runner *r, const ingot_step *step, const ingot_bound_step *bound)
{
    for (int b = 0; b < step->slot_count; b++) {
        const ingot_memory *memory = bound->memories[b];
        ingot_access writes = step->overwritten >> b & 1 ? INGOT_OVERWRITE : INGOT_UPDATE;
        ingot_access access = step->stored >> b & 1 ? writes : INGOT_READ;
        if (memory->device && !await(r, r->gpu->vtable->device->fence(r->gpu, memory, access)))
            return false;
    }
    return true;
}

static bool acquire(runner *r, const ingot_step *step, ingot_bound_step *bound)
{
    r->error = ingot_replay_acquire(&r->replay, (int)(step - r->replay.plan->steps));
    r->stops = r->error != NULL;
    if (!r->error)
        ingot_replay_bind(&r->replay, step, bound);
    return !r->error;
}

/* `step` is that of the job's launch, if it has one. */
static ingot_answer offer(runner *r, const ingot_step *step, ingot_job job)
{
    ingot_renaming renaming;
    ingot_renaming_begin(&renaming, &r->replay, r->gpu, step, &job);
    ingot_answer answer = INGOT_UNABLE;
    if (r->too_soon)
        answer = r->gpu->vtable->device->prepare(r->gpu, &job);
    else
        ingot_error_free(r->gpu->vtable->submit(r->gpu, &job, &answer)); /* the CPU says why */
    r->too_soon |= answer == INGOT_LATER;
    answer = r->too_soon && answer == INGOT_TAKEN ? INGOT_LATER : answer;
    ingot_renaming_end(&renaming, answer == INGOT_TAKEN);
    return answer;
}

/* Returns how many steps the GPU took, from the next one on. */
static int run_on_gpu(runner *r, const ingot_step *step, const ingot_bound_step *bound)
{
    const ingot_plan *plan = r->replay.plan;
    int index = r->replay.next_step;
    if (!r->too_soon && !await(r, r->gpu->vtable->device->fence_for_room(r->gpu)))
        return 0;
    if (step->has_epilogue && r->replay.on_gpu[index + 1]) {
        const ingot_plan_slot *result = &plan->slots[step->slots[__builtin_ctzll(step->stored)]];
        ingot_bound_step epilogue;
        if (!acquire(r, step + 1, &epilogue))
            return 0;
        bool drops = result->dies && result->last_step == index + 1;
        ingot_answer answer =
            offer(r, step + 1, (ingot_job){&epilogue.launch, &bound->routine, drops});
        if (answer == INGOT_TAKEN) {
            /* The two steps' own counts have the result going through memory. */
            ingot_rt.stats.bytes_read -= step->bytes_written;
            ingot_rt.stats.bytes_written -= drops ? step->bytes_written : 0;
            return 2;
        }
        if (answer == INGOT_LATER)
            return 0;
    }
    return offer(r, step, bound->job) == INGOT_TAKEN;
}

/* The kept dimension along which to slice, and in *length how much of it each slice gets. */
static int choose_slices(const ingot_step *step, double slices, int64_t *length)
{
    int kept = step->rank - step->kernel->ir.reduced_rank;
    int dim = 0;
    for (int d = 1; d < kept && (double)step->sizes[dim] < slices; d++)
        dim = step->sizes[d] > step->sizes[dim] ? d : dim;
    /* A row is never shared, so every thread needs one. */
    int64_t others = ingot_volume(kept, step->sizes, ~(1U << dim));
    bool is_lane = dim == kept - 1 && (!step->kernel->ir.along || kept == step->rank);
    int64_t unit = is_lane ? SLICE_ALIGNMENT : ingot_divide_up(ingot_thread_count(), others);
    *length = unit * (int64_t)ceil((double)step->sizes[dim] / slices / (double)unit);
    return dim;
}

static void run_in_slices(runner *r, ingot_engine *cpu, const ingot_step *step,
                          ingot_bound_step *bound, double slices)
{
    ingot_replay *replay = &r->replay;
    int64_t length = 0;
    replay->cut = choose_slices(step, slices, &length);
    ingot_bound_step_skip(bound, replay->cut, replay->cut_done);
    do {
        int64_t left = step->sizes[replay->cut] - replay->cut_done;
        bound->sizes[replay->cut] = ingot_least(length, left);
        r->error = ingot_engine_run(cpu, &bound->job);
        if (r->error)
            return;
        replay->cut_done = left > length ? replay->cut_done + length : 0;
        ingot_bound_step_skip(bound, replay->cut, length);
    } while (replay->cut_done && !is_interrupted(r));
}

static void run_on_cpu(runner *r, ingot_engine *engine, const ingot_step *step,
                       ingot_bound_step *bound)
{
    if (r->gpu && !await_memories(r, step, bound))
        return;
    bool may_be_long = step->kernel && r->replay.plan->nominal_seconds > ingot_pace.slice_s;
    double slices =
        may_be_long ? ingot_rates_price(&ingot_nominal_rates, &step->cost, 2) / ingot_pace.slice_s
                    : 0;
    if (slices > 2)
        run_in_slices(r, engine, step, bound, slices);
    else
        r->error = ingot_engine_run(engine, &bound->job);
    /* A job that fails has written nothing, so it can be tried again when there is memory. */
    r->stops |= ingot_error_is_memory(r->error);
    if (!ingot_error_is_interrupt(r->error))
        r->error = ingot_error_wrap(r->error, "running %s", step->name);
}

static ingot_share share_of(const ingot_node *node)
{
    ingot_ir ir = {.instr_count = node->instr_count, .instrs = node->instrs};
    return (ingot_share){node->profiled_call, 1 + ingot_ir_cost(&ir)};
}

static void report_time(const ingot_batch *batch, ingot_engine *engine, const ingot_step *step,
                        double start, int64_t bytes_allocated)
{
    const ingot_device_vtable *device = engine->vtable->device;
    while (device && !device->has_passed(engine, device->fence(engine, NULL, INGOT_READ)))
        ingot_pause(start);
    ingot_kernel_run run = {.name = step->name,
                            .engine = engine->id,
                            .rank = step->rank,
                            .sizes = step->sizes,
                            .bytes = step->bytes_read + step->bytes_written,
                            .bytes_allocated = bytes_allocated};
    double end = ingot_seconds();
    ingot_observe_kernel(&run, start, end);
    ingot_profiled_launch *launch = ingot_profile_add(&run, start, end, step->sources.count);
    for (int s = 0; launch && s < step->sources.count; s++)
        launch->shares[s] = share_of(batch->nodes[step->sources.nodes[s]]);
}

/* Runs the next step, with its epilogue if the GPU takes both. */
static void run_step(runner *r)
{
    ingot_replay *replay = &r->replay;
    const ingot_step *step = &replay->plan->steps[replay->next_step];
    ingot_bound_step bound;
    if (is_interrupted(r) || !acquire(r, step, &bound))
        return;
    double start = ingot_observe_clock();
    bool is_for_gpu = replay->on_gpu && replay->on_gpu[replay->next_step] && !replay->cut_done;
    int taken = is_for_gpu ? run_on_gpu(r, step, &bound) : 0;
    ingot_engine *engine = taken ? r->gpu : ingot_registry_fallback_for(&bound.job);
    if (!taken && !r->stops)
        run_on_cpu(r, engine, step, &bound);
    if (r->stops || r->error)
        return;
    int64_t bytes_allocated = ingot_rt.stats.bytes_allocated;
    ingot_rt.stats.kernels_launched[engine->id]++;
    ingot_rt.stats.multiply_adds[engine->id] += step->cost.multiply_adds;
    for (int s = 0; s < ingot_greatest(taken, 1); s++) {
        ingot_rt.stats.bytes_read += step[s].bytes_read;
        ingot_rt.stats.bytes_written += step[s].bytes_written;
        ingot_replay_release(replay, replay->next_step++);
    }
    if (start)
        report_time(replay->batch, engine, step, start, bytes_allocated);
    if (r->watch.cached && !r->too_soon)
        ingot_stopwatch_pass(&r->watch, replay->next_step);
}

static ingot_progress stop(runner *r, bool is_atomic, ingot_execution *out)
{
    ingot_replay *replay = &r->replay;
    ingot_replay_give_back(replay);
    if (r->stops && !replay->next_step && !replay->cut_done)
        return INGOT_NOT_STARTED;
    if (r->stops && !is_atomic && ingot_replay_leave_rest(replay, out))
        return INGOT_STOPPED;
    out->failed_step = replay->next_step;
    return INGOT_FAILED;
}

static ingot_progress run_steps(runner *r, bool is_atomic, ingot_execution *out)
{
    const ingot_plan *plan = r->replay.plan;
    for (int i = 0; is_atomic && i < plan->step_count && !r->error; i++)
        r->error = ingot_replay_acquire(&r->replay, i);
    r->stops = r->error != NULL;
    for (;;) {
        while (r->replay.next_step < plan->step_count && !r->stops && !r->error)
            run_step(r);
        if (r->replay.next_step == plan->step_count)
            return INGOT_FINISHED;
        ingot_progress progress = stop(r, is_atomic, out);
        if (progress != INGOT_FAILED || !r->stops || ingot_error_is_memory(r->error))
            return progress;
        /* There is no memory to stop with, and going on loses nothing. */
        ingot_error_free(r->error);
        r->error = NULL;
        r->stops = r->may_stop = false;
    }
}

ingot_error *ingot_exec_run(const ingot_request *request, ingot_cached_plan *cached,
                            ingot_execution *out)
{
    const ingot_plan *plan = cached->plan;
    *out = (ingot_execution){.progress = INGOT_NOT_STARTED};
    runner r = {.replay = {.plan = plan, .batch = request->batch},
                .gpu = ingot_registry_gpu(),
                .may_stop = !request->is_atomic,
                .polled_at = plan->nominal_seconds > ingot_pace.poll_s ? 0 : ingot_seconds()};
    ingot_error *err = ingot_memory_check_room((size_t)plan->peak_bytes, &r.replay.pads);
    if (err)
        return err;
    int temporaries = plan->slot_count - request->batch->slot_count;
    if (temporaries) {
        r.replay.temporaries =
            (ingot_memory **)ingot_alloc_zeroed((size_t)temporaries, sizeof(void *));
        if (!r.replay.temporaries)
            return ingot_error_no_memory();
    }
    r.replay.on_gpu = request->on_cpu ? NULL : ingot_place_steps(request, cached);
    if (r.replay.on_gpu)
        r.watch = ingot_stopwatch_start(cached);
    out->progress = run_steps(&r, request->is_atomic, out);
    for (int t = 0; t < temporaries; t++)
        ingot_memory_release(r.replay.temporaries[t]);
    ingot_free((void *)r.replay.temporaries);
    if (r.gpu)
        r.gpu->vtable->device->commit(r.gpu);
    return r.error;
}
