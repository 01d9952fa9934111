#include "backends/gpu/shader.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/cache.h"
#include "base/error.h"
#include "base/runtime.h"

static const ingot_gpu_facts *facts_of(const ingot_gpu *gpu)
{
    return &gpu->queue.device->facts;
}

static void refuse(ingot_gpu *gpu, ingot_shader *shader, const ingot_job *job, const char *fault,
                   const char *detail)
{
    shader->state = INGOT_SHADER_REFUSED;
    if (shader->variant.is_optional)
        return;
    ingot_rt.stats.kernels_refused++;
    if (shader->variant.uses_simd_matrix) {
        gpu->has_simd_matrix = false; /* a variant without them serves instead */
        return;
    }
    if (shader->variant.uses_simd_folds) {
        gpu->has_simd_folds = false;
        return;
    }
    ingot_warn("The kernel for %s%s%s %s on %s, so it runs on the CPU. Please report this to "
               "ingot's issue tracker, with what INGOT_DEBUG=source prints. Details: %s",
               job->routine ? ingot_gpu_kinds[job->routine->kind]->name : "",
               job->routine && job->launch ? "+" : "", job->launch ? job->launch->kernel->name : "",
               fault, facts_of(gpu)->identity, detail);
}

static bool is_within_limits(const ingot_gpu_facts *facts, const ingot_shader *shader,
                             const ingot_ir *ir)
{
    return (facts->has_f64 || !ingot_variant_uses_f64(&shader->variant, ir)) &&
           shader->binding_count <= facts->max_bindings &&
           shader->source.argument_bytes <= facts->max_argument_bytes &&
           shader->source.argument_bytes <= INGOT_GPU_ARGUMENT_BYTES;
}

static ingot_shader *begin_shader(ingot_gpu *gpu, const ingot_ir *ir, const ingot_variant *variant)
{
    ingot_shader *shader = ingot_alloc_zeroed(1, sizeof *shader);
    if (!shader)
        return NULL;
    ingot_source *source = &shader->source;
    ingot_error *err = ingot_source_generate(gpu->options.driver->dialect, ir, variant, source);
    if (err) {
        ingot_error_free(err);
        ingot_source_free(source);
        ingot_free(shader);
        return NULL;
    }
    shader->variant = *variant;
    shader->binding_count = ingot_variant_binding_count(variant, ir);
    shader->read_bindings = ir ? ingot_journal_reads(ir) : 0;
    shader->point_work = ingot_point_work_of(ir);
    if (!is_within_limits(facts_of(gpu), shader, ir)) {
        shader->state = INGOT_SHADER_REFUSED;
        shader->build.done = true;
        ingot_source_free(source);
        return shader;
    }
    if (ingot_debugging(INGOT_DEBUG_SOURCE))
        fprintf(stderr, "ingot source for %s, after the prelude:\n%s", facts_of(gpu)->name,
                source->text.data + source->prelude_length);
    ingot_hash_string(&shader->key, facts_of(gpu)->identity);
    ingot_hash_string(&shader->key, source->text.data);
    shader->build.source = source->text.data;
    ingot_gpu_compiler_submit(gpu->compiler, &shader->build);
    return shader;
}

static ingot_error *get_trial_result(ingot_gpu *gpu, const ingot_shader *shader,
                                     const ingot_job *job, ingot_trial_result *out)
{
    if (gpu->options.skips_trials || ingot_cache_get("verdicts", shader->key, out, sizeof *out))
        return NULL;
    /* Earlier work that fails is no fault of this kernel. */
    if (!ingot_queue_drain(&gpu->queue) || gpu->queue.disabled)
        return ingot_error_new(INGOT_ERROR_ENGINE, "the GPU is out of use");
    ingot_error *err = ingot_shader_try(gpu, shader, job, out);
    if (!err)
        ingot_cache_put("verdicts", shader->key, out, sizeof *out);
    return err;
}

/* For a trial that ended in an error. A device that was failing already may fail any kernel. */
static bool is_kernel_at_fault(const ingot_gpu *gpu, const ingot_error *err)
{
    const ingot_queue *queue = &gpu->queue;
    return ingot_error_get_kind(err) != INGOT_ERROR_MEMORY && !queue->lost &&
           !(ingot_queue_failed_recently(queue) && queue->recent_failures > 1) &&
           !ingot_interrupted();
}

static void accept_or_refuse(ingot_gpu *gpu, ingot_shader *shader, const ingot_job *job)
{
    const ingot_build *build = &shader->build;
    if (build->error) {
        refuse(gpu, shader, job, "did not build", ingot_error_message(build->error));
        return;
    }
    if (build->max_group_size < INGOT_GPU_GROUP) {
        refuse(gpu, shader, job, "did not build", "it is allowed too few threads in a group");
        return;
    }
    ingot_trial_result result = {0};
    ingot_error *err = get_trial_result(gpu, shader, job, &result);
    char detail[160];
    snprintf(detail, sizeof detail, "%lld of %lld numbers differ; the first is %.9g, not %.9g",
             (long long)result.count, (long long)result.total, result.actual, result.expected);
    if (!err && result.count)
        refuse(gpu, shader, job, "gave wrong results in a trial", detail);
    else if (!err)
        shader->state = INGOT_SHADER_READY;
    else if (is_kernel_at_fault(gpu, err))
        refuse(gpu, shader, job, "failed in a trial", ingot_error_message(err));
    ingot_error_free(err);
}

static bool awaits_build(const ingot_gpu *gpu, const ingot_shader *shader)
{
    return gpu->options.awaits_builds && !shader->variant.is_optional;
}

static void advance(ingot_gpu *gpu, ingot_shader *shader, const ingot_job *job)
{
    if (awaits_build(gpu, shader))
        ingot_gpu_compiler_await(gpu->compiler, &shader->build);
    if (shader->build.done) {
        accept_or_refuse(gpu, shader, job);
        ingot_text_free(&shader->source.text); /* the build is over, and the key is made */
        ingot_rt.stats.compiles += shader->state == INGOT_SHADER_READY;
    } else if (!gpu->warned_of_compiler && ingot_gpu_compiler_is_stuck(gpu->compiler)) {
        gpu->warned_of_compiler = true;
        ingot_warn("The compiler for %s did not answer within %g s (INGOT_GPU_TIMEOUT), so new "
                   "kernels run on the CPU.",
                   facts_of(gpu)->name, ingot_rt.settings.gpu_timeout_s);
    }
}

ingot_answer ingot_shader_get(ingot_gpu *gpu, const ingot_job *job, const ingot_variant *variant,
                              ingot_shader **out)
{
    void **prepared = job->launch ? &job->launch->kernel->prepared[gpu->engine.id] : NULL;
    ingot_shader *first = prepared ? *prepared : gpu->routines;
    ingot_shader *shader = first;
    ingot_variant printed = *variant;
    printed.spread = 0;
    while (shader && memcmp(&shader->variant, &printed, sizeof printed) != 0)
        shader = shader->next;
    if (!shader) {
        shader = begin_shader(gpu, ingot_ir_of(job), &printed);
        if (!shader)
            return INGOT_UNABLE;
        shader->next = first;
        if (prepared)
            *prepared = shader;
        else
            gpu->routines = shader;
    }
    if (shader->state == INGOT_SHADER_BUILDING)
        advance(gpu, shader, job);
    *out = shader;
    if (shader->state == INGOT_SHADER_BUILDING)
        return awaits_build(gpu, shader) ? INGOT_UNABLE : INGOT_LATER;
    return shader->state == INGOT_SHADER_READY ? INGOT_TAKEN : INGOT_UNABLE;
}

void ingot_shaders_free(ingot_gpu *gpu, ingot_shader *list)
{
    bool idle = ingot_queue_drain(&gpu->queue);
    while (list) {
        ingot_shader *shader = list;
        list = shader->next;
        if (!ingot_gpu_compiler_withdraw(gpu->compiler, &shader->build))
            continue; /* a compiler that is stuck keeps it */
        if (idle && shader->build.done && shader->build.program && !shader->build.error)
            gpu->options.driver->unload(gpu->queue.device, shader->build.program);
        ingot_error_free(shader->build.error);
        ingot_source_free(&shader->source);
        ingot_free(shader);
    }
}
