/* resample.h: the form in which a GPU resamples. Such a routine has no call, and its sizes are an
 * ingot_resample_sizes. Its operands are the target, a maximum's indices, and the source. What only
 * copies has an integer dtype, whatever it copies. */
#ifndef INGOT_GPU_RESAMPLE_H
#define INGOT_GPU_RESAMPLE_H

#include "backends/gpu/kind.h"
#include "nodes/resample.h"

#include "backends/gpu/prelude/resample_sizes.h"

enum { INGOT_RESAMPLE_TARGET, INGOT_RESAMPLE_INDICES };

static inline const ingot_resample_sizes *ingot_resample_sizes_of(const ingot_routine *routine)
{
    return (const ingot_resample_sizes *)routine->sizes;
}

/* The kind's `run_rewritten`. */
ingot_error *ingot_resample_run(ingot_engine *engine, const ingot_routine *routine);

#endif
