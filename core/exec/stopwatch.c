#include "exec/stopwatch.h"

#include <math.h>

#include "backends/registry.h"
#include "base/runtime.h"
#include "observe/observe.h"

enum {
    TIMINGS_OF_A_STEP = 2, /* since one may include a trial, or the move from the other side */
    /* A plan's times are dropped at this run, and again at every eightfold of it. Kernels get
     * compiled and machines get busy, and the side that has lost is otherwise never timed again. */
    FIRST_RETIMING = 256,
    WAITS_IN_A_LONG_STEP = 5,
};

static const double shortest_plan_s = 200e-6; /* at nominal rates */
static const double shortest_long_step_s = 50e-6;

double (*ingot_stopwatch_clock)(void) = ingot_seconds;

static ingot_engine *engine_of(const ingot_cached_plan *cached, int i)
{
    return cached->on_gpu[i] ? ingot_registry_gpu()
                             : ingot_registry_fallback(cached->plan->steps[i].kind);
}

static double price_of(const ingot_cached_plan *cached, int i)
{
    const ingot_step *step = &cached->plan->steps[i];
    ingot_engine *engine = engine_of(cached, i);
    return engine->vtable->price(engine, step->kind, &step->cost);
}

static bool is_long(const ingot_cached_plan *cached, int i)
{
    return price_of(cached, i) >=
           fmax(WAITS_IN_A_LONG_STEP * engine_of(cached, i)->rates.wait, shortest_long_step_s);
}

/* The rate that the step's time is a measure of, or NULL. */
static ingot_best_time *rate_shown_by(const ingot_cached_plan *cached, int i)
{
    const ingot_step *step = &cached->plan->steps[i];
    ingot_rates *rates = &engine_of(cached, i)->rates;
    bool computes = step->cost.multiply_adds * rates->multiply_add >
                    step->cost.bytes * rates->byte + step->cost.launches * rates->launch;
    return computes && !step->cost.is_f64 && is_long(cached, i) ? &rates->of_kind[step->kind]
                                                                : NULL;
}

static ingot_best_time *time_of(const ingot_cached_plan *cached, int i)
{
    return &cached->times[i][cached->on_gpu[i]];
}

/* Most plans that are run once are never run again, so a first run is timed only for a rate. */
static bool has_something_to_show(const ingot_cached_plan *cached)
{
    for (int i = 0; i < cached->plan->step_count; i++) {
        const ingot_best_time *rate = rate_shown_by(cached, i);
        if ((cached->runs > 1 && time_of(cached, i)->count < TIMINGS_OF_A_STEP) ||
            (rate && rate->count < INGOT_TIMINGS_OF_A_KIND))
            return true;
    }
    return false;
}

/* A time is not worth holding up Ctrl-C or another thread. */
static bool await_gpu(void)
{
    ingot_engine *gpu = ingot_registry_gpu();
    const ingot_device_vtable *device = gpu->vtable->device;
    ingot_fence fence = device->fence(gpu, NULL, INGOT_READ);
    for (double start = ingot_seconds(); !device->has_passed(gpu, fence); ingot_pause(start))
        if (ingot_interrupted() || ingot_lock_is_wanted())
            return false;
    return true;
}

static bool is_due_for_retiming(uint64_t runs)
{
    uint64_t due = FIRST_RETIMING;
    while (due < runs)
        due *= 8;
    return due == runs;
}

static void forget_times(ingot_cached_plan *cached)
{
    for (int i = 0; i < cached->plan->step_count; i++) {
        ingot_kind kind = cached->plan->steps[i].kind;
        cached->times[i][0] = cached->times[i][1] = (ingot_best_time){0};
        ingot_registry_gpu()->rates.of_kind[kind] = (ingot_best_time){0};
        ingot_registry_fallback(kind)->rates.of_kind[kind] = (ingot_best_time){0};
    }
    cached->placed_for = (ingot_hash){0};
}

ingot_stopwatch ingot_stopwatch_start(ingot_cached_plan *cached)
{
    /* An observer waits for each kernel, which makes the GPU look slow. */
    if (!ingot_registry_gpu()->learns || cached->plan->nominal_seconds < shortest_plan_s ||
        ingot_observe_clock() || ingot_is_deterministic())
        return (ingot_stopwatch){0};
    if (is_due_for_retiming(++cached->runs))
        forget_times(cached);
    if (!has_something_to_show(cached) || !await_gpu())
        return (ingot_stopwatch){0};
    return (ingot_stopwatch){cached, .started_at = ingot_stopwatch_clock()};
}

static void note(ingot_best_time *best, double seconds)
{
    best->seconds = best->count ? fminf(best->seconds, (float)seconds) : (float)seconds;
    best->count += best->count < UINT32_MAX;
}

static void share_out(ingot_cached_plan *cached, int first, int end, double seconds)
{
    double price = 0;
    for (int i = first; i < end; i++)
        price += price_of(cached, i);
    if (!(price > 0 && price < INFINITY)) /* the GPU has been lost meanwhile */
        return;
    for (int i = first; i < end; i++) {
        double share = seconds * price_of(cached, i) / price;
        ingot_best_time *rate = rate_shown_by(cached, i);
        if (rate)
            note(rate, share / cached->plan->steps[i].cost.multiply_adds);
        if (cached->runs > 1)
            note(time_of(cached, i), share);
    }
    cached->placed_for = (ingot_hash){0};
}

void ingot_stopwatch_pass(ingot_stopwatch *watch, int next_step)
{
    ingot_cached_plan *cached = watch->cached;
    int first = watch->first_step;
    bool on_gpu = cached->on_gpu[first];
    if (next_step < cached->plan->step_count && cached->on_gpu[next_step] == on_gpu &&
        !is_long(cached, first) && !is_long(cached, next_step))
        return;
    if (on_gpu && !await_gpu()) {
        watch->cached = NULL;
        return;
    }
    double now = ingot_stopwatch_clock();
    double wait = on_gpu ? ingot_registry_gpu()->rates.wait : 0;
    share_out(cached, first, next_step, ingot_rates_beyond(now - watch->started_at, wait));
    *watch = (ingot_stopwatch){cached, next_step, now};
}

double ingot_step_seconds(const ingot_cached_plan *cached, int step, bool on_gpu, double estimate)
{
    const ingot_best_time *best = &cached->times[step][on_gpu];
    bool is_known = best->count >= TIMINGS_OF_A_STEP && !ingot_is_deterministic();
    return is_known && estimate < INFINITY ? best->seconds : estimate;
}
