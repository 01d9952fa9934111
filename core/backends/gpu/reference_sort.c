/* reference_sort.c: the CPU's version of a pass of the GPU's sort. */
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/reference.h"
#include "backends/gpu/sort.h"
#include "base/dtype.h"
#include "base/numeric.h"

#include "backends/gpu/on_host.h"

typedef uint64_t sort_key;

static sort_key load_bits(const uchar *bytes, size_t count)
{
    sort_key bits = 0;
    memcpy(&bits, bytes, count);
    return bits;
}

#define LOAD_BITS(p, at) load_bits((p)->input + (at) * (p)->bytes, (p)->bytes)
#define STORE_BITS(p, at, bits) \
    memcpy((p)->values + (at) * (p)->bytes, &(sort_key){bits}, (p)->bytes)

#include "backends/gpu/prelude/sort_steps.h"

typedef struct {
    sort_key key;
    int64_t place;
} entry;

static int by_key_and_place(const void *left, const void *right)
{
    const entry *a = left;
    const entry *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

static void sort_blocks_of(const sort_pass *p, sort_row row)
{
    entry entries[INGOT_SORT_BLOCK];
    for (int64_t span = 0; span < spans_in_row(p); span++) {
        int64_t first = span * p->s.span;
        int64_t count = ingot_least(p->s.span, p->s.rows.length - first);
        for (int64_t i = 0; i < count; i++)
            entries[i] = (entry){key_at(p, row, first + i), first + i};
        qsort(entries, (size_t)count, sizeof *entries, by_key_and_place);
        for (int64_t i = 0; i < ingot_least(count, p->s.kept); i++)
            move_element(p, row, entries[i].place, span * p->s.kept + i);
    }
}

ingot_error *ingot_sort_run(ingot_engine *engine, const ingot_routine *routine)
{
    (void)engine;
    ingot_error *err = ingot_reference_begin(routine);
    if (err)
        return err;
    int last = routine->operand_count - 1;
    const sort_pass p = {.s = *ingot_sort_sizes_of(routine),
                         .values = routine->memories[INGOT_SORT_VALUES]->host,
                         .indices = routine->memories[INGOT_SORT_INDICES]->host,
                         .input = routine->memories[INGOT_SORT_INPUT]->host,
                         .input_indices = routine->memories[last]->host,
                         .values_at = routine->layouts[INGOT_SORT_VALUES].offset,
                         .indices_at = routine->layouts[INGOT_SORT_INDICES].offset,
                         .input_at = routine->layouts[INGOT_SORT_INPUT].offset,
                         .input_indices_at = routine->layouts[last].offset,
                         .sign = ingot_sign_bits(routine->dtype),
                         .infinity = ingot_infinity_bits(routine->dtype),
                         .bytes = (uint)ingot_dtype_size(routine->dtype),
                         .has_input_indices = last == INGOT_SORT_INPUT_INDICES};
    if (ingot_sort_schedule_of(&p.s) == INGOT_SORT_MERGE) {
        for (int64_t chunk = ingot_sort_chunks(&p.s); chunk-- > 0;)
            merge_chunk(&p, chunk);
        return NULL;
    }
    for (int64_t row = 0; row < p.s.rows.count; row++) {
        if (ingot_sort_schedule_of(&p.s) == INGOT_SORT_PICK)
            pick_element(&p, row);
        else
            sort_blocks_of(&p, find_row(&p, row));
    }
    return NULL;
}
