/* observe.h: what the tape and the plan runner tell the report and the trace. */
#ifndef INGOT_OBSERVE_H
#define INGOT_OBSERVE_H

#include "base/runtime.h"
#include "observe/tally.h"

/* The time, if anybody is measuring, and otherwise 0: then nothing below may be called. */
static inline double ingot_observe_clock(void)
{
    return ingot_debugging(INGOT_DEBUG_TIME | INGOT_OBSERVED | INGOT_PROFILED) ? ingot_seconds()
                                                                               : 0;
}

typedef struct {
    const char *name;
    ingot_engine_id engine;
    int rank;
    const int64_t *sizes;
    int64_t bytes;
    int64_t bytes_allocated; /* by all tensors, while it ran */
} ingot_kernel_run;

/* These are called under the lock, when the work that began at `start` has ended. */
void ingot_observe_kernel(const ingot_kernel_run *run, double start, double end);

/* It is `forced` if the program needed a result, and not if the tape chose the moment. */
void ingot_observe_flush(int nodes, bool forced, double start);

/* Gives the caller what has been counted since the last call. It takes the lock. */
INGOT_API ingot_tally *ingot_observe_take(void);

#endif
