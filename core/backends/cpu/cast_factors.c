/* cast_factors.c: a matmul that was to cast its factors as it loads them, through copies of them.
 */
#include "backends/cpu/cpu.h"
#include "base/dtype.h"
#include "engine/builtin.h"

/* Casts all from the factor's first element to its last, so that the strides stay as they are. */
static ingot_error *cast(ingot_engine *engine, const ingot_routine *matmul, int factor,
                         ingot_memory **out)
{
    const int64_t *sizes = matmul->sizes;
    const ingot_layout *layout = &matmul->layouts[factor];
    bool is_a = factor == INGOT_MATMUL_A;
    int64_t count = 1 + (sizes[INGOT_MATMUL_BATCH] - 1) * layout->strides[0] +
                    (sizes[is_a ? INGOT_MATMUL_M : INGOT_MATMUL_K] - 1) * layout->strides[1] +
                    (sizes[is_a ? INGOT_MATMUL_K : INGOT_MATMUL_N] - 1) * layout->strides[2];
    ingot_error *err = ingot_memory_acquire((size_t)(count * ingot_dtype_size(matmul->dtype)), out);
    if (err)
        return err;
    const ingot_layout layouts[] = {{0, {count, count, 1}}, {layout->offset, {count, count, 1}}};
    ingot_launch copy = {.sizes = (int64_t[]){1, 1, count},
                         .memories = (ingot_memory *[]){*out, matmul->memories[factor]},
                         .overwritten = 1,
                         .layouts = layouts};
    err = ingot_builtin_cast(matmul->dtype, matmul->cast_from[!is_a], true, &copy.kernel);
    return err ? err : ingot_engine_run(engine, &(ingot_job){.launch = &copy});
}

ingot_error *ingot_cpu_matmul_cast(ingot_engine *engine, const ingot_routine *matmul)
{
    ingot_memory *copies[INGOT_MATMUL_OPERANDS] = {0};
    ingot_memory *memories[INGOT_MATMUL_OPERANDS];
    ingot_layout layouts[INGOT_MATMUL_OPERANDS];
    ingot_error *err = NULL;
    for (int o = 0; o < INGOT_MATMUL_OPERANDS && !err; o++) {
        layouts[o] = matmul->layouts[o];
        if (o != INGOT_MATMUL_OUT && matmul->cast_from[o - INGOT_MATMUL_A]) {
            err = cast(engine, matmul, o, &copies[o]);
            layouts[o].offset = 0;
        }
        memories[o] = copies[o] ? copies[o] : matmul->memories[o];
    }
    ingot_routine plain = *matmul;
    plain.memories = memories;
    plain.layouts = layouts;
    plain.cast_from[0] = plain.cast_from[1] = 0;
    err = err ? err : ingot_engine_run(engine, &(ingot_job){.routine = &plain});
    for (int o = 0; o < INGOT_MATMUL_OPERANDS; o++)
        ingot_memory_release(copies[o]);
    return err;
}
