#include "backends/host/host.h"

#include <math.h>

#include "base/runtime.h"
#include "nodes/kind.h"

/* A host's kernel allocates its own results, and a copy of a large one would double it. Smaller
 * ones are copied, which keeps them in the pool and fit for sharing with a GPU. */
enum { LARGE_RESULT_BYTES = 32 << 20 };

/* The results of the running kernel that the host may replace. */
static struct {
    ingot_memory *memories[INGOT_MAX_RESULTS];
    int count;
} replaceable;

static ingot_kind running_kind;

bool ingot_may_lend_results(void)
{
    return running_kind == INGOT_KIND_HOST_OP || running_kind == INGOT_KIND_RESAMPLE;
}

bool ingot_give_result(const void *address, void *data, size_t bytes, void (*release)(void *),
                       void *context)
{
    for (int r = 0; r < replaceable.count; r++) {
        ingot_memory *memory = replaceable.memories[r];
        if (memory->host == address && memory->bytes == bytes && !memory->release) {
            ingot_memory_take_over(memory, data, release, context);
            return true;
        }
    }
    return false;
}

static double price(ingot_engine *engine, ingot_kind kind, const ingot_cost *cost)
{
    return ingot_rt.host.run_op ? ingot_rates_price_kind(&engine->rates, kind, cost, 2) : INFINITY;
}

static ingot_error *submit(ingot_engine *engine, const ingot_job *job, ingot_answer *out)
{
    (void)engine;
    const ingot_routine *routine = job->routine;
    const ingot_host_call *call = routine->call;
    *out = INGOT_TAKEN;
    if (!ingot_rt.host.run_op)
        return ingot_error_new(INGOT_ERROR_ENGINE, "it needs a kernel of the host, which has none");
    running_kind = routine->kind;
    replaceable.count = 0;
    for (int o = 0; o < routine->operand_count; o++) {
        ingot_memory *memory = routine->memories[o];
        bool is_result = routine->results >> o & 1;
        if (is_result && memory->blank && memory->bytes >= LARGE_RESULT_BYTES &&
            ingot_memory_drop_pages(memory))
            replaceable.memories[replaceable.count++] = memory;
        ingot_error *err = ingot_memory_for_host(memory, is_result ? INGOT_OVERWRITE : INGOT_READ);
        if (err)
            return err;
        call->tensors[o]->buffer = memory->host;
    }
    const ingot_kind_info *kind = ingot_kinds[routine->kind];
    if (kind->run && kind->run(routine))
        return NULL;
    return ingot_rt.host.run_op(call->op, call->args, call->arg_count, call->results,
                                call->result_count);
}

ingot_engine *ingot_host_engine(void)
{
    static const ingot_engine_vtable vtable = {.price = price, .submit = submit};
    static ingot_engine engine = {.vtable = &vtable, .id = INGOT_ENGINE_CPU, .name = "the host"};
    return &engine;
}
