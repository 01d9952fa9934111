#include "backends/gpu/race.h"

#include <math.h>

#include "base/error.h"
#include "base/runtime.h"

enum { MOST_REPEATS = 64, ROUNDS = 2 };

static const double long_enough_s = 2e-3; /* that a wait is small beside it */

static double time_runs(ingot_gpu *gpu, const ingot_entrant *entrant, int repeats)
{
    ingot_queue *queue = &gpu->queue;
    uint64_t failures = queue->failures;
    bool works = ingot_queue_drain(queue);
    double start = ingot_budget_for_tuning.clock();
    for (int i = 0; i < repeats && works && queue->failures == failures; i++) {
        ingot_error *err = ingot_shader_run(gpu, entrant->shader, entrant->variant.spread,
                                            &entrant->job, entrant->memories);
        works = !err;
        ingot_error_free(err);
    }
    works = ingot_queue_drain(queue) && works && queue->failures == failures;
    return works ? (ingot_budget_for_tuning.clock() - start) / repeats : INFINITY;
}

ingot_race_times ingot_race(ingot_gpu *gpu, const ingot_entrant *holder,
                            const ingot_entrant *challenger)
{
    double first = time_runs(gpu, holder, 1); /* which also brings the memories to the device */
    int repeats = (int)fmin(ceil(long_enough_s / first), MOST_REPEATS);
    ingot_race_times best = {first, INFINITY};
    for (int round = 0; round < ROUNDS && repeats; round++) {
        double seconds = time_runs(gpu, challenger, repeats);
        if (seconds == INFINITY || ingot_interrupted())
            return (ingot_race_times){best.holder, INFINITY};
        best.challenger = fmin(best.challenger, seconds);
        best.holder = fmin(best.holder, time_runs(gpu, holder, repeats));
    }
    return best;
}
