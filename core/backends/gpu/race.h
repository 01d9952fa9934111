/* race.h: times two ways of doing a job against each other, on the job's own memories. */
#ifndef INGOT_GPU_RACE_H
#define INGOT_GPU_RACE_H

#include "backends/gpu/shader.h"

typedef struct {
    ingot_job job;
    ingot_memory *memories[INGOT_GPU_MAX_BINDINGS]; /* by binding */
    ingot_variant variant;
    ingot_shader *shader;
} ingot_entrant;

/* Seconds for one run of each, or INFINITY if anything goes wrong. */
typedef struct {
    double holder, challenger;
} ingot_race_times;

/* Waits for the GPU. Running either job twice must do no more than running it once. */
ingot_race_times ingot_race(ingot_gpu *gpu, const ingot_entrant *holder,
                            const ingot_entrant *challenger);

#endif
