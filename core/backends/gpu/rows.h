/* rows.h: lays out the rows that the passes of sorts and scans read and write. */
#ifndef INGOT_GPU_ROWS_H
#define INGOT_GPU_ROWS_H

#include "backends/gpu/variant.h"
#include "nodes/rows.h"

#include "backends/gpu/prelude/row_sizes.h"

static inline ingot_row_strides ingot_row_strides_of(const ingot_tensor *view)
{
    return (ingot_row_strides){view->strides[INGOT_ROWS_OUTER], view->strides[INGOT_ROWS_INNER],
                               view->strides[INGOT_ROWS_ALONG]};
}

static inline ingot_row_sizes ingot_row_sizes_of(const ingot_rows *rows)
{
    return (ingot_row_sizes){ingot_row_count(rows), rows->input.sizes[INGOT_ROWS_INNER],
                             rows->input.sizes[INGOT_ROWS_ALONG],
                             ingot_row_strides_of(&rows->input),
                             ingot_row_strides_of(&rows->output)};
}

/* For as many rows of `length` elements, one after the other. */
static inline ingot_row_strides ingot_packed_rows(const ingot_row_sizes *rows, int64_t length)
{
    return (ingot_row_strides){rows->inner_count * length, length, 1};
}

#endif
