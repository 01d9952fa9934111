/* attention.h: the form in which a GPU runs attention. Such a routine has no call, and its sizes
 * are an ingot_attention_sizes. Features are adjacent in memory. */
#ifndef INGOT_GPU_ATTENTION_H
#define INGOT_GPU_ATTENTION_H

#include "backends/gpu/kind.h"

#include "backends/gpu/prelude/attention_sizes.h"

/* The log-sums are f32. The mask may be left out. */
enum {
    INGOT_ATTENTION_OUTPUT,
    INGOT_ATTENTION_LOG_SUMS,
    INGOT_ATTENTION_QUERY,
    INGOT_ATTENTION_KEY,
    INGOT_ATTENTION_VALUE,
    INGOT_ATTENTION_MASK,
    INGOT_ATTENTION_OPERANDS,
};

static inline const ingot_attention_sizes *ingot_attention_sizes_of(const ingot_routine *routine)
{
    return (const ingot_attention_sizes *)routine->sizes;
}

/* The kind's `run_rewritten`. */
ingot_error *ingot_attention_run(ingot_engine *engine, const ingot_routine *routine);

#endif
