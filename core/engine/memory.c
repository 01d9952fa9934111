#include "engine/memory.h"

#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/numeric.h"
#include "base/runtime.h"
#include "engine/engine.h"
#include "engine/limit.h"
#include "engine/pages.h"
#include "engine/pool.h"

enum {
    POOL_SLACK = 24 << 20,
    MISSES_PER_GROWTH = 8, /* bytes that are carved or evicted before the pool may hold one more */
};

ingot_memory_counts ingot_memory_totals;

/* These start again when the pool is emptied. */
static struct {
    int64_t most_allocated;
    int64_t eager_peak;
    int64_t missed; /* bytes that were carved or evicted for want of a block of the right size */
    int64_t handed_out; /* to the host, since the program last needed those bytes itself */
    bool serves_gpu;
} history;

static bool is_frozen;

/* The pool may hold a little more than the program has ever needed at once. A loop whose sizes keep
 * displacing each other earns it more, up to what eager execution holds. Taking a block from a GPU
 * costs far more than new pages, so there it has all that room from the start. */
static int64_t ceiling_for(int64_t needed)
{
    int64_t most = ingot_greatest(history.most_allocated, needed + ingot_pool_held_bytes());
    int64_t spare = ingot_greatest(history.eager_peak - most, 0);
    int64_t earned = ingot_least(history.missed / MISSES_PER_GROWTH, spare);
    return most + POOL_SLACK + (history.serves_gpu ? most / 4 : ingot_least(earned, most / 4));
}

bool ingot_memory_freeze_pool(bool frozen)
{
    bool was_frozen = is_frozen;
    is_frozen = frozen;
    return was_frozen;
}

void ingot_memory_note_eager_peak(int64_t bytes)
{
    history.eager_peak = ingot_greatest(history.eager_peak, bytes);
}

void ingot_memory_trim(void)
{
    ingot_pool_trim_to(0, true);
    ingot_pages_trim();
    memset(&history, 0, sizeof history);
    history.most_allocated = ingot_rt.stats.bytes_allocated;
}

void ingot_memory_hand_out(size_t bytes)
{
    int64_t allocated = ingot_rt.stats.bytes_allocated;
    int64_t ceiling = ceiling_for(allocated);
    history.handed_out = bytes < (size_t)ceiling ? history.handed_out + (int64_t)bytes : ceiling;
    ingot_pool_trim_to(ingot_greatest(ceiling - history.handed_out, allocated + POOL_SLACK), false);
}

static bool fits_limit(size_t bytes)
{
    size_t limit = ingot_rt.settings.memory_limit;
    return bytes <= limit && (size_t)ingot_rt.stats.bytes_allocated <= limit - bytes;
}

/* How much may be reserved before `bytes` more are. */
static int64_t most_reserved_before(size_t bytes)
{
    int64_t ceiling = ceiling_for(ingot_rt.stats.bytes_allocated + (int64_t)bytes);
    return ingot_least((int64_t)ingot_rt.settings.memory_limit, ceiling) - (int64_t)bytes;
}

static void make_room(size_t bytes)
{
    int64_t reserved = ingot_rt.stats.bytes_reserved;
    ingot_pool_trim_to(most_reserved_before(bytes), false);
    ingot_pool_trim_to((int64_t)ingot_rt.settings.memory_limit - (int64_t)bytes, true);
    history.missed += reserved - ingot_rt.stats.bytes_reserved;
    history.handed_out = 0;
}

ingot_error *ingot_memory_expect(size_t bytes, size_t freeable)
{
    size_t limit = ingot_rt.settings.memory_limit;
    if (bytes > limit || (size_t)ingot_rt.stats.bytes_allocated + bytes > limit + freeable)
        return ingot_limit_refusal(bytes);
    make_room(bytes);
    return NULL;
}

size_t ingot_memory_footprint(size_t bytes)
{
    if (bytes <= INGOT_SMALLEST_MAPPED)
        return ingot_pool_class_size(bytes);
    return ((bytes - 1) | (INGOT_PAGE_BYTES - 1)) + 1;
}

ingot_error *ingot_memory_check_room(size_t footprint, bool *padded)
{
    /* Blocks that are freed on the way had their padding counted, so only the new ones' matters. */
    size_t most_padding = (footprint + (size_t)ingot_rt.stats.bytes_allocated) / 4;
    *padded = fits_limit(footprint + most_padding);
    return !footprint || fits_limit(footprint) ? NULL : ingot_limit_refusal(footprint);
}

static ingot_memory *count_in(ingot_memory *memory, size_t bytes)
{
    ingot_stats *stats = &ingot_rt.stats;
    memory->bytes = bytes;
    ingot_memory_totals.requested += (int64_t)bytes;
    ingot_memory_totals.ever_allocated += (int64_t)memory->capacity;
    stats->bytes_allocated += (int64_t)memory->capacity;
    stats->peak_bytes_allocated =
        ingot_greatest(stats->peak_bytes_allocated, stats->bytes_allocated);
    history.most_allocated =
        ingot_greatest(history.most_allocated, stats->bytes_allocated + ingot_pool_held_bytes());
    history.handed_out =
        ingot_least(history.handed_out, history.most_allocated - stats->bytes_allocated);
    return memory;
}

static bool is_crowded(size_t capacity)
{
    return ingot_rt.stats.bytes_reserved > most_reserved_before(capacity);
}

static ingot_memory *take(size_t capacity, bool is_for_host)
{
    if (capacity != ingot_pool_class_size(capacity))
        return NULL;
    return is_for_host ? ingot_pool_take_idle(capacity) : ingot_pool_take(capacity);
}

/* The pool grows while it may, because a block that is cut up may be wanted whole again. */
static ingot_memory *carve_or_make_room(size_t capacity)
{
    ingot_memory *memory = is_crowded(capacity) ? ingot_pool_carve(capacity) : NULL;
    if (memory)
        history.missed += (int64_t)capacity;
    else
        make_room(capacity);
    return memory;
}

/* For when the pool has no block of the right class. If the others are all busy, it passes its
 * ceiling until the GPU has caught up. */
static ingot_memory *find_other(size_t capacity, bool is_for_host)
{
    ingot_pages_trim_heap(ingot_rt.stats.bytes_reserved);
    ingot_memory *memory = carve_or_make_room(capacity);
    ingot_engine *gpu = !memory && is_crowded(capacity) ? ingot_pool_busy_gpu() : NULL;
    if (gpu) {
        gpu->vtable->device->catch_up(gpu);
        memory = take(capacity, is_for_host);
        memory = memory ? memory : carve_or_make_room(capacity);
    }
    memory = memory ? memory : ingot_pool_create(capacity);
    if (!memory) {
        ingot_pool_trim_to(0, true);
        memory = ingot_pool_create(capacity);
    }
    return memory;
}

static ingot_error *acquire(size_t bytes, size_t capacity, bool is_for_host, ingot_memory **out)
{
    *out = is_frozen ? ingot_pool_create(capacity) : take(capacity, is_for_host);
    if (!*out && !is_frozen) {
        capacity = fits_limit(capacity) ? capacity : ingot_memory_footprint(bytes);
        if (!fits_limit(capacity))
            return ingot_limit_refusal(bytes);
        *out = find_other(capacity, is_for_host);
    }
    if (!*out)
        return ingot_error_wrap(ingot_limit_refusal(bytes), "the system refused an allocation");
    count_in(*out, bytes);
    return NULL;
}

ingot_error *ingot_memory_acquire(size_t bytes, ingot_memory **out)
{
    return acquire(bytes, ingot_pool_class_size(bytes), false, out);
}

ingot_error *ingot_memory_acquire_unpadded(size_t bytes, ingot_memory **out)
{
    return acquire(bytes, ingot_memory_footprint(bytes), false, out);
}

ingot_error *ingot_memory_acquire_for_host(size_t bytes, ingot_memory **out)
{
    return acquire(bytes, ingot_pool_class_size(bytes), true, out);
}

static void release_nothing(void *context)
{
    (void)context;
}

static ingot_memory *wrap(ingot_memory *header, void *data, size_t bytes)
{
    *header = (ingot_memory){.host = data, .capacity = bytes, .release = release_nothing};
    ingot_pool_count_reserved((int64_t)bytes);
    return count_in(header, bytes);
}

ingot_error *ingot_memory_adopt(void *data, size_t bytes, void (*release)(void *), void *context,
                                ingot_memory **out)
{
    *out = NULL;
    if (!fits_limit(bytes))
        return ingot_limit_refusal(bytes);
    make_room(bytes);
    ingot_memory *header = ingot_alloc(sizeof *header);
    if (!header)
        return ingot_error_no_memory();
    *out = wrap(header, data, bytes);
    header->release = release ? release : release_nothing;
    header->context = context;
    return NULL;
}

ingot_error *ingot_memory_replace(ingot_memory **memory, void *data, size_t bytes)
{
    ingot_memory *header = ingot_alloc(sizeof *header);
    if (!header)
        return ingot_error_no_memory();
    ingot_memory_release(*memory);
    ingot_pool_trim_to(most_reserved_before(bytes), false);
    *memory = wrap(header, data, bytes);
    return NULL;
}

void ingot_memory_release(ingot_memory *memory)
{
    if (!memory)
        return;
    if (memory->keepsake.workspace)
        memory->keepsake.free_workspace(memory->keepsake.workspace);
    memory->keepsake = (ingot_keepsake){0};
    ingot_memory_totals.requested -= (int64_t)memory->bytes;
    ingot_rt.stats.bytes_allocated -= (int64_t)memory->capacity;
    history.serves_gpu |= memory->device != NULL;
    if (is_frozen || !ingot_rt.ready ||
        ingot_rt.stats.bytes_reserved > (int64_t)ingot_rt.settings.memory_limit)
        ingot_pool_destroy(memory);
    else
        ingot_pool_put(memory);
}

bool ingot_memory_drop_pages(ingot_memory *memory)
{
    return !memory->release && !memory->device && !memory->exposed && ingot_pages_drop(memory);
}

void ingot_memory_take_over(ingot_memory *memory, void *data, void (*release)(void *),
                            void *context)
{
    ingot_pages_release(memory);
    int64_t padding = (int64_t)(memory->capacity - memory->bytes);
    ingot_rt.stats.bytes_allocated -= padding;
    ingot_pool_count_reserved(-padding);
    memory->capacity = memory->bytes;
    memory->host = data;
    memory->release = release;
    memory->context = context;
}

bool ingot_memory_move(ingot_memory *memory)
{
    ingot_memory fresh = {.capacity = memory->capacity};
    if (memory->release || !ingot_pages_acquire(&fresh))
        return false;
    ingot_pages_unlink(&fresh);
    ingot_pages_unlink(memory);
    memory->host = memcpy(fresh.host, memory->host, memory->capacity);
    return true;
}

void ingot_memory_clear_failure(ingot_memory *memory)
{
    if (memory->failure)
        ingot_error_free(memory->failure);
    memory->failure = NULL;
}

ingot_error *ingot_memory_for_host(ingot_memory *memory, ingot_access access)
{
    ingot_error *err = NULL;
    if (memory->device)
        err = memory->device->vtable->device->give_to_host(memory, access);
    else if (memory->failure && access != INGOT_OVERWRITE)
        err = ingot_error_copy(memory->failure);
    if (!err) {
        ingot_memory_clear_failure(memory);
        memory->blank = false;
    }
    return err;
}

bool ingot_memory_is_busy(const ingot_memory *memory, ingot_access access)
{
    ingot_engine *gpu = memory->device;
    return gpu &&
           !gpu->vtable->device->has_passed(gpu, gpu->vtable->device->fence(gpu, memory, access));
}

ingot_location ingot_memory_locate(const ingot_memory *memory)
{
    if (memory->device)
        return memory->device->vtable->device->locate(memory);
    return (ingot_location){.on_host = true, .on_device = memory->blank};
}
