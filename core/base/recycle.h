/* recycle.h: small blocks that are kept for their next use, under the runtime's lock.
 *
 * A flush frees more nodes at once than malloc keeps at hand, and sorting them into its bins slows
 * the host's allocations as well as ours. */
#ifndef INGOT_RECYCLE_H
#define INGOT_RECYCLE_H

#include <stddef.h>

void *ingot_recycled_alloc(size_t bytes); /* NULL on failure */
void ingot_recycle(void *block, size_t bytes);

/* Frees the blocks that are kept. */
void ingot_recycle_clear(void);

#endif
