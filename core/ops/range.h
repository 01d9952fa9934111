/* range.h: checks of a tensor's values, for ops that PyTorch refuses when one is out of range.
 *
 * Each looks at the tensor now, or records a check if that might wait for a GPU (tape/checks.h).
 * It tells whether the call is still good. Call it between nodes. */
#ifndef INGOT_OPS_RANGE_H
#define INGOT_OPS_RANGE_H

#include "ops/access.h"

/* Requires every element of an int32 or int64 tensor to be in [low, high), or to be `*exempt`. */
bool ingot_require_range(ingot_call *c, const ingot_tensor *index, int64_t low, int64_t high,
                         const int64_t *exempt);

/* The op fills `result` with indices in [0, bound), which therefore need no check. */
void ingot_promise_indices(ingot_call *c, const ingot_tensor *result, int64_t bound);

/* Of a float tensor. A NaN passes neither. */
bool ingot_require_probabilities(ingot_call *c, const ingot_tensor *tensor);
bool ingot_require_non_negative(ingot_call *c, const ingot_tensor *tensor);

/* Of a float matrix that is not empty: all are finite and at least 0, and no row is all zeros. */
bool ingot_require_weights(ingot_call *c, const ingot_tensor *rows);

#endif
