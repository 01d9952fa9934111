/* gpu.h: the engine for any GPU driver. It may decline any job, which then runs on the CPU. */
#ifndef INGOT_GPU_H
#define INGOT_GPU_H

#include "backends/gpu/driver.h"
#include "engine/engine.h"

typedef struct {
    ingot_engine_id id;
    const ingot_gpu_driver *driver;
    bool patient;  /* waits for the compiler */
    bool trusting; /* runs new kernels without a trial */
    bool lossless; /* no fault of the device may lose a result, whatever copies that takes */
} ingot_gpu_options;

typedef enum {
    INGOT_TAKEN,
    INGOT_LATER,  /* its kernel is being built */
    INGOT_UNABLE, /* whatever the user must know of it has been said */
} ingot_answer;

ingot_error *ingot_gpu_open(const ingot_gpu_options *options, ingot_engine **out);

const ingot_gpu_facts *ingot_gpu_get_facts(const ingot_engine *engine);
bool ingot_gpu_uses_simd_matrix(const ingot_engine *engine); /* until such a kernel fails */
bool ingot_gpu_mirrors(const ingot_engine *engine); /* every result is copied to the host */
bool ingot_gpu_usable(ingot_engine *engine);        /* until it is retired, hangs or is forked */

/* Queues the job. Unless it is taken, nothing has been written. */
ingot_answer ingot_gpu_offer(ingot_engine *engine, const ingot_gpu_job *job);

/* As an offer, but it only readies the job's kernels. */
ingot_answer ingot_gpu_prepare(ingot_engine *engine, const ingot_gpu_job *job);

/* Starts what is queued, without waiting. */
void ingot_gpu_commit(ingot_engine *engine);

/* Waits for it, and leaves failures to be reported later. For timing. */
void ingot_gpu_settle(ingot_engine *engine);

/* The same, and then every result is on the host too. */
void ingot_gpu_download_all(ingot_engine *engine);

/* While this is set, Ctrl-C ends no wait. */
void ingot_gpu_defer_interrupts(ingot_engine *engine, bool defers);

#endif
