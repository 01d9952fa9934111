/* stopwatch.h: times a few runs of each plan under `auto`, so that placement can go by what its
 * steps took, and by what each kind of routine takes on each engine. Used under the lock.
 *
 * A timed run waits for the GPU before it starts and after each span of steps. A span is one long
 * step, or the short ones in a row on one side, which share its time by their prices. */
#ifndef INGOT_STOPWATCH_H
#define INGOT_STOPWATCH_H

#include "exec/exec.h"

typedef struct {
    ingot_cached_plan *cached; /* NULL unless this run is being timed */
    int first_step;            /* of the present span */
    double started_at;
} ingot_stopwatch;

/* Call before each run of a plan whose steps have been placed. May wait. */
ingot_stopwatch ingot_stopwatch_start(ingot_cached_plan *cached);

/* Call whenever the steps before `next_step` have been submitted, if `cached` is set. May wait. */
void ingot_stopwatch_pass(ingot_stopwatch *watch, int next_step);

/* What the step takes on that side, or `estimate` if that is not known. */
double ingot_step_seconds(const ingot_cached_plan *cached, int step, bool on_gpu, double estimate);

/* Tests put another clock here. */
extern double (*ingot_stopwatch_clock)(void);

#endif
