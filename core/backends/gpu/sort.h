/* sort.h: the form in which a GPU sorts: passes, which are routines with no call whose sizes are an
 * ingot_sort_sizes. Equal elements keep their order. */
#ifndef INGOT_GPU_SORT_H
#define INGOT_GPU_SORT_H

#include "backends/gpu/kind.h"
#include "backends/gpu/rows.h"
#include "nodes/sort.h"

#include "backends/gpu/prelude/sort_sizes.h"

/* A first pass has no input indices. */
enum {
    INGOT_SORT_VALUES,
    INGOT_SORT_INDICES,
    INGOT_SORT_INPUT,
    INGOT_SORT_INPUT_INDICES,
    INGOT_SORT_OPERANDS,
};

/* For any kind's `rewrite`. `memories` and `offsets` are of the first three operands. Each result
 * fills a memory of its own, and the indices' may be NULL. */
ingot_answer ingot_offer_sort(ingot_engine *gpu, const ingot_sort *sort,
                              ingot_memory *const *memories, const int64_t *offsets, bool runs);

static inline const ingot_sort_sizes *ingot_sort_sizes_of(const ingot_routine *routine)
{
    return (const ingot_sort_sizes *)routine->sizes;
}

typedef enum { INGOT_SORT_BLOCKS, INGOT_SORT_MERGE, INGOT_SORT_PICK } ingot_sort_schedule;

static inline ingot_sort_schedule ingot_sort_schedule_of(const ingot_sort_sizes *s)
{
    if (!s->span)
        return INGOT_SORT_PICK;
    return s->span > INGOT_SORT_BLOCK ? INGOT_SORT_MERGE : INGOT_SORT_BLOCKS;
}

/* How many chunks a pass merges, some of which may be empty. */
int64_t ingot_sort_chunks(const ingot_sort_sizes *s);

/* The bits of a dtype's sign, and of its infinity; 0 if it has none. */
uint64_t ingot_sign_bits(ingot_dtype dtype);
uint64_t ingot_infinity_bits(ingot_dtype dtype);

/* The kind's `run_rewritten`. */
ingot_error *ingot_sort_run(ingot_engine *engine, const ingot_routine *routine);

#endif
