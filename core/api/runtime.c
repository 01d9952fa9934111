/* api.c: the public functions on buffers and on the runtime as a whole. */
#include <string.h>

#include "base/beacon.h"
#include "base/error.h"
#include "base/runtime.h"
#include "engine/engine.h"
#include "plan/plan.h"
#include "tape/batch.h"
#include "tape/flush.h"
#include "tape/pressure.h"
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
        err = ingot_settings_read(&ingot_rt.settings);
        err = err ? err : ingot_engines_open();
        ingot_rt.ready = !err;
        if (!err)
            ingot_beacon_light();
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
        ingot_batch_free_scratch();
        ingot_plans_clear();
        ingot_kernels_clear();
        ingot_memory_trim();
        ingot_engines_close();
        ingot_rt.ready = false;
    }
    ingot_unlock();
}

static ingot_error *run_everything(bool trim)
{
    ingot_lock();
    ingot_error *err = ingot_check_ready();
    err = err ? err : ingot_timing_pay();
    /* Programs empty the cache to recover from a refusal, while they still hold what caused it. */
    if (!err)
        err = trim && !ingot_pressure_is_low(0) ? ingot_pressure_relieve() : ingot_flush_all();
    err = err ? err : ingot_engines_wait();
    if (trim)
        ingot_memory_trim();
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

ingot_error *ingot_buffer_create(size_t bytes, ingot_buffer **out)
{
    *out = NULL;
    ingot_lock();
    ingot_error *err = ingot_check_ready();
    err = err ? err : ingot_buffer_new(bytes, out);
    ingot_unlock();
    return err;
}

ingot_error *ingot_buffer_adopt(void *data, size_t bytes, void (*release)(void *), void *context,
                                ingot_buffer **out)
{
    ingot_buffer *buffer = NULL;
    ingot_lock();
    ingot_error *err = ingot_check_ready();
    err = err ? err : ingot_buffer_new(bytes, &buffer);
    err = err ? err : ingot_pressure_before_host(bytes);
    err = err ? err : ingot_memory_adopt(data, bytes, release, context, &buffer->memory);
    if (err && buffer)
        ingot_buffer_drop(buffer);
    *out = err ? NULL : buffer;
    ingot_unlock();
    return err;
}

void ingot_buffer_retain(ingot_buffer *buffer)
{
    ingot_lock();
    buffer->holders++;
    ingot_unlock();
}

void ingot_buffer_release(ingot_buffer *buffer)
{
    if (!buffer)
        return;
    ingot_lock();
    ingot_timing_release(buffer);
    ingot_unlock();
}

size_t ingot_buffer_size(const ingot_buffer *buffer)
{
    return buffer->bytes;
}

static ingot_error *map(ingot_buffer *buffer, ingot_access access, bool expose, void **data)
{
    *data = NULL;
    ingot_lock();
    ingot_error *err = ingot_check_ready();
    if (!err && !buffer->memory && (!buffer->pending_writes || access == INGOT_OVERWRITE))
        err = ingot_pressure_before_host(buffer->bytes);
    err = err ? err : ingot_flush_buffer(buffer, access, data);
    ingot_timing_sweep();
    if (!err && expose)
        buffer->exposed = buffer->memory->exposed = true;
    ingot_unlock();
    return err;
}

ingot_error *ingot_buffer_map(ingot_buffer *buffer, ingot_access access, void **data)
{
    return map(buffer, access, false, data);
}

ingot_error *ingot_buffer_expose(ingot_buffer *buffer, void **data)
{
    return map(buffer, INGOT_UPDATE, true, data);
}

ingot_error *ingot_buffer_move(ingot_buffer *buffer, void *data)
{
    void *old = NULL;
    ingot_lock();
    ingot_error *err = ingot_check_ready();
    err = err ? err : ingot_flush_buffer(buffer, INGOT_UPDATE, &old);
    if (!err) {
        memcpy(data, old, buffer->bytes);
        err = ingot_memory_replace(&buffer->memory, data, buffer->bytes);
    }
    if (!err)
        buffer->exposed = buffer->memory->exposed = true;
    ingot_unlock();
    return err;
}
