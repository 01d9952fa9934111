/* engines.c: which engines are open. */
#include "engine/engines.h"

#include <sys/utsname.h>

#include "backends/cpu/cpu.h"
#include "backends/gpu/probe.h"
#include "base/cache.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/runtime.h"

ingot_gpu_choice ingot_chosen;

static ingot_engine *engines[INGOT_ENGINE_COUNT];

/* A child can neither wait for the GPU nor copy from it. */
static void download_results(void)
{
    if (ingot_chosen.gpu)
        ingot_gpu_download_all(ingot_chosen.gpu);
}

ingot_error *ingot_engines_attach(const ingot_gpu_options *options, const ingot_costs *costs,
                                  ingot_engine **out)
{
    ingot_error *err = ingot_gpu_open(options, out);
    if (err)
        return err;
    engines[options->id] = *out;
    ingot_rt.before_fork = download_results;
    const ingot_gpu_facts *facts = ingot_gpu_get_facts(*out);
    if (facts->share_alignment && !facts->is_cpu)
        ingot_memory_fit_gpu(facts->memory_bytes);
    ingot_chosen = (ingot_gpu_choice){.gpu = *out, .is_forced = !costs};
    if (costs)
        ingot_chosen.costs = *costs;
    return NULL;
}

static void close_engine(ingot_engine_id id)
{
    if (engines[id])
        engines[id]->vtable->close(engines[id]);
    engines[id] = NULL;
    ingot_chosen = (ingot_gpu_choice){0};
}

/* Measured here rather than in the child, since the host lends its threads and its matmul. */
static ingot_error *get_cpu_rates(ingot_rates *rates)
{
    struct utsname system = {0};
    uname(&system);
    ingot_hash key = {0};
    ingot_hash_string(&key, system.nodename);
    ingot_hash_word(&key, ingot_rt.host.thread_count ? (uint64_t)ingot_rt.host.thread_count() : 0);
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
                                 .patient = !request.surveys,
                                 .lossless = request.surveys};
    ingot_engine *gpu = NULL;
    err = err ? err : ingot_engines_attach(&options, request.surveys ? &costs : NULL, &gpu);
    if (err || ingot_hash_equal(ingot_probe_identity(gpu), report->identity))
        return err;
    close_engine(request.id);
    if (report->is_fresh)
        return ingot_error_new(INGOT_ERROR_ENGINE, "its self-test ran on another device");
    request.ignores_cache = true;
    return open_tested(request, report);
}

void ingot_engines_look_for_gpu(void)
{
    for (int id = 0; id < INGOT_ENGINE_COUNT && !ingot_chosen.gpu && !ingot_rt.forked; id++) {
        if (!ingot_gpu_drivers[id])
            continue;
        ingot_probe_report report;
        ingot_error *err = open_tested((ingot_probe_request){.id = id, .surveys = true}, &report);
        if (err && report.outcome != INGOT_PROBE_ABSENT && !ingot_interrupted())
            ingot_warn("The %s engine is not used: %s", ingot_engine_name(id),
                       ingot_error_message(err));
        ingot_error_free(err);
    }
    ingot_chosen.may_open = !ingot_chosen.gpu && ingot_interrupted();
}

ingot_error *ingot_engines_open(void)
{
    int wanted = ingot_rt.settings.engine;
    ingot_error *err = ingot_cpu_open(&engines[INGOT_ENGINE_CPU]);
    ingot_chosen.may_open = wanted == INGOT_ENGINE_AUTO;
    if (err || wanted == INGOT_ENGINE_AUTO || wanted == INGOT_ENGINE_CPU)
        return err;
    ingot_probe_report report;
    err = open_tested((ingot_probe_request){.id = wanted}, &report);
    if (err)
        ingot_engines_close();
    return ingot_error_wrap(err, "INGOT_ENGINE: the %s engine is not available",
                            ingot_engine_name((ingot_engine_id)wanted));
}

void ingot_engines_close(void)
{
    for (int id = INGOT_ENGINE_COUNT - 1; id >= 0; id--)
        close_engine(id);
}

ingot_error *ingot_engines_wait(void)
{
    ingot_error *err = NULL;
    for (int id = 0; id < INGOT_ENGINE_COUNT && !err; id++)
        if (engines[id])
            err = engines[id]->vtable->wait(engines[id]);
    return err;
}

ingot_engine *ingot_engine_get(ingot_engine_id id)
{
    return engines[id];
}

ingot_caps ingot_engines_caps(void)
{
    return (ingot_chosen.gpu ? ingot_chosen.gpu : engines[INGOT_ENGINE_CPU])->caps;
}

bool ingot_gpu_wants_product(ingot_dtype dtype, double multiply_adds, double elements)
{
    enum { PASSES = 4, LAUNCHES = 6, SHARE_OF_MEMORY = 8 };
    ingot_engine *gpu = ingot_chosen.gpu;
    if (!gpu || !ingot_gpu_usable(gpu))
        return false;
    const ingot_gpu_facts *facts = ingot_gpu_get_facts(gpu);
    double bytes = elements * (double)ingot_dtype_size(dtype);
    if (bytes > (double)facts->max_buffer_bytes ||
        bytes > (double)ingot_rt.settings.memory_limit / SHARE_OF_MEMORY)
        return false;
    if (ingot_chosen.is_forced)
        return dtype != INGOT_F64 || facts->has_f64;
    const ingot_rates *rates = &ingot_chosen.costs.gpu;
    return dtype != INGOT_F64 && multiply_adds * rates->multiply_add +
                                         PASSES * bytes * rates->byte + LAUNCHES * rates->launch +
                                         rates->wait <
                                     multiply_adds * ingot_chosen.costs.cpu.multiply_add;
}
