#include "engine/memory.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "backends/gpu/residence.h"
#include "base/alloc.h"
#include "base/error.h"
#include "base/numeric.h"
#include "base/runtime.h"

enum {
    SMALLEST = 64,     /* a cache line, and the alignment of every block */
    MAPPED = 64 << 10, /* from here on, blocks are whole pages that the system can take back */
    LARGEST_PAGE = 16 << 10,
    HUGE_PAGE = 2 << 20,
    POOL_SLACK = 32 << 20,
    EVICTIONS_PER_GROWTH = 8, /* bytes that the pool gives up before it may hold one more */
    CLASS_COUNT = 4 * 64,
};

ingot_turnover ingot_memory_turnover;

static ingot_memory *pool[CLASS_COUNT];
static uint64_t clock_ticks;
static int64_t most_allocated; /* unlike the peak in the stats, nobody resets it */
static int64_t evicted;        /* from the pool, to make room for other sizes */
static int64_t handed_out;     /* to the host as copies, since the pool last fell short */

/* Four classes to each doubling. Rounds `bytes` up to its class. */
static int size_class(size_t *bytes)
{
    size_t last = (*bytes > SMALLEST ? *bytes : SMALLEST) - 1;
    int shift = 61 - __builtin_clzll(last);
    *bytes = ((last >> shift) + 1) << shift;
    return 4 * shift + (int)(last >> shift & 3);
}

static void count(int64_t allocated, int64_t reserved)
{
    ingot_stats *stats = &ingot_rt.stats;
    stats->bytes_allocated += allocated;
    stats->bytes_reserved += reserved;
    ingot_memory_turnover.allocated += ingot_greatest(allocated, 0);
    ingot_memory_turnover.reserved += ingot_greatest(reserved, 0);
    stats->peak_bytes_allocated =
        ingot_greatest(stats->peak_bytes_allocated, stats->bytes_allocated);
    stats->peak_bytes_reserved = ingot_greatest(stats->peak_bytes_reserved, stats->bytes_reserved);
    most_allocated = ingot_greatest(most_allocated, stats->bytes_allocated);
}

/* Data that moves to the device leaves free pages in the host's heap, which would count twice. */
static void have_malloc_give_back(void)
{
#ifdef __GLIBC__
    static int64_t reserved_then;
    if (ingot_rt.stats.bytes_reserved >= reserved_then + POOL_SLACK) {
        reserved_then = ingot_rt.stats.bytes_reserved;
        malloc_trim(0);
    }
#endif
}

static void *system_acquire(size_t bytes)
{
    if (bytes < MAPPED)
        return ingot_alloc_aligned(bytes, SMALLEST);
    have_malloc_give_back();
    if (ingot_alloc_must_fail())
        return NULL;
    void *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (block == MAP_FAILED)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (bytes >= HUGE_PAGE)
        madvise(block, bytes, MADV_HUGEPAGE);
#endif
    return block;
}

static void system_release(const ingot_memory *memory)
{
    if (memory->release)
        memory->release(memory->context);
    else if (memory->capacity < MAPPED)
        ingot_free(memory->host);
    else
        munmap(memory->host, memory->capacity);
}

static void destroy(ingot_memory *memory)
{
    count(0, -(int64_t)memory->capacity);
    if (!memory->residence || ingot_residence_end(memory))
        system_release(memory);
    ingot_memory_clear_failure(memory);
    ingot_free(memory);
}

/* Empties the classes that were used longest ago, until at most `bytes` are reserved. */
static void trim_to(int64_t bytes)
{
    while (ingot_rt.stats.bytes_reserved > bytes) {
        ingot_memory **oldest = NULL;
        for (int c = 0; c < CLASS_COUNT; c++)
            if (pool[c] && (!oldest || pool[c]->pooled_at < (*oldest)->pooled_at))
                oldest = &pool[c];
        if (!oldest)
            return;
        while (*oldest && ingot_rt.stats.bytes_reserved > bytes) {
            ingot_memory *memory = *oldest;
            *oldest = memory->next;
            destroy(memory);
        }
    }
}

void ingot_memory_trim(void)
{
    trim_to(0);
    most_allocated = ingot_rt.stats.bytes_allocated;
    evicted = handed_out = 0;
}

void ingot_memory_set_budget(size_t total, double fraction)
{
    ingot_settings *settings = &ingot_rt.settings;
    settings->memory_total = total;
    settings->memory_fraction = fraction;
    settings->memory_limit = (size_t)((double)total * fraction);
    trim_to((int64_t)settings->memory_limit);
}

void ingot_memory_fit_gpu(size_t working_set)
{
    const ingot_settings *settings = &ingot_rt.settings;
    if (!settings->memory_is_chosen && working_set && working_set < settings->memory_total)
        ingot_memory_set_budget(working_set, settings->memory_fraction);
}

typedef struct {
    char text[32];
} size_words;

static size_words in_words(size_t bytes)
{
    size_words words;
    double value = (double)bytes / 1024;
    const char *unit = "KMGTPE";
    for (; value >= 1024; unit++)
        value /= 1024;
    if (bytes < 1024)
        snprintf(words.text, sizeof words.text, "%zu bytes", bytes);
    else
        snprintf(words.text, sizeof words.text, "%.2f %ciB", value, *unit);
    return words;
}

static const char *origin_of_limit(void)
{
    if (ingot_rt.settings.memory_fraction < 1)
        return "set by set_per_process_memory_fraction";
    return ingot_rt.settings.memory_is_chosen ? "set by INGOT_MEMORY_LIMIT"
                                              : "the default; INGOT_MEMORY_LIMIT changes it";
}

static ingot_error *refusal(size_t bytes)
{
    return ingot_error_new(
        INGOT_ERROR_MEMORY,
        "ingot is out of memory: %s were asked for, %s are in use, and the limit is %s (%s)",
        in_words(bytes).text, in_words((size_t)ingot_rt.stats.bytes_allocated).text,
        in_words(ingot_rt.settings.memory_limit).text, origin_of_limit());
}

ingot_error *ingot_memory_check(size_t bytes)
{
    return bytes > ingot_rt.settings.memory_limit ? refusal(bytes) : NULL;
}

/* The pool may hold a little more than the program has ever needed at once. A loop whose sizes keep
 * evicting each other earns it more; a single change of phase, as to evaluation, hardly does. */
static int64_t ceiling_for(int64_t needed)
{
    int64_t most = ingot_greatest(most_allocated, needed);
    return most + POOL_SLACK + ingot_least(evicted / EVICTIONS_PER_GROWTH, most / 4);
}

void ingot_memory_hand_out(size_t bytes)
{
    int64_t allocated = ingot_rt.stats.bytes_allocated;
    int64_t ceiling = ceiling_for(allocated);
    handed_out = bytes < (size_t)ceiling ? handed_out + (int64_t)bytes : ceiling;
    trim_to(ingot_greatest(ceiling - handed_out, allocated + POOL_SLACK));
}

static bool make_room(size_t bytes)
{
    int64_t limit = (int64_t)ingot_rt.settings.memory_limit;
    int64_t needed = ingot_rt.stats.bytes_allocated + (int64_t)bytes;
    if (needed > limit)
        return false;
    int64_t reserved = ingot_rt.stats.bytes_reserved;
    trim_to(ingot_least(limit, ceiling_for(needed)) - (int64_t)bytes);
    evicted += reserved - ingot_rt.stats.bytes_reserved;
    handed_out = 0;
    return true;
}

ingot_error *ingot_memory_expect(size_t bytes, size_t freeable)
{
    size_t limit = ingot_rt.settings.memory_limit;
    if (bytes > limit || (size_t)ingot_rt.stats.bytes_allocated + bytes > limit + freeable)
        return refusal(bytes);
    trim_to((int64_t)(limit - bytes));
    return NULL;
}

static ingot_memory *new_memory(void *host, size_t capacity)
{
    ingot_memory *memory = ingot_alloc(sizeof *memory);
    if (memory) {
        *memory = (ingot_memory){.host = host, .capacity = capacity};
        count((int64_t)capacity, (int64_t)capacity);
    }
    return memory;
}

bool ingot_memory_move(ingot_memory *memory)
{
    void *block = memory->release ? NULL : system_acquire(memory->capacity);
    if (block)
        memory->host = memcpy(block, memory->host, memory->capacity);
    return block;
}

void ingot_memory_clear_failure(ingot_memory *memory)
{
    if (memory->failure)
        ingot_error_free(memory->failure);
    memory->failure = NULL;
}

bool ingot_memory_recycle(ingot_memory *memory)
{
    if (memory->residence && !ingot_residence_recycle(memory))
        return false;
    ingot_memory_clear_failure(memory);
    memory->blank = true;
    memory->exposed = false;
    memory->plans_served = 0;
    return true;
}

ingot_error *ingot_memory_acquire(size_t bytes, ingot_memory **out)
{
    size_t capacity = bytes;
    ingot_memory **pooled = &pool[size_class(&capacity)];
    while ((*out = *pooled)) {
        *pooled = (*out)->next;
        if (ingot_memory_recycle(*out)) {
            count((int64_t)capacity, 0);
            return NULL;
        }
        destroy(*out);
    }
    /* A block that fits only without the padding of its class does without, and is not pooled. */
    if (!make_room(capacity)) {
        if (bytes >= MAPPED)
            capacity = (size_t)ingot_divide_up((int64_t)bytes, LARGEST_PAGE) * LARGEST_PAGE;
        if (!make_room(capacity))
            return refusal(bytes);
    }
    ingot_memory *memory = new_memory(NULL, capacity);
    if (!memory)
        return ingot_error_no_memory();
    memory->host = system_acquire(capacity);
    if (!memory->host) {
        trim_to(0);
        memory->host = system_acquire(capacity);
    }
    if (!memory->host) {
        count(-(int64_t)capacity, -(int64_t)capacity);
        ingot_free(memory);
        return ingot_error_wrap(refusal(bytes), "the system refused an allocation");
    }
    memory->blank = true;
    *out = memory;
    return NULL;
}

static void release_nothing(void *context)
{
    (void)context;
}

ingot_error *ingot_memory_adopt(void *data, size_t bytes, void (*release)(void *), void *context,
                                ingot_memory **out)
{
    *out = NULL;
    if (!make_room(bytes))
        return refusal(bytes);
    *out = new_memory(data, bytes);
    if (!*out)
        return ingot_error_no_memory();
    (*out)->release = release ? release : release_nothing;
    (*out)->context = context;
    return NULL;
}

ingot_error *ingot_memory_replace(ingot_memory **memory, void *data, size_t bytes)
{
    ingot_memory *adopted = new_memory(data, 0);
    if (!adopted)
        return ingot_error_no_memory();
    ingot_memory_release(*memory);
    adopted->release = release_nothing;
    adopted->capacity = bytes;
    trim_to((int64_t)ingot_rt.settings.memory_limit - (int64_t)bytes);
    count((int64_t)bytes, (int64_t)bytes);
    *memory = adopted;
    return NULL;
}

void ingot_memory_release(ingot_memory *memory)
{
    if (!memory)
        return;
    count(-(int64_t)memory->capacity, 0);
    size_t rounded = memory->capacity;
    ingot_memory **pooled = &pool[size_class(&rounded)];
    if (memory->release || !ingot_rt.ready || rounded != memory->capacity ||
        ingot_rt.stats.bytes_reserved > (int64_t)ingot_rt.settings.memory_limit) {
        destroy(memory);
        return;
    }
    if (memory->residence)
        ingot_residence_discard(memory);
    memory->next = *pooled;
    memory->pooled_at = ++clock_ticks;
    *pooled = memory;
}

ingot_error *ingot_memory_for_host(ingot_memory *memory, ingot_access access)
{
    ingot_error *err = NULL;
    if (memory->residence)
        err = ingot_residence_for_host(memory, access);
    else if (memory->failure && access != INGOT_OVERWRITE)
        err = ingot_error_copy(memory->failure);
    if (!err) {
        ingot_memory_clear_failure(memory);
        memory->blank = false;
    }
    return err;
}
