/* rows.h: records an op that works along one dimension of its first argument, as one routine. */
#ifndef INGOT_OPS_ROWS_H
#define INGOT_OPS_ROWS_H

#include "nodes/rows.h"
#include "ops/access.h"

/* `result` is dense, and has the sizes of `input` but in `dim`. If the rows are too scattered for
 * an ingot_rows, `input` becomes a copy in the result's order. */
ingot_rows ingot_find_rows(ingot_call *c, ingot_tensor *input, const ingot_tensor *result, int dim);

/* As ingot_record_call, with `input` in the place of the first argument. */
void ingot_record_call_on(ingot_call *c, const ingot_tensor *input, ingot_kind kind,
                          const void *details, size_t detail_bytes);

#endif
