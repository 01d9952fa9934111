#include "backends/gpu/parts.h"

#include "backends/gpu/kind.h"
#include "base/dtype.h"
#include "base/error.h"
#include "engine/builtin.h"

static ingot_answer offer_sum(ingot_engine *gpu, const ingot_routine *routine,
                              ingot_memory *partials, int64_t count, int64_t parts, bool runs)
{
    const ingot_layout layouts[] = {{routine->layouts[0].offset, {1, 0}}, {0, {1, count}}};
    ingot_launch sum = {.sizes = (int64_t[]){count, parts},
                        .memories = (ingot_memory *[]){routine->memories[0], partials},
                        .overwritten = 1,
                        .layouts = layouts};
    ingot_error *err = ingot_builtin_column_sums(routine->result_dtype, &sum.kernel);
    if (!err)
        return ingot_gpu_offer(gpu, &(ingot_job){.launch = &sum}, runs);
    ingot_error_free(err);
    return INGOT_UNABLE;
}

ingot_answer ingot_offer_in_parts(ingot_engine *gpu, const ingot_routine *routine, int64_t count,
                                  int64_t parts, bool runs)
{
    ingot_memory *memories[INGOT_GPU_ROUTINE_OPERANDS] = {0};
    ingot_layout layouts[INGOT_GPU_ROUTINE_OPERANDS];
    for (int o = 0; o < routine->operand_count; o++) {
        memories[o] = routine->memories[o];
        layouts[o] = routine->layouts[o];
    }
    layouts[0].offset = 0;
    ingot_routine partial = *routine;
    partial.result_dtype = ingot_value_type(routine->result_dtype);
    partial.memories = memories;
    partial.layouts = layouts;
    ingot_error *err = ingot_memory_acquire(
        (size_t)(parts * count * ingot_dtype_size(partial.result_dtype)), &memories[0]);
    if (err) {
        ingot_error_free(err);
        return INGOT_UNABLE;
    }
    ingot_answer answer = ingot_gpu_offer(gpu, &(ingot_job){.routine = &partial}, runs);
    if (answer != INGOT_UNABLE) {
        ingot_answer summed =
            offer_sum(gpu, routine, memories[0], count, parts, runs && answer == INGOT_TAKEN);
        answer = summed == INGOT_TAKEN ? answer : summed;
    }
    ingot_memory_release(memories[0]);
    return answer;
}
