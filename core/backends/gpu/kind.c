#include "backends/gpu/kind.h"

#include "backends/gpu/loop.h"
#include "backends/gpu/matmul.h"

const ingot_gpu_kind *const ingot_gpu_kinds[INGOT_KIND_COUNT] = {
    [INGOT_KIND_LOOP] = &ingot_gpu_loop,
    [INGOT_KIND_MATMUL] = &ingot_gpu_matmul,
};

static ingot_error *run_routine(ingot_engine *engine, const ingot_routine *routine)
{
    const ingot_gpu_kind *kind = ingot_gpu_kinds[routine->kind];
    return kind->run_rewritten ? kind->run_rewritten(engine, routine)
                               : ingot_engine_run(engine, &(ingot_job){.routine = routine});
}

/* In two parts, since the engine that runs a routine may run no loops. */
ingot_error *ingot_gpu_run_on_fallback(ingot_engine *(*fallback)(ingot_kind), const ingot_job *job)
{
    const ingot_routine *routine = job->routine;
    ingot_error *err = routine ? run_routine(fallback(routine->kind), routine) : NULL;
    if (err || !job->launch)
        return err;
    return ingot_engine_run(fallback(INGOT_KIND_LOOP), &(ingot_job){.launch = job->launch});
}
