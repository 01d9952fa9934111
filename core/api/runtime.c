/* runtime.c: the public functions on the runtime as a whole. */
#include "base/runtime.h"
#include "base/recycle.h"

#include "backends/registry.h"
#include "base/status.h"
#include "engine/pages.h"
#include "exec/exec.h"
#include "ops/memo.h"
#include "tape/checks.h"
#include "tape/flush.h"
#include "tape/pressure.h"
#include "tape/select.h"
#include "tape/timing.h"

ingot_error *ingot_init(const ingot_host *host)
{
    ingot_error *err = NULL;
    ingot_watch_forks();
    ingot_lock();
    if (ingot_rt.ready) {
        err = ingot_error_new(INGOT_ERROR_VALUE, "ingot_init was already called");
    } else {
        ingot_rt.host = host ? *host : (ingot_host){0};
        if (ingot_rt.host.run_op)
            ingot_pages_prepare_heap();
        err = ingot_settings_read(&ingot_rt.settings);
        err = err ? err : ingot_registry_open();
        ingot_rt.ready = !err;
        if (!err)
            ingot_status_publish();
    }
    ingot_unlock();
    return err;
}

void ingot_shutdown(void)
{
    ingot_lock();
    if (ingot_rt.ready) {
        ingot_timing_stop();
        ingot_tape_clear();
        ingot_checks_clear();
        ingot_select_free_scratch();
        ingot_memo_clear();
        ingot_recycle_clear();
        ingot_exec_clear();
        ingot_memory_trim();
        ingot_registry_close();
        ingot_rt.ready = false;
    }
    ingot_unlock();
}

static ingot_error *run_everything(bool trim)
{
    ingot_lock();
    ingot_error *err = ingot_check_ready();
    /* Programs empty the cache to recover from a refusal, while they still hold what caused it. */
    if (!err)
        err = trim && !ingot_pressure_is_low(0) ? ingot_pressure_relieve() : ingot_flush_tape(true);
    err = err ? err : ingot_exec_synchronize();
    if (trim)
        ingot_memory_trim();
    else if (!err)
        err = ingot_checks_settle(INGOT_ALL_CHECKS);
    ingot_unlock();
    return err;
}

ingot_error *ingot_synchronize(void)
{
    return run_everything(false);
}

ingot_error *ingot_empty_cache(void)
{
    return run_everything(true);
}

bool ingot_records_draws(void)
{
    return ingot_rt.settings.records_draws;
}

void ingot_get_stats(ingot_stats *out)
{
    ingot_lock();
    *out = ingot_rt.stats;
    ingot_unlock();
}

void ingot_reset_peaks(void)
{
    ingot_lock();
    ingot_rt.stats.peak_bytes_allocated = ingot_rt.stats.bytes_allocated;
    ingot_rt.stats.peak_bytes_reserved = ingot_rt.stats.bytes_reserved;
    ingot_unlock();
}
