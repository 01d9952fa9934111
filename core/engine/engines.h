/* engines.h: the one GPU engine that may be open beside the CPU's, and what it is used for. */
#ifndef INGOT_ENGINES_H
#define INGOT_ENGINES_H

#include "backends/gpu/gpu.h"
#include "engine/rates.h"

typedef struct {
    ingot_rates cpu, gpu;
} ingot_costs;

typedef struct {
    ingot_engine *gpu; /* or NULL */
    bool is_forced;    /* it takes all that it can; otherwise `costs` decide */
    bool may_open;     /* `auto` has not looked for a GPU yet */
    ingot_costs costs;
} ingot_gpu_choice;

extern ingot_gpu_choice ingot_chosen;

/* Opens a GPU engine, with no self-test. It is forced if `costs` is NULL. */
ingot_error *ingot_engines_attach(const ingot_gpu_options *options, const ingot_costs *costs,
                                  ingot_engine **out);

/* Opens the best GPU that has passed its self-test, if there is one, and clears `may_open`. */
void ingot_engines_look_for_gpu(void);

/* Whether an op should be a matmul on the GPU, with a temporary of so many `elements`, rather than
 * the host's own kernel. */
bool ingot_gpu_wants_product(ingot_dtype dtype, double multiply_adds, double elements);

#endif
