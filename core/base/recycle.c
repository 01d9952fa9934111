#include "base/recycle.h"

#include "base/alloc.h"

enum { GRAIN = 64, CLASSES = 64 };

/* A block that is kept would hide a use after it was freed from the sanitizer. */
#ifdef __SANITIZE_ADDRESS__
enum { MOST_KEPT_BYTES = 0 };
#else
enum { MOST_KEPT_BYTES = 4 << 20 };
#endif

typedef struct spare {
    struct spare *next;
} spare;

static spare *spares[CLASSES];
static size_t kept_bytes;

static size_t class_of(size_t bytes)
{
    return (bytes + GRAIN - 1) / GRAIN;
}

void *ingot_recycled_alloc(size_t bytes)
{
    size_t size = class_of(bytes);
    spare *block = size < CLASSES ? spares[size] : NULL;
    if (!block)
        return ingot_alloc(size * GRAIN);
    if (ingot_alloc_must_fail())
        return NULL;
    spares[size] = block->next;
    __builtin_prefetch(block->next, 1);
    kept_bytes -= size * GRAIN;
    return block;
}

void ingot_recycle(void *block, size_t bytes)
{
    size_t size = class_of(bytes);
    if (size >= CLASSES || kept_bytes + size * GRAIN > MOST_KEPT_BYTES) {
        ingot_free(block);
        return;
    }
    *(spare *)block = (spare){spares[size]};
    spares[size] = block;
    kept_bytes += size * GRAIN;
}

void ingot_recycle_clear(void)
{
    for (int size = 0; size < CLASSES; size++) {
        for (spare *block; (block = spares[size]); ingot_free(block))
            spares[size] = block->next;
    }
    kept_bytes = 0;
}
