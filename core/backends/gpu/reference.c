#include "backends/gpu/reference.h"

ingot_error *ingot_reference_begin(const ingot_routine *routine)
{
    ingot_error *err = NULL;
    /* The results come last, since a failure must leave them as they are. */
    for (int o = routine->operand_count - 1; o >= 0 && !err; o--)
        err = ingot_memory_for_host(routine->memories[o],
                                    routine->results >> o & 1 ? INGOT_OVERWRITE : INGOT_READ);
    return err;
}

ingot_error *ingot_reference_multiply(ingot_engine *engine, double *out, const double *a,
                                      const double *b, int64_t m, int64_t n, int64_t k)
{
    ingot_memory memories[] = {{.host = out}, {.host = (void *)a}, {.host = (void *)b}};
    const ingot_routine matmul = {
        .kind = INGOT_KIND_MATMUL,
        .dtype = INGOT_F64,
        .result_dtype = INGOT_F64,
        .sizes = (int64_t[]){1, m, n, k},
        .operand_count = INGOT_MATMUL_OPERANDS,
        .results = 1 << INGOT_MATMUL_OUT,
        .memories = (ingot_memory *[]){&memories[0], &memories[1], &memories[2]},
        .layouts = (ingot_layout[]){{0, {0, n, 1}}, {0, {0, k, 1}}, {0, {0, 1, k}}}};
    return ingot_engine_run(engine, &(ingot_job){.routine = &matmul});
}
