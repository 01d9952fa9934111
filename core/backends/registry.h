/* registry.h: which engines are open. Only the registry names a back end. Used under the lock.
 *
 * The CPU and the host's kernels are always there. At most one GPU is open beside them. */
#ifndef INGOT_REGISTRY_H
#define INGOT_REGISTRY_H

#include "engine/engine.h"

/* Opens what INGOT_ENGINE asks for. */
ingot_error *ingot_registry_open(void);
void ingot_registry_close(void);

/* The engine that runs work of this kind when no GPU does. */
ingot_engine *ingot_registry_fallback(ingot_kind kind);
ingot_engine *ingot_registry_fallback_for(const ingot_job *job); /* which may be a faster one */
ingot_engine *ingot_registry_gpu(void);                          /* NULL unless one is open */
ingot_engine *ingot_registry_get(ingot_engine_id id);            /* likewise */

/* Whether `auto` has yet to look for a GPU. */
bool ingot_registry_may_find_gpu(void);

/* Opens the best GPU that has passed its self-test, if there is one. */
void ingot_registry_find_gpu(void);

void ingot_registry_clear_kernels(void); /* no plan may remain */

/* For the self-test and the tests */

typedef struct ingot_gpu_driver ingot_gpu_driver;
typedef struct ingot_gpu_options ingot_gpu_options;

/* By engine. Tests put other drivers here. */
extern const ingot_gpu_driver *ingot_gpu_drivers[INGOT_ENGINE_COUNT];

typedef struct {
    ingot_rates cpu, gpu;
} ingot_costs;

/* Opens a GPU engine, with no self-test. It is forced if `costs` is NULL. */
ingot_error *ingot_registry_attach(const ingot_gpu_options *options, const ingot_costs *costs,
                                   ingot_engine **out);

#endif
