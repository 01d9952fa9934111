#include "engine/pool.h"

#include "base/alloc.h"
#include "base/numeric.h"
#include "base/runtime.h"
#include "engine/engine.h"
#include "engine/pages.h"

/* Each doubling has 16 classes. Small blocks use every fourth: their padding costs little. */
enum { CLASS_BITS = 4, SMALL_CLASS_BITS = 2, CLASS_COUNT = 64 << CLASS_BITS };

static ingot_memory *newest[CLASS_COUNT];
static int class_end; /* no later class has ever had a block */
static uint64_t ticks;

static struct {
    ingot_memory *oldest, *newest; /* chained by `newer` */
    int64_t bytes;
} held;

static int log2_of(size_t bytes)
{
    return 63 - __builtin_clzll(bytes);
}

size_t ingot_pool_class_size(size_t bytes)
{
    size_t last = (bytes > INGOT_SMALLEST_BLOCK ? bytes : INGOT_SMALLEST_BLOCK) - 1;
    int64_t unit =
        last < INGOT_SMALLEST_MAPPED
            ? INT64_C(1) << (log2_of(last) - SMALL_CLASS_BITS)
            : ingot_greatest(INT64_C(1) << (log2_of(last) - CLASS_BITS), INGOT_PAGE_BYTES);
    return (last | (size_t)(unit - 1)) + 1;
}

/* The largest class that a block can serve. */
static int class_of(size_t capacity)
{
    int power = log2_of(capacity);
    return ((power - 1) << CLASS_BITS) + (int)(capacity >> (power - CLASS_BITS));
}

void ingot_pool_count_reserved(int64_t change)
{
    ingot_stats *stats = &ingot_rt.stats;
    stats->bytes_reserved += change;
    stats->peak_bytes_reserved = ingot_greatest(stats->peak_bytes_reserved, stats->bytes_reserved);
    ingot_memory_totals.ever_reserved += ingot_greatest(change, 0);
}

static bool is_busy(const ingot_memory *block)
{
    return block->device && ingot_memory_locate(block).is_busy;
}

static bool must_hold(const ingot_memory *block)
{
    ingot_engine *gpu = block->device;
    return gpu &&
           (block->release ? is_busy(block) : gpu->vtable->device->needs_value(gpu, block, false));
}

static void hold(ingot_memory *block)
{
    block->newer = NULL;
    *(held.oldest ? &held.newest->newer : &held.oldest) = block;
    held.newest = block;
    held.bytes += (int64_t)block->capacity;
}

static ingot_memory *remove_oldest_held(void)
{
    ingot_memory *block = held.oldest;
    held.oldest = block->newer;
    held.bytes -= (int64_t)block->capacity;
    return block;
}

/* A GPU lets them go in about the order in which they came. */
static void release_held(void)
{
    while (held.oldest && !must_hold(held.oldest))
        ingot_pool_put(remove_oldest_held());
}

int64_t ingot_pool_held_bytes(void)
{
    return held.bytes;
}

static void add_to_class(ingot_memory *block)
{
    int size_class = class_of(block->capacity);
    class_end = (int)ingot_greatest(class_end, size_class + 1);
    block->pooled_at = ++ticks;
    block->newer = NULL;
    block->older = newest[size_class];
    if (block->older)
        block->older->newer = block;
    newest[size_class] = block;
}

void ingot_pool_put(ingot_memory *block)
{
    bool is_held = must_hold(block);
    if (block->device)
        block->device->vtable->device->discard(block, is_held);
    if (is_held)
        hold(block);
    else if (block->release)
        ingot_pool_destroy(block);
    else
        add_to_class(block);
}

static ingot_memory *remove_block(ingot_memory *block)
{
    *(block->newer ? &block->newer->older : &newest[class_of(block->capacity)]) = block->older;
    if (block->older)
        block->older->newer = block->newer;
    block->pooled_at = 0;
    return block;
}

static void free_header(ingot_memory *block)
{
    ingot_memory_clear_failure(block);
    ingot_free(block);
}

/* Takes it away from its GPU. If that may still touch it, the block is given up instead. */
static bool detach(ingot_memory *block)
{
    if (!block->device || block->device->vtable->device->detach(block))
        return true;
    ingot_pool_count_reserved(-(int64_t)block->capacity);
    ingot_pages_unlink(block);
    free_header(block);
    return false;
}

void ingot_pool_destroy(ingot_memory *block)
{
    if (!detach(block))
        return;
    ingot_pool_count_reserved(-(int64_t)block->capacity);
    if (block->release)
        block->release(block->context);
    else
        ingot_pages_release(block);
    free_header(block);
}

/* The most recently used block of the class that was used longest ago, but after `tick`. */
static ingot_memory *stalest_after(uint64_t tick)
{
    ingot_memory *stalest = NULL;
    for (int c = 0; c < class_end; c++)
        if (newest[c] && newest[c]->pooled_at > tick &&
            (!stalest || newest[c]->pooled_at < stalest->pooled_at))
            stalest = newest[c];
    return stalest;
}

void ingot_pool_trim_to(int64_t bytes, bool waits)
{
    release_held();
    for (uint64_t tick = 0; ingot_rt.stats.bytes_reserved > bytes;) {
        ingot_memory *block = stalest_after(tick);
        if (!block)
            break;
        tick = block->pooled_at;
        for (ingot_memory *older; block && ingot_rt.stats.bytes_reserved > bytes; block = older) {
            older = block->older;
            if (!is_busy(block))
                ingot_pool_destroy(remove_block(block));
        }
    }
    ingot_engine *gpu =
        waits && ingot_rt.stats.bytes_reserved > bytes ? ingot_pool_busy_gpu() : NULL;
    if (gpu) {
        gpu->vtable->device->catch_up(gpu);
        ingot_pool_trim_to(bytes, true);
    }
}

ingot_engine *ingot_pool_busy_gpu(void)
{
    release_held();
    if (held.oldest)
        return held.oldest->device;
    for (int c = 0; c < class_end; c++)
        for (const ingot_memory *block = newest[c]; block; block = block->older)
            if (is_busy(block))
                return block->device;
    return NULL;
}

static ingot_memory *as_blank(ingot_memory *block)
{
    ingot_memory_clear_failure(block);
    block->blank = true;
    block->exposed = false;
    block->plans_served = 0;
    return block;
}

ingot_memory *ingot_pool_create(size_t capacity)
{
    ingot_memory *block = ingot_alloc(sizeof *block);
    if (!block)
        return NULL;
    *block = (ingot_memory){.capacity = capacity};
    if (!ingot_pages_acquire(block)) {
        ingot_free(block);
        return NULL;
    }
    ingot_pool_count_reserved((int64_t)capacity);
    return as_blank(block);
}

static ingot_memory *take(size_t class_size, bool takes_busy)
{
    release_held();
    for (ingot_memory *block = newest[class_of(class_size)], *older; block; block = older) {
        older = block->older;
        if (!takes_busy && is_busy(block))
            continue;
        remove_block(block);
        if (!block->device || block->device->vtable->device->recycle(block))
            return as_blank(block);
        ingot_pool_destroy(block);
    }
    return NULL;
}

ingot_memory *ingot_pool_take(size_t class_size)
{
    return take(class_size, true);
}

ingot_memory *ingot_pool_take_idle(size_t class_size)
{
    return take(class_size, false);
}

static bool is_free(const ingot_memory *block)
{
    return block && block->pooled_at && !is_busy(block);
}

/* The lowest block of the shortest stretch of free neighbours that holds `capacity`, or NULL. */
static ingot_memory *find_stretch(size_t capacity)
{
    for (int c = class_of(capacity); c < class_end; c++)
        for (ingot_memory *block = newest[c]; block; block = block->older)
            if (block->capacity >= capacity && is_free(block))
                return block;
    ingot_memory *best = NULL;
    size_t best_length = SIZE_MAX;
    for (int c = class_of(INGOT_SMALLEST_MAPPED); c < class_end; c++) {
        for (ingot_memory *first = newest[c]; first; first = first->older) {
            size_t length = 0;
            for (ingot_memory *next = first; !is_free(first->below) && is_free(next);
                 next = next->above)
                length += next->capacity;
            if (length >= capacity && length < best_length) {
                best = first;
                best_length = length;
            }
        }
    }
    return best;
}

ingot_memory *ingot_pool_carve(size_t capacity)
{
    ingot_memory *block = capacity >= INGOT_SMALLEST_MAPPED ? find_stretch(capacity) : NULL;
    if (!block || !detach(remove_block(block)))
        return NULL;
    while (block->capacity < capacity) {
        ingot_memory *above = remove_block(block->above);
        if (!detach(above)) {
            ingot_pool_put(block);
            return NULL;
        }
        ingot_pages_join_above(block);
        free_header(above);
    }
    if (block->capacity - capacity >= INGOT_SMALLEST_MAPPED) {
        ingot_memory *rest = ingot_alloc(sizeof *rest);
        if (!rest) {
            ingot_pool_put(block);
            return NULL;
        }
        ingot_pages_split(block, capacity, rest);
        ingot_pool_put(rest);
    }
    return as_blank(block);
}
