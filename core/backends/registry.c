#include "backends/registry.h"

#include <sys/utsname.h>

#include "backends/cpu/cpu.h"
#include "backends/gpu/gpu.h"
#include "backends/host/host.h"
#include "backends/probe.h"
#include "base/cache.h"
#include "base/error.h"
#include "base/runtime.h"
#include "base/threads.h"
#include "engine/limit.h"
#include "engine/rates.h"

/* In the order in which `auto` prefers them. */
const ingot_gpu_driver *ingot_gpu_drivers[INGOT_ENGINE_COUNT] = {
    [INGOT_ENGINE_METAL] = &ingot_metal_driver,
    [INGOT_ENGINE_OPENCL] = &ingot_opencl_driver,
};

static ingot_engine *engines[INGOT_ENGINE_COUNT];
static ingot_engine *gpu;
static bool may_find_gpu;

ingot_engine *ingot_registry_fallback(ingot_kind kind)
{
    return ingot_cpu_runs(kind) ? engines[INGOT_ENGINE_CPU] : ingot_host_engine();
}

ingot_engine *ingot_registry_fallback_for(const ingot_job *job)
{
    if (!job->routine || ingot_cpu_has_better_convolution(job->routine))
        return engines[INGOT_ENGINE_CPU];
    return ingot_registry_fallback(job->routine->kind);
}

ingot_engine *ingot_registry_gpu(void)
{
    return gpu;
}

ingot_engine *ingot_registry_get(ingot_engine_id id)
{
    return engines[id];
}

bool ingot_registry_may_find_gpu(void)
{
    return may_find_gpu;
}

void ingot_registry_clear_kernels(void)
{
    ingot_kernels_clear(engines);
}

static void before_fork(void)
{
    if (gpu)
        gpu->vtable->device->before_fork(gpu);
}

static void set_cpu_rates(const ingot_rates *rates)
{
    engines[INGOT_ENGINE_CPU]->rates = ingot_host_engine()->rates = *rates;
}

ingot_error *ingot_registry_attach(const ingot_gpu_options *options, const ingot_costs *costs,
                                   ingot_engine **out)
{
    ingot_error *err = ingot_gpu_open(options, ingot_registry_fallback, out);
    if (err)
        return err;
    gpu = engines[options->id] = *out;
    may_find_gpu = false;
    ingot_rt.before_fork = before_fork;
    const ingot_gpu_facts *facts = ingot_gpu_get_facts(gpu);
    if (facts->share_alignment && !facts->is_cpu)
        ingot_limit_fit_gpu(facts->memory_bytes);
    gpu->is_forced = !costs;
    if (costs) {
        gpu->rates = costs->gpu;
        set_cpu_rates(&costs->cpu);
    }
    return NULL;
}

static void close_gpu(void)
{
    if (!gpu)
        return;
    ingot_engine_id id = gpu->id;
    gpu->vtable->close(gpu);
    gpu = engines[id] = NULL;
}

/* Measured here rather than in the child, which lacks the host's threads and its matmul. */
static ingot_error *get_cpu_rates(ingot_rates *rates)
{
    struct utsname system = {0};
    uname(&system);
    ingot_hash key = {0};
    ingot_hash_string(&key, system.nodename);
    ingot_hash_word(&key, (uint64_t)ingot_thread_count());
    ingot_hash_word(&key, ingot_rt.host.gemm != NULL);
    if (ingot_cache_get("rates", key, rates, sizeof *rates))
        return NULL;
    int64_t peak = ingot_rt.stats.peak_bytes_allocated;
    ingot_error *err = ingot_rates_measure(engines[INGOT_ENGINE_CPU], rates);
    ingot_rt.stats.peak_bytes_allocated = peak; /* which is about the user's tensors */
    if (!err)
        ingot_cache_put("rates", key, rates, sizeof *rates);
    return err;
}

/* Opens the device that the report is about. *report says what came of it if that fails. */
static ingot_error *open_tested(ingot_probe_request request, ingot_probe_report *report)
{
    ingot_probe(request, report);
    if (report->outcome == INGOT_PROBE_ABSENT)
        return ingot_error_new(INGOT_ERROR_ENGINE, "%s", report->reason);
    if (report->outcome == INGOT_PROBE_FAILED)
        return ingot_error_new(INGOT_ERROR_ENGINE, "its self-test failed: %s", report->reason);

    ingot_costs costs = {.gpu = report->rates};
    ingot_error *err = request.surveys ? get_cpu_rates(&costs.cpu) : NULL;
    ingot_gpu_options options = {.id = request.id,
                                 .driver = ingot_gpu_drivers[request.id],
                                 .awaits_builds = !request.surveys,
                                 .tunes = true,
                                 .lossless = request.surveys,
                                 .learns = request.surveys};
    ingot_engine *opened = NULL;
    err = err ? err : ingot_registry_attach(&options, request.surveys ? &costs : NULL, &opened);
    if (err || ingot_hash_equal(ingot_probe_identity(opened), report->identity))
        return err;
    close_gpu();
    if (report->is_fresh)
        return ingot_error_new(INGOT_ERROR_ENGINE, "its self-test ran on another device");
    request.ignores_cache = true;
    return open_tested(request, report);
}

void ingot_registry_find_gpu(void)
{
    for (int id = 0; id < INGOT_ENGINE_COUNT && !gpu && !ingot_rt.forked; id++) {
        if (!ingot_gpu_drivers[id])
            continue;
        ingot_probe_report report;
        ingot_error *err = open_tested((ingot_probe_request){.id = id, .surveys = true}, &report);
        if (err && report.outcome != INGOT_PROBE_ABSENT && !ingot_interrupted())
            ingot_warn("The %s engine is not used: %s", ingot_engine_name(id),
                       ingot_error_message(err));
        ingot_error_free(err);
    }
    may_find_gpu = !gpu && ingot_interrupted();
}

ingot_error *ingot_registry_open(void)
{
    int wanted = ingot_rt.settings.engine;
    engines[INGOT_ENGINE_CPU] = ingot_cpu_open();
    set_cpu_rates(&ingot_nominal_rates);
    may_find_gpu = wanted == INGOT_ENGINE_AUTO;
    if (wanted == INGOT_ENGINE_AUTO || wanted == INGOT_ENGINE_CPU)
        return NULL;
    ingot_probe_report report;
    ingot_error *err = open_tested((ingot_probe_request){.id = wanted}, &report);
    if (err)
        ingot_registry_close();
    return ingot_error_wrap(err, "INGOT_ENGINE: the %s engine is not available",
                            ingot_engine_name((ingot_engine_id)wanted));
}

void ingot_registry_close(void)
{
    close_gpu();
    ingot_engine *cpu = engines[INGOT_ENGINE_CPU];
    if (cpu)
        cpu->vtable->close(cpu);
    engines[INGOT_ENGINE_CPU] = NULL;
    may_find_gpu = false;
}
