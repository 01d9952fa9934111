/* flush.h: choosing what to run, and when. Used under the lock.
 *
 * If a flush fails for want of memory, everything stays pending. After any other failure, the
 * buffers that were not written carry the error. */
#ifndef INGOT_FLUSH_H
#define INGOT_FLUSH_H

#include "tape/tape.h"

/* As ingot_buffer_map. */
ingot_error *ingot_flush_buffer(ingot_buffer *buffer, ingot_access access, void **data);

ingot_error *ingot_flush_all(void);

/* Keeps the tape within its bounds. `nodes` are about to be appended, chained by `next`. */
ingot_error *ingot_flush_before(const ingot_node *nodes);

/* Whether `nodes`, chained by `next`, may not wait. */
bool ingot_flush_is_urgent(const ingot_node *nodes);

/* Runs the newest nodes, those after `serial`, and waits for them. */
ingot_error *ingot_flush_after(uint64_t serial);

#endif
