#include "observe/profile.h"

#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"

static struct {
    ingot_profiled_launch *first, *last;
    double started;
} profile;

static _Thread_local int64_t latest_call;

int64_t ingot_profile_call(void)
{
    static _Atomic int64_t calls;
    return latest_call = ++calls;
}

int64_t ingot_profile_latest_call(void)
{
    return latest_call;
}

void ingot_profile_start(void)
{
    ingot_lock();
    profile.started = ingot_seconds();
    ingot_rt.settings.debug |= INGOT_PROFILED;
    ingot_unlock();
}

ingot_profiled_launch *ingot_profile_stop(void)
{
    ingot_lock();
    ingot_profiled_launch *first = profile.first;
    profile.first = profile.last = NULL;
    ingot_rt.settings.debug &= ~(unsigned)INGOT_PROFILED;
    ingot_unlock();
    return first;
}

void ingot_profile_free(ingot_profiled_launch *first)
{
    while (first) {
        ingot_profiled_launch *gone = first;
        first = gone->next;
        ingot_free(gone);
    }
}

ingot_profiled_launch *ingot_profile_add(const ingot_kernel_run *run, double start, double end,
                                         int share_count)
{
    if (!ingot_debugging(INGOT_PROFILED))
        return NULL;
    size_t name_bytes = strlen(run->name) + 1;
    ingot_profiled_launch *launch = ingot_alloc_zeroed(
        1, sizeof *launch + (size_t)share_count * sizeof *launch->shares + name_bytes);
    if (!launch)
        return NULL;
    launch->name = memcpy(launch->shares + share_count, run->name, name_bytes);
    launch->start = start - profile.started;
    launch->seconds = end - start;
    launch->bytes = run->bytes;
    launch->rank = run->rank;
    memcpy(launch->sizes, run->sizes, (size_t)run->rank * sizeof *run->sizes);
    launch->engine = (int)run->engine;
    launch->share_count = share_count;
    *(profile.last ? &profile.last->next : &profile.first) = launch;
    return profile.last = launch;
}
