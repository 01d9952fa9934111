#include "backends/gpu/passes.h"

#include <assert.h>

#include "backends/gpu/kind.h"
#include "base/dtype.h"

ingot_memory *ingot_passes_scratch(ingot_passes *passes, int64_t count, ingot_dtype dtype)
{
    assert(passes->scratch_count < INGOT_MOST_SCRATCH);
    if (passes->answer == INGOT_UNABLE)
        return NULL;
    ingot_memory *memory = NULL;
    ingot_error *err = ingot_memory_acquire((size_t)(count * ingot_dtype_size(dtype)), &memory);
    if (!err)
        return passes->scratch[passes->scratch_count++] = memory;
    ingot_error_free(err);
    passes->answer = INGOT_UNABLE;
    return NULL;
}

void ingot_passes_offer(ingot_passes *passes, const ingot_routine *routine)
{
    if (passes->answer == INGOT_UNABLE)
        return;
    ingot_answer answer = ingot_gpu_offer(passes->gpu, &(ingot_job){.routine = routine},
                                          passes->runs && passes->answer == INGOT_TAKEN);
    if (answer != INGOT_TAKEN)
        passes->answer = answer;
}

ingot_answer ingot_passes_end(ingot_passes *passes)
{
    while (passes->scratch_count)
        ingot_memory_release(passes->scratch[--passes->scratch_count]);
    return passes->answer;
}
