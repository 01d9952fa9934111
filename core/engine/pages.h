/* pages.h: the bytes of a block, from the system and back. Used under the lock. */
#ifndef INGOT_PAGES_H
#define INGOT_PAGES_H

#include "engine/memory.h"

enum {
    INGOT_SMALLEST_BLOCK = 64,        /* a cache line, and the alignment of every block */
    INGOT_SMALLEST_MAPPED = 64 << 10, /* from here on, blocks are whole pages */
    INGOT_PAGE_BYTES = 16 << 10,      /* Apple's, which is a multiple of the others' */
};

/* Sets `host` for the block's `capacity`. False if the system refuses. */
bool ingot_pages_acquire(ingot_memory *block);
void ingot_pages_release(ingot_memory *block);

/* Keeps a mapped block's addresses, but not its pages or contents. */
bool ingot_pages_drop(const ingot_memory *block);

/* Has malloc keep a little scratch from one of the host's kernels to the next. */
void ingot_pages_prepare_heap(void);

/* Has malloc give back its free pages, if they and the `reserved` bytes have grown a good deal. */
void ingot_pages_trim_heap(int64_t reserved);

/* Takes the block out of its mapping's order, and leaves its bytes as they are. */
void ingot_pages_unlink(ingot_memory *block);

/* Gives back the addresses that were set aside for later blocks. */
void ingot_pages_trim(void);

/* These change only the bookkeeping. `rest` gets all of `block` past `capacity`. */
void ingot_pages_split(ingot_memory *block, size_t capacity, ingot_memory *rest);
void ingot_pages_join_above(ingot_memory *block);

#endif
