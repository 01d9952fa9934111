#include "backends/probe.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>

#include "backends/gpu/gpu.h"
#include "backends/registry.h"
#include "base/cache.h"
#include "base/error.h"
#include "base/process.h"
#include "base/runtime.h"
#include "engine/rates.h"

enum { RETRY_AFTER_S = 24 * 60 * 60 };

/* The report's bytes follow it in hexadecimal, among whatever the driver prints. */
static const char marker[] = "ingot-probe report: ";

const char *ingot_probe_program;

static char beside_library[INGOT_CACHE_PATH_MAX];

__attribute__((constructor)) static void locate_program(void)
{
    ingot_locate_program("ingot-probe", beside_library, sizeof beside_library);
    ingot_probe_program = beside_library;
}

ingot_hash ingot_probe_identity(const ingot_engine *gpu)
{
    ingot_hash hash = {0};
    ingot_hash_string(&hash, ingot_gpu_get_facts(gpu)->identity);
    return hash;
}

static ingot_hash fingerprint(ingot_probe_request request)
{
    static const char *const variables[] = {"OCL_ICD_VENDORS", "OCL_ICD_FILENAMES",
                                            "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH",
                                            "LD_PRELOAD"};
    const char *const files[] = {ingot_probe_program, "/etc/OpenCL/vendors", "/etc/ld.so.cache"};
    ingot_hash hash = {0};
    ingot_hash_word(&hash, 2 * (uint64_t)request.id + request.surveys);
    struct utsname system = {0};
    uname(&system);
    ingot_hash_string(&hash, system.version);
    ingot_hash_string(&hash, system.nodename);
    for (size_t v = 0; v < sizeof variables / sizeof *variables; v++) {
        const char *value = getenv(variables[v]);
        ingot_hash_string(&hash, value ? value : "");
    }
    for (size_t f = 0; f < sizeof files / sizeof *files; f++) {
        struct stat status = {0};
        stat(files[f], &status);
        ingot_hash_string(&hash, files[f]);
        ingot_hash_word(&hash, (uint64_t)status.st_mtime);
        ingot_hash_word(&hash, (uint64_t)status.st_size);
    }
    return hash;
}

static bool parse_report(const ingot_text *output, ingot_probe_report *out)
{
    const char *digits = output->data ? strstr(output->data, marker) : NULL;
    if (!digits)
        return false;
    digits += strlen(marker);
    if (strspn(digits, "0123456789abcdef") != 2 * sizeof *out)
        return false;
    for (size_t i = 0; i < sizeof *out; i++)
        ((uint8_t *)out)[i] =
            (uint8_t)strtoul((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    return true;
}

static void ask_child(ingot_probe_request request, ingot_probe_report *out)
{
    const char *argv[] = {ingot_probe_program, ingot_engine_name(request.id),
                          request.surveys ? "survey" : "test", NULL};
    ingot_process child = {
        .argv = argv, .timeout_s = ingot_rt.settings.gpu_timeout_s, .interruptible = true};
    ingot_text output = {0};
    ingot_error *err = ingot_process_run(&child, &output);
    if (err || !parse_report(&output, out)) {
        /* A driver may hang or crash on its way out, after the report, which is not for people. */
        char *digits = output.data ? strstr(output.data, marker) : NULL;
        if (digits) {
            *digits = '\0';
            output.length = (size_t)(digits - output.data);
        }
        *out = (ingot_probe_report){.outcome = INGOT_PROBE_FAILED};
        snprintf(out->reason, sizeof out->reason, "%.400s%s%.600s",
                 err ? ingot_error_message(err) : "ingot-probe gave no report",
                 output.length ? ": " : "", output.length ? output.data : "");
    }
    out->time = time(NULL);
    ingot_error_free(err);
    ingot_text_free(&output);
}

/* Whoever names an engine gets a new try each time. Otherwise a failure stands for a day. */
static bool still_holds(ingot_probe_request request, const ingot_probe_report *report)
{
    if (report->outcome == INGOT_PROBE_PASSED)
        return true;
    return request.surveys && time(NULL) - report->time < RETRY_AFTER_S;
}

void ingot_probe(ingot_probe_request request, ingot_probe_report *out)
{
    ingot_hash key = fingerprint(request);
    if (!request.ignores_cache && ingot_cache_get("probes", key, out, sizeof *out) &&
        still_holds(request, out))
        return;
    ask_child(request, out);
    if (!ingot_interrupted())
        ingot_cache_put("probes", key, out, sizeof *out);
    out->is_fresh = true;
}

static ingot_probe_report own_report;

/* A kernel that fails is only warned of, and the warning says why. */
static void keep_first_reason(const char *message)
{
    if (!*own_report.reason)
        snprintf(own_report.reason, sizeof own_report.reason, "%s", message);
}

static ingot_error *examine(ingot_engine_id id, bool surveys)
{
    ingot_engine *gpu = NULL;
    own_report.outcome = INGOT_PROBE_ABSENT;
    ingot_error *err = ingot_registry_attach(
        &(ingot_gpu_options){.id = id, .driver = ingot_gpu_drivers[id], .awaits_builds = true},
        NULL, &gpu);
    if (err)
        return err;
    snprintf(own_report.device, sizeof own_report.device, "%s", ingot_gpu_get_facts(gpu)->name);
    if (surveys && ingot_gpu_get_facts(gpu)->is_cpu)
        return ingot_error_new(INGOT_ERROR_ENGINE, "%s is a CPU", ingot_gpu_get_facts(gpu)->name);
    own_report.outcome = INGOT_PROBE_FAILED;
    own_report.identity = ingot_probe_identity(gpu);
    err = ingot_engine_exercise(gpu);
    if (!err && surveys)
        err = ingot_rates_measure(gpu, &own_report.rates);
    if (!err)
        own_report.outcome = INGOT_PROBE_PASSED;
    return err;
}

int ingot_probe_main(int argc, char **argv)
{
    ingot_engine_id id = INGOT_ENGINE_CPU;
    for (int e = 0; e < INGOT_ENGINE_COUNT && argc == 3; e++)
        if (strcmp(argv[1], ingot_engine_name((ingot_engine_id)e)) == 0)
            id = (ingot_engine_id)e;
    if (!ingot_gpu_drivers[id]) {
        fputs("usage: ingot-probe metal|opencl test|survey (libingot runs this itself)\n", stderr);
        return 2;
    }
    setenv("INGOT_ENGINE", "cpu", 1);
    setenv("INGOT_TIER", "interpreter", 1);
    unsetenv("INGOT_DEBUG");
    unsetenv("INGOT_MEMORY_LIMIT");
    ingot_error *err = ingot_init(&(ingot_host){.warn = keep_first_reason});
    if (!err) {
        ingot_lock();
        err = examine(id, strcmp(argv[2], "survey") == 0);
        ingot_unlock();
    }
    if (err)
        keep_first_reason(ingot_error_message(err));
    ingot_error_free(err);
    ingot_shutdown();
    fputs(marker, stdout);
    for (size_t i = 0; i < sizeof own_report; i++)
        printf("%02x", ((const uint8_t *)&own_report)[i]);
    puts("");
    return 0;
}
