/* residence.c: keeps a memory's host bytes and its device buffer in step, as late as it can. */
#include "backends/gpu/residence.h"

#include "backends/gpu/queue.h"
#include "base/alloc.h"
#include "base/error.h"
#include "base/runtime.h"

bool ingot_residence_is_unsafe(const ingot_residence *residence)
{
    return residence->queue->lost && residence->shared &&
           residence->last_write > residence->queue->finished;
}

bool ingot_residence_download(ingot_residence *residence)
{
    ingot_memory *memory = residence->memory;
    ingot_queue *queue = residence->queue;
    if (ingot_rt.forked || (queue->lost && !queue->device->facts.is_coherent))
        return false;
    ingot_error *err =
        queue->driver->download(queue->device, residence->buffer, memory->host, memory->capacity);
    if (!err) {
        residence->host_is_stale = false;
        residence->notes[0].on_host = residence->notes[1].on_host = true;
        return true;
    }
    /* A copy that timed out may still land. */
    residence->shared = true;
    residence->last_write = residence->last_use = UINT64_MAX;
    ingot_queue_lose(queue, err);
    return false;
}

void ingot_residence_download_all(ingot_queue *queue)
{
    for (ingot_residence *r = queue->residences; r && !queue->lost; r = r->next)
        if (r->host_is_stale && !r->memory->failure)
            ingot_residence_download(r);
}

static uint64_t later_of(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* After this batch neither the device nor the journal has any use for it. */
static uint64_t last_need(ingot_residence *residence)
{
    return later_of(residence->last_use, ingot_journal_fence(residence, true));
}

ingot_fence ingot_residence_fence(const ingot_memory *memory, ingot_access access)
{
    ingot_residence *residence = memory->residence;
    bool reads = access != INGOT_OVERWRITE;
    bool writes = access != INGOT_READ;
    bool syncs = residence->host_is_stale && !residence->queue->device->facts.is_coherent;
    uint64_t fence = reads ? residence->last_write : 0;
    if (residence->shared && (writes || syncs))
        fence = residence->last_use;
    return later_of(fence, ingot_journal_fence(residence, writes));
}

ingot_error *ingot_residence_for_host(ingot_memory *memory, ingot_access access)
{
    ingot_residence *residence = memory->residence;
    ingot_queue *queue = residence->queue;
    bool reads = access != INGOT_OVERWRITE;
    bool writes = access != INGOT_READ;
    ingot_queue_wait(queue, ingot_residence_fence(memory, access));
    if (reads && residence->host_is_stale && !memory->failure && ingot_queue_usable(queue))
        ingot_residence_download(residence);
    if (memory->failure && (reads || ingot_residence_is_unsafe(residence))) {
        ingot_error_free(queue->unreported);
        queue->unreported = NULL;
        return ingot_error_copy(memory->failure);
    }
    residence->host_is_stale = false;
    residence->device_is_stale |= writes;
    if (!reads)
        residence->last_write = 0;
    return NULL;
}

void ingot_residence_discard(ingot_memory *memory, bool is_held)
{
    memory->residence->host_is_stale = false;
    memory->residence->queue->journal.open.held += is_held ? memory->capacity : 0;
}

bool ingot_residence_recycle(ingot_memory *memory)
{
    ingot_residence *residence = memory->residence;
    if (!ingot_queue_usable(residence->queue) && ingot_residence_is_unsafe(residence))
        return false;
    residence->host_is_stale = residence->device_is_stale = false;
    if (!residence->shared)
        residence->last_write = 0;
    return true;
}

bool ingot_residence_end(ingot_memory *memory)
{
    ingot_residence *residence = memory->residence;
    ingot_queue *queue = residence->queue;
    ingot_queue_wait(queue, last_need(residence));
    bool idle = residence->last_use <= queue->finished;
    bool host_is_free = idle || !residence->shared;
    if (idle && ingot_queue_usable(queue))
        queue->driver->release(queue->device, residence->buffer);
    queue->bytes_held -= memory->capacity;
    *(residence->previous ? &residence->previous->next : &queue->residences) = residence->next;
    if (residence->next)
        residence->next->previous = residence->previous;
    ingot_free(residence);
    memory->residence = NULL;
    memory->device = NULL;
    return host_is_free;
}

void ingot_residence_evict_all(ingot_queue *queue)
{
    for (ingot_residence *next = queue->residences; next;) {
        ingot_memory *memory = next->memory;
        next = next->next;
        ingot_error *err = ingot_residence_for_host(memory, INGOT_READ);
        ingot_memory_clear_failure(memory);
        memory->failure = err;
        ingot_residence_end(memory);
    }
}

ingot_location ingot_residence_locate(const ingot_memory *memory)
{
    ingot_residence *residence = memory->residence;
    const ingot_queue *queue = residence->queue;
    return (ingot_location){.on_host = !residence->host_is_stale,
                            .on_device = !residence->device_is_stale,
                            .in_use = residence->last_write > queue->finished,
                            .is_busy = !queue->lost && last_need(residence) > queue->finished};
}

static ingot_error *allocate(ingot_queue *queue, ingot_memory *memory, ingot_residence *residence)
{
    const ingot_gpu_facts *facts = &queue->device->facts;
    size_t bytes = memory->capacity;
    if (bytes > facts->max_buffer_bytes ||
        (facts->memory_bytes && queue->bytes_held + bytes > facts->memory_bytes))
        return ingot_error_new(INGOT_ERROR_MEMORY, "the GPU has no room for %zu bytes", bytes);
    /* Adopted memory may come from anywhere, such as a mapped file. */
    residence->shared = facts->share_alignment && !memory->release &&
                        ((uintptr_t)memory->host | bytes) % facts->share_alignment == 0;
    return queue->driver->allocate(queue->device, residence->shared ? memory->host : NULL, bytes,
                                   &residence->buffer);
}

static ingot_error *begin_residence(ingot_queue *queue, ingot_memory *memory)
{
    ingot_residence *residence = ingot_alloc_zeroed(1, sizeof *residence);
    if (!residence)
        return ingot_error_no_memory();
    ingot_error *err = allocate(queue, memory, residence);
    if (err && memory->capacity <= queue->device->facts.max_buffer_bytes) {
        ingot_error_free(err);
        ingot_memory_trim();
        err = ingot_queue_usable(queue) ? allocate(queue, memory, residence)
                                        : ingot_error_copy(queue->lost);
    }
    if (err) {
        ingot_free(residence);
        return err;
    }
    residence->queue = queue;
    residence->memory = memory;
    residence->device_is_stale = !memory->blank;
    residence->next = queue->residences;
    if (residence->next)
        residence->next->previous = residence;
    queue->residences = memory->residence = residence;
    memory->device = queue->engine;
    queue->bytes_held += memory->capacity;
    return NULL;
}

static ingot_error *upload(ingot_queue *queue, ingot_memory *memory)
{
    ingot_residence *residence = memory->residence;
    ingot_queue_wait(queue, residence->last_use);
    if (!ingot_queue_usable(queue))
        return NULL;
    ingot_error *err =
        queue->driver->upload(queue->device, residence->buffer, memory->host, memory->capacity);
    residence->device_is_stale = err != NULL;
    return err;
}

ingot_error *ingot_residence_for_device(ingot_queue *queue, ingot_memory *const *memories,
                                        int count, uint64_t overwritten)
{
    for (int b = 0; b < count; b++) {
        ingot_memory *memory = memories[b];
        ingot_error *err = memory->residence ? NULL : begin_residence(queue, memory);
        if (!err && !(overwritten >> b & 1) && memory->residence->device_is_stale)
            err = upload(queue, memory);
        if (!err && !ingot_queue_usable(queue))
            err = ingot_error_copy(queue->lost);
        if (err)
            return err;
    }
    /* Last, since any wait above may have found a failure. */
    for (int b = 0; b < count; b++)
        if (memories[b]->failure && !(overwritten >> b & 1))
            return ingot_error_copy(memories[b]->failure);
    return NULL;
}

void ingot_residence_note_use(ingot_memory *memory, uint64_t batch, bool writes)
{
    ingot_residence *residence = memory->residence;
    residence->last_use = batch;
    if (writes) {
        residence->last_write = batch;
        residence->host_is_stale = true;
        residence->device_is_stale = memory->blank = false;
        ingot_memory_clear_failure(memory);
    }
}
