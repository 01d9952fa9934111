/* reorder.h: exchanges two kept dimensions of a launch whose inner loops are too short.
 *
 * A plan orders dimensions as they lie in memory, which suits any engine. But a block covers only
 * the last two or three, so a batch of 3 by 3 matrices would be a block for each matrix. Rows are
 * independent, so no order changes a result. */
#ifndef INGOT_REORDER_H
#define INGOT_REORDER_H

#include "backends/cpu/schedule.h"
#include "engine/job.h"

typedef struct {
    int long_dim, short_dim; /* equal if the order is good */
} ingot_exchange;

ingot_exchange ingot_exchange_choose(const ingot_schedule *schedule, const ingot_launch *launch,
                                     int vector_lanes);

/* A copy in the arena that shares the instructions, or NULL if there is no memory. */
ingot_ir *ingot_exchange_ir(ingot_exchange exchange, const ingot_ir *ir, ingot_arena *arena);

typedef struct {
    ingot_launch launch; /* its kernel is still the original */
    int64_t sizes[INGOT_MAX_RANK];
    ingot_layout layouts[INGOT_MAX_OPERANDS];
} ingot_exchanged_launch;

void ingot_exchange_launch(ingot_exchange exchange, const ingot_launch *launch,
                           ingot_exchanged_launch *out);

#endif
