#include "backends/gpu/gpu.h"

#include <math.h>

#include "backends/gpu/residence.h"
#include "backends/gpu/shader.h"
#include "backends/gpu/sorted_scatter.h"
#include "base/alloc.h"
#include "base/error.h"
#include "base/runtime.h"

enum { THREADS_PER_ROW = 32 };

/* macOS kills a command buffer that holds up the display. This is an eighth of a product that it
 * is reported to have killed, of 2048 by 4096 by 4096. */
static const double batch_work = 0x1p32;

static ingot_gpu *own(ingot_engine *engine)
{
    return (ingot_gpu *)engine;
}

const ingot_gpu_facts *ingot_gpu_get_facts(const ingot_engine *engine)
{
    return &((const ingot_gpu *)engine)->queue.device->facts;
}

bool ingot_gpu_uses_simd_matrix(const ingot_engine *engine)
{
    return ((const ingot_gpu *)engine)->has_simd_matrix;
}

bool ingot_gpu_uses_simd_folds(const ingot_engine *engine)
{
    return ((const ingot_gpu *)engine)->has_simd_folds;
}

bool ingot_gpu_mirrors(const ingot_engine *engine)
{
    return ((const ingot_gpu *)engine)->queue.mirrors;
}

bool ingot_gpu_usable(ingot_engine *engine)
{
    return ingot_queue_usable(&own(engine)->queue) && !own(engine)->queue.disabled;
}

/* No warning if memory ran out or an input had failed: the CPU runs the job, or reports why. */
static void note_failed_run(ingot_gpu *gpu, ingot_error *err, ingot_memory *const *memories,
                            int count)
{
    bool expected = gpu->warned_of_dispatch || gpu->queue.lost ||
                    ingot_error_get_kind(err) == INGOT_ERROR_MEMORY;
    for (int b = 0; b < count; b++)
        expected |= memories[b]->failure != NULL;
    if (!expected) {
        gpu->warned_of_dispatch = true;
        ingot_warn("%s refused work, which runs on the CPU: %s", gpu->queue.device->facts.name,
                   ingot_error_message(err));
    }
    ingot_error_free(err);
}

ingot_variant ingot_gpu_choose_variant(const ingot_gpu *gpu, const ingot_job *job,
                                       ingot_memory *memories[INGOT_GPU_MAX_BINDINGS])
{
    const ingot_gpu_kind *kind = ingot_gpu_kinds[ingot_kind_of(job)];
    ingot_variant variant = ingot_variant_bind(job, memories);
    if (kind->choose_variant)
        kind->choose_variant(&gpu->queue.device->facts, job, gpu->has_simd_matrix, &variant);
    variant.uses_simd_folds &= gpu->has_simd_folds;
    return variant;
}

static ingot_answer offer_variant(ingot_gpu *gpu, const ingot_job *job, bool runs,
                                  const ingot_variant *variant, ingot_memory *const *memories)
{
    if (!ingot_gpu_usable(&gpu->engine)) /* a race or a trial may have found it so */
        return INGOT_UNABLE;
    ingot_shader *shader = NULL;
    ingot_answer answer = ingot_shader_get(gpu, job, variant, &shader);
    if (answer != INGOT_TAKEN || !runs)
        return answer;
    for (int b = 0; b < shader->binding_count; b++)
        if (memories[b]->exposed) /* its owner may look at any time */
            return INGOT_UNABLE;
    ingot_error *err = ingot_shader_run(gpu, shader, variant->spread, job, memories);
    if (!err)
        return INGOT_TAKEN;
    note_failed_run(gpu, err, memories, shader->binding_count);
    return INGOT_UNABLE;
}

ingot_answer ingot_gpu_offer(ingot_engine *engine, const ingot_job *job, bool runs)
{
    if (!ingot_gpu_usable(engine))
        return INGOT_UNABLE;
    ingot_gpu *gpu = own(engine);
    ingot_memory *memories[INGOT_GPU_MAX_BINDINGS];
    const ingot_variant usual = ingot_gpu_choose_variant(gpu, job, memories);
    ingot_variant tuned = usual;
    ingot_tuning tuning = ingot_tune(gpu, job, runs, &tuned);
    if (tuning == INGOT_TUNED_APART)
        return INGOT_UNABLE;
    if (tuning == INGOT_TUNED_OTHERWISE &&
        offer_variant(gpu, job, runs, &tuned, memories) == INGOT_TAKEN)
        return INGOT_TAKEN;
    ingot_answer answer = offer_variant(gpu, job, runs, &usual, memories);
    bool is_outdated = (usual.uses_simd_matrix && !gpu->has_simd_matrix) ||
                       (usual.uses_simd_folds && !gpu->has_simd_folds);
    return answer == INGOT_UNABLE && is_outdated ? ingot_gpu_offer(engine, job, runs) : answer;
}

static ingot_answer offer_job(ingot_engine *engine, const ingot_job *job, bool runs)
{
    const ingot_gpu_kind *kind = ingot_gpu_kinds[ingot_kind_of(job)];
    if (!kind)
        return INGOT_UNABLE;
    return kind->rewrite ? kind->rewrite(engine, job, runs) : ingot_gpu_offer(engine, job, runs);
}

static ingot_error *submit(ingot_engine *engine, const ingot_job *job, ingot_answer *out)
{
    *out = offer_job(engine, job, true);
    return NULL;
}

static ingot_answer prepare(ingot_engine *engine, const ingot_job *job)
{
    return offer_job(engine, job, false);
}

static double price(ingot_engine *engine, ingot_kind kind, const ingot_cost *cost)
{
    if (!ingot_gpu_kinds[kind] || !ingot_gpu_usable(engine) ||
        (cost->is_f64 &&
         (ingot_gpu_kinds[kind]->lacks_f64 || !ingot_gpu_get_facts(engine)->has_f64)))
        return INFINITY;
    return ingot_rates_price_kind(&engine->rates, kind, cost, INGOT_GPU_F64_PENALTY) +
           ingot_price_scatter(engine, cost);
}

/* The copies that let a job survive a failure: see journal.h and queue.h. */
static double price_store(const ingot_engine *engine, double bytes, bool updates)
{
    const ingot_queue *queue = &((const ingot_gpu *)engine)->queue;
    double saving = 2 * bytes * queue->fallback(INGOT_KIND_LOOP)->rates.byte;
    double mirroring = engine->rates.copy + bytes * engine->rates.copied_byte;
    return (updates ? saving : 0) + (queue->mirrors ? mirroring : 0);
}

static void commit(ingot_engine *engine)
{
    ingot_queue_commit(&own(engine)->queue);
}

static ingot_fence fence(ingot_engine *engine, const ingot_memory *memory, ingot_access access)
{
    return memory ? ingot_residence_fence(memory, access) : ingot_queue_newest(&own(engine)->queue);
}

static ingot_fence fence_for_room(ingot_engine *engine)
{
    ingot_queue *queue = &own(engine)->queue;
    uint64_t round = ingot_journal_fence_for_room(queue);
    if (round)
        ingot_queue_begin_pause(queue, round);
    uint64_t batch = ingot_queue_fence_for_room(queue);
    return round > batch ? round : batch;
}

static void catch_up(ingot_engine *engine)
{
    ingot_journal_turn(&own(engine)->queue);
}

static bool needs_value(ingot_engine *engine, const ingot_memory *memory, bool job_reads_it)
{
    return ingot_journal_needs(&own(engine)->queue, memory, job_reads_it);
}

static bool has_passed(ingot_engine *engine, ingot_fence batch)
{
    return ingot_queue_poll(&own(engine)->queue, batch);
}

static ingot_error *take_failure(ingot_engine *engine)
{
    ingot_error *err = own(engine)->queue.unreported;
    own(engine)->queue.unreported = NULL;
    return err;
}

/* A child can neither wait for the GPU nor copy from it. */
static void before_fork(ingot_engine *engine)
{
    ingot_queue_drain(&own(engine)->queue);
    ingot_residence_download_all(&own(engine)->queue);
}

static void forget(ingot_engine *engine, ingot_kernel *kernel)
{
    ingot_shaders_free(own(engine), kernel->prepared[engine->id]);
    kernel->prepared[engine->id] = NULL;
}

static void close_gpu(ingot_engine *engine)
{
    ingot_gpu *gpu = own(engine);
    ingot_shaders_free(gpu, gpu->routines);
    ingot_residence_evict_all(&gpu->queue);
    bool compiler_stopped = !gpu->compiler || ingot_gpu_compiler_stop(gpu->compiler);
    bool idle = ingot_queue_drain(&gpu->queue);
    if (compiler_stopped && idle)
        gpu->options.driver->close(gpu->queue.device);
    ingot_tuner_close(&gpu->tuner);
    ingot_journal_close(&gpu->queue);
    ingot_error_free(gpu->queue.last_failure);
    ingot_error_free(gpu->queue.lost);
    ingot_error_free(gpu->queue.unreported);
    ingot_free(gpu);
}

static const ingot_device_vtable device_vtable = {.prepare = prepare,
                                                  .commit = commit,
                                                  .fence = fence,
                                                  .fence_for_room = fence_for_room,
                                                  .has_passed = has_passed,
                                                  .take_failure = take_failure,
                                                  .before_fork = before_fork,
                                                  .catch_up = catch_up,
                                                  .price_store = price_store,
                                                  .needs_value = needs_value,
                                                  .give_to_host = ingot_residence_for_host,
                                                  .locate = ingot_residence_locate,
                                                  .discard = ingot_residence_discard,
                                                  .recycle = ingot_residence_recycle,
                                                  .detach = ingot_residence_end};

static const ingot_engine_vtable vtable = {.price = price,
                                           .submit = submit,
                                           .forget = forget,
                                           .close = close_gpu,
                                           .device = &device_vtable};

static ingot_error *check_limits(const ingot_gpu_facts *facts)
{
    if (facts->max_group_size >= INGOT_GPU_GROUP &&
        facts->group_memory_bytes >= INGOT_GPU_GROUP_MEMORY)
        return NULL;
    return ingot_error_new(INGOT_ERROR_ENGINE,
                           "%s cannot run groups of %d threads that share %d bytes", facts->name,
                           INGOT_GPU_GROUP, INGOT_GPU_GROUP_MEMORY);
}

ingot_error *ingot_gpu_open(const ingot_gpu_options *options, ingot_engine *(*fallback)(ingot_kind),
                            ingot_engine **out)
{
    *out = NULL;
    if (ingot_rt.forked)
        return ingot_error_new(INGOT_ERROR_ENGINE, "a forked process cannot use the GPU");
    ingot_gpu *gpu = ingot_alloc_zeroed(1, sizeof *gpu);
    if (!gpu)
        return ingot_error_no_memory();
    gpu->options = *options;
    gpu->queue.engine = &gpu->engine;
    gpu->queue.fallback = fallback;
    gpu->queue.driver = options->driver;
    gpu->queue.batch_work = batch_work;
    gpu->has_simd_matrix = options->driver->dialect->has_simd_matrix;
    gpu->has_simd_folds = options->driver->dialect->has_simd_folds;
    ingot_error *err = options->driver->open(&gpu->queue.device);
    if (err) {
        ingot_free(gpu);
        return err;
    }
    const ingot_gpu_facts *facts = &gpu->queue.device->facts;
    gpu->engine =
        (ingot_engine){.vtable = &vtable,
                       .id = options->id,
                       .name = facts->name,
                       .max_buffer_bytes = facts->max_buffer_bytes,
                       .is_unified = facts->share_alignment != 0,
                       .learns = options->learns,
                       .caps = {.max_bindings = facts->max_bindings,
                                .wanted_rows = ingot_wanted_threads(facts) / THREADS_PER_ROW,
                                .has_epilogues = true}};
    gpu->queue.mirrors = options->lossless && !facts->is_coherent;
    err = check_limits(facts);
    err = err ? err : ingot_journal_open(&gpu->queue);
    if (!err)
        err = ingot_gpu_compiler_start(options->driver, gpu->queue.device, &gpu->compiler);
    if (err)
        close_gpu(&gpu->engine);
    else
        *out = &gpu->engine;
    return err;
}
