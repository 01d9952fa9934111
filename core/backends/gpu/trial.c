/* trial.c: compares a new GPU kernel with the CPU engine before it runs on real tensors.
 *
 * The engines round differently, and a kernel may magnify that without bound, as floor(exp(x))
 * does. So a difference counts only if the CPU is much less sensitive to perturbed inputs, and it
 * shows again on other values. A device that flushes denormals may also give what the CPU gives
 * with zeros in their place. A kernel that only moves floats must match exactly. */
#include <math.h>

#include "backends/gpu/element.h"
#include "backends/gpu/shader.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/runtime.h"

enum { ATTEMPTS = 3, SENSITIVITY_FACTOR = 4 };

typedef struct {
    ingot_gpu *gpu;
    const ingot_shader *shader;
    ingot_mock *expected, *actual;
    ingot_mock *flushed; /* NULL unless the device may flush denormals in this kernel */
    double tolerance;    /* 0 if it only moves floats */
} trial;

static double tolerance_of(ingot_dtype dtype)
{
    return dtype == INGOT_BF16  ? 3e-2
           : dtype == INGOT_F16 ? 4e-3
           : dtype == INGOT_F64 ? 1e-10
                                : 1e-4;
}

static bool only_moves_floats(const ingot_ir *ir)
{
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        if (instr->opcode == INGOT_STORE || instr->opcode == INGOT_WHERE ||
            (instr->opcode == INGOT_SCATTER && !instr->detail))
            continue;
        for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++)
            if (ingot_is_float(ir->instrs[instr->args[a]].type))
                return false;
        if (instr->opcode == INGOT_CAST && ingot_is_float(instr->type))
            return false;
    }
    return true;
}

/* That of the least precise float type that the job uses. */
static double choose_tolerance(const ingot_job *job)
{
    const ingot_ir *ir = ingot_ir_of(job);
    if (!job->routine && only_moves_floats(&job->launch->kernel->ir))
        return 0;
    double tolerance = tolerance_of(INGOT_F64);
    if (job->routine && job->routine->dtype != INGOT_C128)
        tolerance = tolerance_of(job->routine->dtype);
    for (int i = 0; ir && i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        ingot_dtype dtype = instr->opcode == INGOT_NARROW ? instr->detail : instr->type;
        if (ingot_instr_stores(instr))
            dtype = ir->operands[instr->ref].dtype;
        if (ingot_is_float(dtype))
            tolerance = fmax(tolerance, tolerance_of(dtype));
    }
    return tolerance;
}

static bool agree(double expected, double actual, double tolerance)
{
    if (isfinite(expected))
        return fabs(actual - expected) <= tolerance * (1 + fabs(expected));
    return isnan(expected) ? isnan(actual) : actual == expected;
}

static double number(const ingot_mock *mock, const ingot_region *region, int64_t index)
{
    return ingot_element_read(mock->memories[region->binding]->host, region->dtype, index);
}

static ingot_trial_result compare(const trial *t)
{
    ingot_trial_result found = {0};
    for (int r = 0; r < t->expected->region_count; r++) {
        const ingot_region *region = &t->expected->regions[r];
        double tolerance = ingot_is_float(region->dtype) ? t->tolerance : 0;
        found.total += region->count;
        for (int64_t i = region->first; i < region->first + region->count; i++) {
            double expected = number(t->expected, region, i);
            double actual = number(t->actual, region, i);
            if (agree(expected, actual, tolerance) ||
                (t->flushed && agree(number(t->flushed, region, i), actual, tolerance)))
                continue;
            if (!found.count++) {
                found.expected = expected;
                found.actual = actual;
            }
        }
    }
    return found;
}

/* A kernel that draws its own values gets other ones from another key. */
static ingot_error *fill_mock(const trial *t, ingot_mock *mock, uint64_t seed, ingot_fill fill)
{
    const ingot_ir *ir = ingot_ir_of(&mock->job);
    for (int i = 0; ir && i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        if (instr->opcode == INGOT_THREEFRY && ir->instrs[instr->args[1]].opcode == INGOT_PARAM)
            mock->params[ir->instrs[instr->args[1]].ref].integer =
                (int64_t)((seed + (uint64_t)i) * 0x9e3779b97f4a7c15U);
    }
    const ingot_gpu_kind *kind = ingot_gpu_kinds[t->shader->variant.kind];
    ingot_error *err = ingot_mock_fill(mock, seed, fill);
    if (err || !kind->complete_mock)
        return err;
    return kind->complete_mock(t->gpu->queue.fallback(INGOT_KIND_LOOP), mock);
}

static ingot_error *run_on_cpu(const trial *t, ingot_mock *mock, uint64_t seed, ingot_fill fill)
{
    ingot_error *err = fill_mock(t, mock, seed, fill);
    return err ? err : ingot_gpu_run_on_fallback(t->gpu->queue.fallback, &mock->job);
}

static ingot_error *run_on_gpu(const trial *t, uint64_t seed)
{
    ingot_mock *mock = t->actual;
    uint64_t failures = t->gpu->queue.failures;
    ingot_error *err = fill_mock(t, mock, seed, INGOT_FILL_EXACT);
    /* A routine overwrites its results' memories, so their margins would not be uploaded. */
    if (!err)
        err = ingot_residence_for_device(&t->gpu->queue, mock->memories, mock->binding_count, 0);
    if (!err)
        err = ingot_shader_run(t->gpu, t->shader, 0, &mock->job, mock->memories);
    for (int b = 0; b < mock->binding_count && !err; b++)
        err = ingot_memory_for_host(mock->memories[b], INGOT_READ);
    const ingot_queue *queue = &t->gpu->queue;
    if (err || queue->failures == failures)
        return err;
    /* These are the CPU's results, from the journal. */
    return ingot_error_copy(queue->lost ? queue->lost : queue->last_failure);
}

/* Leaves found->count at 0 if rounding explains the differences. */
static ingot_error *attempt(const trial *t, uint64_t seed, ingot_trial_result *found)
{
    ingot_error *err = run_on_cpu(t, t->expected, seed, INGOT_FILL_EXACT);
    if (!err && t->flushed)
        err = run_on_cpu(t, t->flushed, seed, INGOT_FILL_FLUSHED);
    err = err ? err : run_on_gpu(t, seed);
    if (err)
        return err;
    *found = compare(t);
    if (!found->count || t->tolerance == 0)
        return NULL;
    err = run_on_cpu(t, t->actual, seed, INGOT_FILL_PERTURBED);
    if (!err && found->count <= SENSITIVITY_FACTOR * compare(t).count)
        found->count = 0;
    return err;
}

static ingot_error *try_case(trial t, const ingot_job *model, ingot_mock_case mock_case,
                             ingot_trial_result *out)
{
    ingot_error *err = ingot_mock_create(model, &t.shader->variant, mock_case, &t.expected);
    err = err ? err : ingot_mock_create(model, &t.shader->variant, mock_case, &t.actual);
    if (!err && t.tolerance > 0 && t.gpu->queue.device->facts.flushes_denormals)
        err = ingot_mock_create(model, &t.shader->variant, mock_case, &t.flushed);
    out->count = 1;
    for (uint64_t seed = 0; seed < ATTEMPTS && out->count && !err; seed++)
        err = attempt(&t, seed, out);
    ingot_mock_free(t.expected);
    ingot_mock_free(t.actual);
    ingot_mock_free(t.flushed);
    return err;
}

ingot_error *ingot_shader_try(ingot_gpu *gpu, const ingot_shader *shader, const ingot_job *model,
                              ingot_trial_result *out)
{
    const trial t = {.gpu = gpu, .shader = shader, .tolerance = choose_tolerance(model)};
    int64_t peak = ingot_rt.stats.peak_bytes_allocated;
    ingot_error *err = NULL;
    *out = (ingot_trial_result){0};
    for (int c = 0; c < INGOT_MOCK_CASE_COUNT && !err && !out->count; c++)
        err = try_case(t, model, (ingot_mock_case)c, out);
    ingot_rt.stats.peak_bytes_allocated = peak; /* which is about the user's tensors */
    return err;
}
