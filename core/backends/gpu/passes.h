/* passes.h: for a `rewrite` that offers several routines, which hand on their work in scratch
 * memory. It remembers the first refusal, so the caller needs no checks between calls. */
#ifndef INGOT_GPU_PASSES_H
#define INGOT_GPU_PASSES_H

#include "engine/engine.h"

enum { INGOT_MOST_SCRATCH = 24 };

/* Starts as {gpu, runs}, with the rest zeros. */
typedef struct {
    ingot_engine *gpu;
    bool runs;
    ingot_answer answer;
    int scratch_count;
    ingot_memory *scratch[INGOT_MOST_SCRATCH];
} ingot_passes;

/* Lasts until the end. NULL after a refusal. */
ingot_memory *ingot_passes_scratch(ingot_passes *passes, int64_t count, ingot_dtype dtype);

/* Once a kernel turns out not to be built yet, the later ones are only readied. */
void ingot_passes_offer(ingot_passes *passes, const ingot_routine *routine);

ingot_answer ingot_passes_end(ingot_passes *passes);

#endif
