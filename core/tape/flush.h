/* flush.h: choosing what to run, and when. Locking and errors are as for ingot_batch_run. */
#ifndef INGOT_FLUSH_H
#define INGOT_FLUSH_H

#include "tape/tape.h"

/* As ingot_buffer_map. */
ingot_error *ingot_flush_buffer(ingot_buffer *buffer, ingot_access access, void **data);

/* Runs the tape, results that are being timed included. Large values that are cheap to compute stay
 * pending, unless they are `required`. */
ingot_error *ingot_flush_tape(bool required);

/* Keeps the tape within its bounds. `nodes` are about to be appended, chained by `next`. */
ingot_error *ingot_flush_before(const ingot_node *nodes);

/* Whether `nodes`, chained by `next`, may not wait. */
bool ingot_flush_is_urgent(const ingot_node *nodes);

#endif
