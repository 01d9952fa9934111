#include "api/checkup.h"

#include <stdio.h>

#include "backends/probe.h"
#include "backends/registry.h"
#include "base/runtime.h"
#include "engine/rates.h"

void ingot_check_cpu(const char *scratch, ingot_checkup *out)
{
    ingot_lock();
    ingot_error *err = ingot_check_ready();
    const char *name = "";
    if (!err) {
        ingot_engine *cpu = ingot_registry_get(INGOT_ENGINE_CPU);
        name = cpu->name;
        ingot_settings settings = ingot_rt.settings;
        ingot_rt.settings.tier = INGOT_TIER_COMPILED;
        snprintf(ingot_rt.settings.cache_dir, sizeof settings.cache_dir, "%s", scratch);
        err = ingot_engine_exercise(cpu);
        ingot_rt.settings = settings;
    }
    ingot_unlock();
    *out = (ingot_checkup){.is_present = true, .has_passed = !err, .is_automatic = true};
    snprintf(out->device, sizeof out->device, "%s", name);
    snprintf(out->reason, sizeof out->reason, "%s", err ? ingot_error_message(err) : "");
    ingot_error_free(err);
}

void ingot_check_gpu(ingot_engine_id engine, ingot_checkup *out)
{
    *out = (ingot_checkup){0};
    if ((unsigned)engine >= INGOT_ENGINE_COUNT || !ingot_gpu_drivers[engine])
        return;
    ingot_probe_report report;
    ingot_probe_request request = {.id = engine, .surveys = true, .ignores_cache = true};
    ingot_lock();
    ingot_probe(request, &report);
    out->is_automatic = report.outcome == INGOT_PROBE_PASSED;
    snprintf(out->reason, sizeof out->reason, "%s", report.reason);
    /* A survey passes over a device that is a CPU, which INGOT_ENGINE may still ask for. */
    if (report.outcome == INGOT_PROBE_ABSENT && *report.device) {
        request.surveys = false;
        ingot_probe(request, &report);
    }
    ingot_unlock();
    out->is_present = report.outcome != INGOT_PROBE_ABSENT;
    out->has_passed = report.outcome == INGOT_PROBE_PASSED;
    snprintf(out->device, sizeof out->device, "%s", report.device);
    if (!out->has_passed)
        snprintf(out->reason, sizeof out->reason, "%s", report.reason);
    if (out->is_automatic) {
        out->bytes_per_s = 1 / report.rates.byte;
        out->multiply_adds_per_s = 1 / report.rates.multiply_add;
    }
}
