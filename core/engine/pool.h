/* pool.h: free blocks that are kept for reuse, since new pages are slow to touch. For memory.c.
 * It keeps the count of reserved bytes. */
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

/* Likewise, but the one that a GPU is done with soonest. */
ingot_memory *ingot_pool_take_idlest(size_t class_size);

/* Cut from a larger free block, or from free neighbours. */
ingot_memory *ingot_pool_carve(size_t capacity);

void ingot_pool_put(ingot_memory *block);

/* For any block that is not in the pool, adopted ones too. */
void ingot_pool_destroy(ingot_memory *block);

/* Destroys free blocks, the classes that were used longest ago first, until at most `bytes` are
 * reserved. */
void ingot_pool_trim_to(int64_t bytes);

void ingot_pool_count_reserved(int64_t change);

#endif
