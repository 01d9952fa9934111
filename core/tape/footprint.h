/* footprint.h: keeps laziness from taking more memory than eager execution. Used under the lock.
 *
 * Run in the order of their recording, pending nodes hold what eager execution held. They come to
 * hold more only when something takes memory ahead of them: the host, or a batch that leaves them
 * behind. These functions see that coming, and the whole tape then runs first. */
#ifndef INGOT_FOOTPRINT_H
#define INGOT_FOOTPRINT_H

#include "plan/plan.h"

/* The most that eager execution held while the batch was recorded, or holds now. */
int64_t ingot_footprint_eager_peak(const ingot_batch *batch);

/* For the latest batch that was selected, and its plan. */
bool ingot_footprint_overruns_with_batch(const ingot_batch *batch, const ingot_plan *plan);

/* For a buffer that the host is about to give `bytes` of memory. */
bool ingot_footprint_overruns_with_host(size_t bytes);

#endif
