/* rows.h: the operands of a routine that works along one dimension, as sorts and scans do. */
#ifndef INGOT_NODES_ROWS_H
#define INGOT_NODES_ROWS_H

#include "ingot.h"

/* Two dimensions number the rows, and the last runs along them. */
enum { INGOT_ROWS_OUTER, INGOT_ROWS_INNER, INGOT_ROWS_ALONG, INGOT_ROWS_RANK };

/* Layouts only: they have no buffers, and count from their operands' first elements. Neither is
 * empty. All the results are laid out as `output`, which is dense. */
typedef struct {
    ingot_tensor input, output;
} ingot_rows;

static inline int64_t ingot_row_count(const ingot_rows *rows)
{
    return rows->input.sizes[INGOT_ROWS_OUTER] * rows->input.sizes[INGOT_ROWS_INNER];
}

#endif
