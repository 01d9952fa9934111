/* place_nodes.c: the choices that a plan depends on: whether a GPU is open, and which routines it
 * would do better as loops and matmuls than the host does whole. */
#include <math.h>

#include "backends/registry.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/runtime.h"
#include "exec/place.h"
#include "nodes/kind.h"

enum {
    PASSES = 4, /* of a decomposition over its temporaries */
    LAUNCHES = 6,
    SHARE_OF_LIMIT = 4,
    /* Eager execution has no such temporaries, so unasked they may take only so much. */
    SLACK_BYTES = 16 << 20,
    SHARE_OF_EAGER = 8,
};

/* `auto` looks for a GPU once the CPU has spent so long on plans that are each heavy. */
static const double heavy_plan_s = 1e-3;
static const double look_after_s = 50e-3;

bool ingot_opens_gpu_for(const ingot_plan *plan)
{
    static double spent_s;
    if (!ingot_registry_may_find_gpu() || plan->nominal_seconds < heavy_plan_s)
        return false;
    spent_s += plan->nominal_seconds;
    if (spent_s < look_after_s)
        return false;
    spent_s = 0;
    ingot_registry_find_gpu();
    return ingot_registry_gpu() != NULL;
}

static bool should_decompose(const ingot_request *request, const ingot_node *node)
{
    ingot_engine *gpu = ingot_registry_gpu();
    ingot_engine *fallback = ingot_registry_fallback(node->kind);
    ingot_cost cost = ingot_routine_cost(node);
    double whole = fallback->vtable->price(fallback, node->kind, &cost);
    if (whole == INFINITY)
        return true;
    if (!gpu || gpu->vtable->price(gpu, node->kind, &cost) < INFINITY)
        return false;

    double bytes = ingot_kinds[node->kind]->temporary_elements(node) *
                   (double)ingot_dtype_size(ingot_value_type(node->uses[0].dtype));
    double in_parts = gpu->vtable->price(gpu, INGOT_KIND_MATMUL, &cost) +
                      PASSES * bytes * gpu->rates.byte + LAUNCHES * gpu->rates.launch +
                      gpu->rates.wait;
    if (in_parts == INFINITY || bytes > (double)gpu->max_buffer_bytes ||
        bytes > (double)ingot_rt.settings.memory_limit / SHARE_OF_LIMIT)
        return false;
    return gpu->is_forced || (in_parts < whole &&
                              bytes <= SLACK_BYTES + (double)request->eager_bytes / SHARE_OF_EAGER);
}

ingot_error *ingot_place_nodes(const ingot_request *request, bool **decomposed)
{
    const ingot_batch *batch = request->batch;
    *decomposed = NULL;
    for (int n = 0; n < batch->node_count; n++) {
        const ingot_node *node = batch->nodes[n];
        if (!ingot_kinds[node->kind]->decompose || node->is_step ||
            !should_decompose(request, node))
            continue;
        if (!*decomposed)
            *decomposed = ingot_alloc_zeroed((size_t)batch->node_count, sizeof **decomposed);
        if (!*decomposed)
            return ingot_error_no_memory();
        (*decomposed)[n] = true;
    }
    return NULL;
}
