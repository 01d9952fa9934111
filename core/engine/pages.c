/* Blocks of pages are cut from a larger mapping, one after the other, so that free neighbours can
 * be joined. Each can still go back to the system by itself. */
#include "engine/pages.h"

#include <sys/mman.h>
#ifdef __GLIBC__
#include <malloc.h>
#include <unistd.h>
#endif

#include "base/alloc.h"

/* macOS keeps no more than this in one region, and Metal cannot share a block that spans two. */
enum { SEGMENT_BYTES = 128 << 20, LARGEST_IN_SEGMENT = SEGMENT_BYTES / 4 };

static struct {
    char *next;
    size_t left;
    ingot_memory *last; /* the block that ends at `next`, or NULL */
} segment;

/* In the place of what is at `address`, unless that is NULL. */
static void *map(void *address, size_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANON | (address ? MAP_FIXED : 0);
    void *pages = mmap(address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
#ifdef MADV_HUGEPAGE
    madvise(pages, bytes, MADV_HUGEPAGE);
#endif
    return pages;
}

void ingot_pages_trim(void)
{
    if (segment.left)
        munmap(segment.next, segment.left);
    segment.left = 0;
    segment.last = NULL;
}

static bool has_segment_for(size_t bytes)
{
    if (bytes > segment.left) {
        ingot_pages_trim();
        segment.next = map(NULL, SEGMENT_BYTES);
        segment.left = segment.next ? SEGMENT_BYTES : 0;
    }
    return bytes <= segment.left;
}

bool ingot_pages_acquire(ingot_memory *block)
{
    size_t bytes = block->capacity;
    if (bytes < INGOT_SMALLEST_MAPPED) {
        block->host = ingot_alloc_aligned(bytes, INGOT_SMALLEST_BLOCK);
    } else if (ingot_alloc_must_fail()) {
        block->host = NULL;
    } else if (bytes > LARGEST_IN_SEGMENT || !has_segment_for(bytes)) {
        block->host = map(NULL, bytes);
    } else {
        block->host = segment.next;
        block->below = segment.last;
        if (block->below)
            block->below->above = block;
        segment.last = block;
        segment.next += bytes;
        segment.left -= bytes;
    }
    return block->host != NULL;
}

bool ingot_pages_drop(const ingot_memory *block)
{
    return map(block->host, block->capacity) != NULL;
}

/* A host's kernel takes its scratch from malloc. glibc gives the pages of a large block back after
 * every call, until it has seen a larger one freed; from then on it keeps up to twice that. In a
 * stock program the tensors see to this, but ingot's do not come from malloc. */
void ingot_pages_prepare_heap(void)
{
#ifdef __GLIBC__
    enum { SCRATCH_BYTES = 16 << 20 };
    void *volatile block = malloc(SCRATCH_BYTES);
    free(block);
#endif
}

/* Data that moves to the device leaves holes in the host's heap. glibc keeps their pages, and
 * cannot always use them again for aligned blocks, so the data would count twice. */
void ingot_pages_trim_heap(int64_t reserved)
{
#ifdef __GLIBC__
    enum { GROWTH_BYTES = 16 << 20 };
    static int64_t trimmed_at;
    int64_t extent = reserved + (intptr_t)sbrk(0);
    if (extent >= trimmed_at + GROWTH_BYTES) {
        trimmed_at = extent;
        malloc_trim(0);
    }
#else
    (void)reserved;
#endif
}

void ingot_pages_unlink(ingot_memory *block)
{
    if (block->below)
        block->below->above = NULL;
    if (block->above)
        block->above->below = NULL;
    block->below = block->above = NULL;
    if (segment.last == block)
        segment.last = NULL;
}

void ingot_pages_release(ingot_memory *block)
{
    ingot_pages_unlink(block);
    if (block->capacity < INGOT_SMALLEST_MAPPED)
        ingot_free(block->host);
    else
        munmap(block->host, block->capacity);
}

void ingot_pages_split(ingot_memory *block, size_t capacity, ingot_memory *rest)
{
    *rest = (ingot_memory){.host = (char *)block->host + capacity,
                           .capacity = block->capacity - capacity,
                           .below = block,
                           .above = block->above};
    if (rest->above)
        rest->above->below = rest;
    block->capacity = capacity;
    block->above = rest;
    if (segment.last == block)
        segment.last = rest;
}

void ingot_pages_join_above(ingot_memory *block)
{
    ingot_memory *above = block->above;
    block->capacity += above->capacity;
    block->above = above->above;
    if (block->above)
        block->above->below = block;
    if (segment.last == above)
        segment.last = block;
}
