#include "backends/gpu/kind.h"

const ingot_gpu_kind *const ingot_gpu_kinds[INGOT_KIND_COUNT] = {
    [INGOT_KIND_LOOP] = &ingot_gpu_loop,
    [INGOT_KIND_SORTED_SCATTER] = &ingot_gpu_sorted_scatter,
    [INGOT_KIND_MATMUL] = &ingot_gpu_matmul,
    [INGOT_KIND_CONVOLUTION] = &ingot_gpu_convolution,
    [INGOT_KIND_CONVOLUTION_BACKWARD] = &ingot_gpu_convolution_backward,
    [INGOT_KIND_ATTENTION] = &ingot_gpu_attention,
    [INGOT_KIND_RESAMPLE] = &ingot_gpu_resample,
    [INGOT_KIND_SCAN] = &ingot_gpu_scan,
    [INGOT_KIND_SORT] = &ingot_gpu_sort,
    [INGOT_KIND_RECURRENCE] = &ingot_gpu_unrolled,
    [INGOT_KIND_RECURRENCE_BACKWARD] = &ingot_gpu_unrolled,
};

/* In two parts, since the engine that runs a routine may run no loops. */
ingot_error *ingot_gpu_run_on_fallback(ingot_engine *(*fallback)(ingot_kind), const ingot_job *job)
{
    const ingot_routine *routine = job->routine;
    ingot_error *err = NULL;
    if (routine)
        err = ingot_gpu_kinds[routine->kind]->run_rewritten(fallback(INGOT_KIND_MATMUL), routine);
    if (err || !job->launch)
        return err;
    return ingot_engine_run(fallback(INGOT_KIND_LOOP), &(ingot_job){.launch = job->launch});
}
