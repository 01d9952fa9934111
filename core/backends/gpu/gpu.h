/* gpu.h: the engine for any GPU driver. It may decline any job, which then runs on the CPU. */
#ifndef INGOT_GPU_H
#define INGOT_GPU_H

#include "backends/gpu/driver.h"
#include "engine/engine.h"

typedef struct ingot_gpu_options {
    ingot_engine_id id;
    const ingot_gpu_driver *driver;
    bool awaits_builds; /* waits for the compiler */
    bool skips_trials;  /* runs new kernels without a trial */
    bool tunes;         /* see tuner.h */
    bool lossless;      /* no fault of the device may lose a result, whatever copies that takes */
    bool learns;        /* placement is corrected by measured times */
} ingot_gpu_options;

/* `fallback` gives the engine that a kind's trials compare with, and that repeats failed work. */
ingot_error *ingot_gpu_open(const ingot_gpu_options *options, ingot_engine *(*fallback)(ingot_kind),
                            ingot_engine **out);

const ingot_gpu_facts *ingot_gpu_get_facts(const ingot_engine *engine);
bool ingot_gpu_uses_simd_matrix(const ingot_engine *engine); /* until such a kernel fails */
bool ingot_gpu_uses_simd_folds(const ingot_engine *engine);  /* likewise */
bool ingot_gpu_mirrors(const ingot_engine *engine); /* every result is copied to the host */
bool ingot_gpu_usable(ingot_engine *engine);        /* until it is disabled, hangs or is forked */

#endif
