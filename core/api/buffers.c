/* buffers.c: the public functions on buffers. */
#include "backends/registry.h"
#include "base/runtime.h"
#include "tape/checks.h"
#include "tape/flush.h"
#include "tape/pressure.h"
#include "tape/timing.h"

ingot_error *ingot_buffer_create(size_t bytes, ingot_buffer **out)
{
    *out = NULL;
    ingot_lock();
    ingot_error *err = ingot_check_ready();
    err = err ? err : ingot_buffer_new(NULL, bytes, out);
    ingot_unlock();
    return err;
}

ingot_error *ingot_buffer_adopt(void *data, size_t bytes, void (*release)(void *), void *context,
                                ingot_buffer **out)
{
    ingot_buffer *buffer = NULL;
    ingot_lock();
    ingot_error *err = ingot_check_ready();
    err = err ? err : ingot_buffer_new(NULL, bytes, &buffer);
    err = err ? err : ingot_pressure_before_host(bytes);
    err = err ? err : ingot_memory_adopt(data, bytes, release, context, &buffer->memory);
    if (!err)
        ingot_buffer_count_eager(buffer);
    else if (buffer)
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
    ingot_timing_drop_by_products();
    if (!err && access == INGOT_READ)
        err = ingot_checks_settle_with(buffer);
    err = err ? err : ingot_flush_buffer(buffer, access, data);
    ingot_timing_sweep();
    buffer->mappings += !err;
    if (!err && expose)
        buffer->exposed = buffer->memory->exposed = true;
    ingot_unlock();
    return err;
}

ingot_error *ingot_buffer_map(ingot_buffer *buffer, ingot_access access, void **data)
{
    return map(buffer, access, false, data);
}

void ingot_buffer_unmap(ingot_buffer *buffer)
{
    ingot_lock();
    buffer->mappings -= buffer->mappings > 0;
    ingot_unlock();
}

bool ingot_buffer_is_busy(ingot_buffer *buffer)
{
    ingot_lock();
    bool is_busy = ingot_registry_gpu() && !buffer->exposed &&
                   (buffer->pending_uses ||
                    (buffer->memory && ingot_memory_is_busy(buffer->memory, INGOT_UPDATE)));
    ingot_unlock();
    return is_busy;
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
