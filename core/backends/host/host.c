#include "backends/host/host.h"

#include <math.h>

#include "base/runtime.h"

static double price(ingot_engine *engine, ingot_kind kind, const ingot_cost *cost)
{
    (void)kind;
    return ingot_rt.host.run_op ? ingot_rates_price(&engine->rates, cost, 2) : INFINITY;
}

static ingot_error *submit(ingot_engine *engine, const ingot_job *job, ingot_answer *out)
{
    (void)engine;
    const ingot_routine *routine = job->routine;
    const ingot_host_call *call = routine->call;
    *out = INGOT_TAKEN;
    if (!ingot_rt.host.run_op)
        return ingot_error_new(INGOT_ERROR_ENGINE, "it needs a kernel of the host, which has none");
    for (int o = 0; o < routine->operand_count; o++) {
        ingot_error *err = ingot_memory_for_host(
            routine->memories[o], routine->results >> o & 1 ? INGOT_OVERWRITE : INGOT_READ);
        if (err)
            return err;
        call->tensors[o]->buffer = routine->memories[o]->host;
    }
    return ingot_rt.host.run_op(call->op, call->args, call->arg_count, call->results,
                                call->result_count);
}

ingot_engine *ingot_host_engine(void)
{
    static const ingot_engine_vtable vtable = {.price = price, .submit = submit};
    static ingot_engine engine = {.vtable = &vtable, .id = INGOT_ENGINE_CPU, .name = "the host"};
    return &engine;
}
