/* pool.h: free blocks that are kept for reuse, since new pages are slow to touch. For memory.c.
 * It keeps the count of reserved bytes.
 *
 * A block is held back while a GPU needs its contents. One that a GPU merely has yet to finish with
 * is busy: it can serve that GPU's next job, but would make anything else wait. */
#ifndef INGOT_POOL_H
#define INGOT_POOL_H

#include "engine/memory.h"

/* The size class that holds `bytes`. */
size_t ingot_pool_class_size(size_t bytes);

/* Each of these four returns a blank block, or NULL. */

/* From the system. */
ingot_memory *ingot_pool_create(size_t capacity);

/* A free block of this size class, the most recently used first. */
ingot_memory *ingot_pool_take(size_t class_size);

/* Likewise, but not a busy one. */
ingot_memory *ingot_pool_take_idle(size_t class_size);

/* Cut from a larger free block, or from free neighbours, none of them busy. */
ingot_memory *ingot_pool_carve(size_t capacity);

/* An adopted block is destroyed, as soon as it is not busy. */
void ingot_pool_put(ingot_memory *block);

/* For any block that is not in the pool, adopted ones too. */
void ingot_pool_destroy(ingot_memory *block);

/* Destroys free blocks, the classes that were used longest ago first, until at most `bytes` are
 * reserved. Unless it `waits`, it passes over those that are busy or held back. */
void ingot_pool_trim_to(int64_t bytes, bool waits);

/* The GPU for which some block is busy or held back, or NULL. */
ingot_engine *ingot_pool_busy_gpu(void);

int64_t ingot_pool_held_bytes(void);

void ingot_pool_count_reserved(int64_t change);

#endif
