/* scan.h: the form in which a GPU scans: routines with no call, whose sizes are an
 * ingot_scan_sizes. If rows have several spans, a first pass gives the total of each: two parts in
 * the type that it computes in, and an i64 tag. prelude/scan.h says what those mean. */
#ifndef INGOT_GPU_SCAN_H
#define INGOT_GPU_SCAN_H

#include "backends/gpu/kind.h"
#include "backends/gpu/rows.h"
#include "base/numeric.h"
#include "nodes/scan.h"

#include "backends/gpu/prelude/scan_sizes.h"

/* A pass's results are its values and perhaps indices, or the totals' parts and tags. Its other
 * operands follow, in this order. */
enum { INGOT_SCAN_VALUES, INGOT_SCAN_INDICES };
enum { INGOT_SCAN_INPUT, INGOT_SCAN_PARTS, INGOT_SCAN_TAGS, INGOT_SCAN_MOST_INPUTS };

static inline const ingot_scan_sizes *ingot_scan_sizes_of(const ingot_routine *routine)
{
    return (const ingot_scan_sizes *)routine->sizes;
}

static inline int64_t ingot_scan_spans(const ingot_scan_sizes *s)
{
    return ingot_divide_up(s->rows.length, s->span);
}

/* The kind's `run_rewritten`. */
ingot_error *ingot_scan_run(ingot_engine *engine, const ingot_routine *routine);

#endif
