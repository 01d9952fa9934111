#include "engine/engine.h"

#include <math.h>
#include <sched.h>
#include <time.h>

#include "base/runtime.h"

const ingot_rates ingot_nominal_rates = {.byte = 5e-11, .operation = 2e-11, .multiply_add = 1e-11};

double ingot_rates_price(const ingot_rates *rates, const ingot_cost *cost, double f64_slowdown)
{
    double computing =
        cost->operations * rates->operation + cost->multiply_adds * rates->multiply_add;
    return rates->launch * (1 + cost->launches) +
           fmax(cost->bytes * rates->byte, computing * (cost->is_f64 ? f64_slowdown : 1));
}

double ingot_rates_price_kind(const ingot_rates *rates, ingot_kind kind, const ingot_cost *cost,
                              double f64_slowdown)
{
    if (rates->of_kind[kind].count < INGOT_TIMINGS_OF_A_KIND || ingot_is_deterministic())
        return ingot_rates_price(rates, cost, f64_slowdown);
    ingot_rates own = *rates;
    own.multiply_add = rates->of_kind[kind].seconds;
    return ingot_rates_price(&own, cost, f64_slowdown);
}

double ingot_rates_beyond(double seconds, double overhead)
{
    return fmax(seconds - overhead, seconds / 8);
}

ingot_error *ingot_engine_run(ingot_engine *engine, const ingot_job *job)
{
    ingot_answer answer = INGOT_UNABLE;
    ingot_error *err = engine->vtable->submit(engine, job, &answer);
    if (err || answer == INGOT_TAKEN)
        return err;
    return ingot_error_new(INGOT_ERROR_ENGINE, "the GPU could not run a %s",
                           job->routine ? "matmul" : "kernel");
}

ingot_error *ingot_engine_finish(ingot_engine *engine)
{
    const ingot_device_vtable *device = engine->vtable->device;
    if (!device)
        return NULL;
    ingot_fence fence = device->fence(engine, NULL, INGOT_READ);
    for (double start = ingot_seconds(); !device->has_passed(engine, fence);)
        ingot_pause(start);
    return device->take_failure(engine);
}

void ingot_pause(double waiting_since)
{
    /* A sleep takes some tens of microseconds more than it is asked to. */
    const double spin_s = 1e-3;
    const double longest_sleep_s = 1e-3;
    double waited = ingot_seconds() - waiting_since;
    if (waited < spin_s)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = (long)(fmin(waited / 32, longest_sleep_s) * 1e9)},
                  NULL);
}
