/* stand_ins.c: what the registry gets when it opens, tests and measures the engines. */
#include <stdio.h>

#include "backends/cpu/cpu.h"
#include "backends/gpu/queue.h"
#include "backends/host/host.h"
#include "base/runtime.h"
#include "nodes/kind.h"
#include "simulator.h"

/* An engine's vtable, with another `submit`. */
typedef struct {
    ingot_engine_vtable vtable;
    const ingot_engine_vtable *real;
} diversion;

static void divert(ingot_engine *engine, diversion *to,
                   ingot_error *(*submit)(ingot_engine *, const ingot_job *, ingot_answer *))
{
    if (engine->vtable == &to->vtable)
        return;
    *to = (diversion){*engine->vtable, engine->vtable};
    to->vtable.submit = submit;
    engine->vtable = &to->vtable;
}

static ingot_error *submit_really(ingot_engine *engine, const ingot_job *job, ingot_answer *out)
{
    return ((const diversion *)engine->vtable)->real->submit(engine, job, out);
}

/* Its results have its dtype. Those of other kinds may be indices. */
static bool is_product(const ingot_routine *routine)
{
    return routine && ingot_kinds[routine->kind]->multiply_adds;
}

/* It takes the memories as the real kernel would, which keeps the count of waits true. */
static ingot_error *submit_to_cpu(ingot_engine *engine, const ingot_job *job, ingot_answer *out)
{
    const ingot_routine *routine = job->routine;
    if (!is_product(routine) || job->launch)
        return submit_really(engine, job, out);
    *out = INGOT_TAKEN;
    for (int o = 0; o < routine->operand_count; o++) {
        ingot_memory *memory = routine->memories[o];
        bool is_result = routine->results >> o & 1;
        ingot_error *err = ingot_memory_for_host(memory, is_result ? INGOT_OVERWRITE : INGOT_READ);
        if (err)
            return err;
        if (is_result)
            make_up_values(memory->host, memory->bytes, routine->result_dtype);
    }
    return NULL;
}

static void note_result(const ingot_memory *memory, ingot_dtype dtype)
{
    if (memory->residence) /* one that only an epilogue reads has none */
        set_dtype_of(memory->residence->buffer, dtype);
}

static ingot_error *submit_to_gpu(ingot_engine *engine, const ingot_job *job, ingot_answer *out)
{
    ingot_error *err = submit_really(engine, job, out);
    if (err || *out != INGOT_TAKEN)
        return err;
    const ingot_routine *routine = job->routine;
    for (int o = 0; routine && o < routine->operand_count; o++)
        if (routine->results >> o & 1)
            note_result(routine->memories[o],
                        is_product(routine) ? routine->result_dtype : INGOT_I64);
    const ingot_ir *ir = job->launch ? &job->launch->kernel->ir : NULL;
    for (int i = 0; ir && i < ir->instr_count; i++) {
        if (!ingot_instr_stores(&ir->instrs[i]))
            continue;
        const ingot_operand *operand = &ir->operands[ir->instrs[i].ref];
        note_result(job->launch->memories[operand->binding], operand->dtype);
    }
    return NULL;
}

/* The first of these to be called, just after the settings are read. */
ingot_engine *simulated_cpu_open(void)
{
    static diversion of_cpu;
    static diversion of_host;
    ingot_rt.settings.cache_dir[0] = '\0'; /* so that nothing made up is kept */
    ingot_rt.settings.tier = INGOT_TIER_INTERPRETER;
    ingot_gpu_drivers[INGOT_ENGINE_METAL] = &simulated_driver;
    ingot_engine *cpu = ingot_cpu_open();
    divert(cpu, &of_cpu, submit_to_cpu);
    divert(ingot_host_engine(), &of_host, submit_to_cpu);
    return cpu;
}

/* It awaits its builds even under `auto`, so that counts repeat from run to run. */
ingot_error *simulated_gpu_open(const ingot_gpu_options *options,
                                ingot_engine *(*fallback)(ingot_kind), ingot_engine **out)
{
    static diversion of_gpu;
    ingot_gpu_options trusting = *options;
    trusting.awaits_builds = trusting.skips_trials = true;
    trusting.tunes = false;  /* every tile takes the same time here */
    trusting.learns = false; /* its times mean nothing */
    ingot_error *err = ingot_gpu_open(&trusting, fallback, out);
    if (!err)
        divert(*out, &of_gpu, submit_to_gpu);
    return err;
}

void simulated_probe(ingot_probe_request request, ingot_probe_report *out)
{
    const chip *model = simulated_chip();
    *out = (ingot_probe_report){.outcome = INGOT_PROBE_ABSENT, .is_fresh = true};
    if (!model || request.id != INGOT_ENGINE_METAL) {
        snprintf(out->reason, sizeof out->reason, "%s",
                 model ? "the simulator has only Metal" : "SIMULATED_CHIP names no chip");
        return;
    }
    ingot_gpu_facts facts = facts_of_chip(model);
    out->outcome = INGOT_PROBE_PASSED;
    out->rates = costs_of_chip(model).gpu;
    ingot_hash_string(&out->identity, facts.identity);
    snprintf(out->device, sizeof out->device, "%s", facts.name);
}

ingot_error *simulated_rates_measure(ingot_engine *cpu, ingot_rates *out)
{
    (void)cpu;
    *out = costs_of_chip(simulated_chip()).cpu;
    return NULL;
}
