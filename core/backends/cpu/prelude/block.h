/* block.h: what the two tiers share: the piece of work that they are handed, and how they sum.
 * It is part of every compiled kernel's source, so it stands alone. */
#ifndef INGOT_BLOCK_H
#define INGOT_BLOCK_H

#include <stdint.h>

enum {
    BLOCK_MAX_RANK = 8,
    TILE_VECTORS = 32, /* also how many terms a float32 lane adds before float64 takes over */
};

/* These mirror ingot_layout, ingot_scalar and ingot_axis. */
typedef struct {
    int64_t offset, strides[BLOCK_MAX_RANK];
} block_layout;

typedef union {
    int64_t integer;
    double real;
} block_scalar;

typedef struct {
    int64_t size, stride;
} block_axis;

/* Whole rows: `outer_count` steps along the outer dimension, `lane_count` along the lanes'. */
typedef struct {
    char *const *memory;    /* by operand */
    const int64_t *origins; /* by operand: the element offset of the block's first point */
    const block_layout *layouts;
    const int64_t *sizes;
    const block_scalar *params;
    const block_axis *axes;
    int64_t outer_count, lane_count;
    char *scratch;       /* this thread's: the tier's own part, then the spilled values */
    int64_t spill_bytes; /* of each spilled value */
} ingot_block;

#endif
