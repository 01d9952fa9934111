/* pressure.h: keeps what the tape has promised within the memory limit. Used under the lock.
 *
 * Work stays lazy only while all of it would fit even if nothing fused. Past that point it runs, so
 * a program that needs too much is refused at the call that asks for it. A batch-size search relies
 * on that: it may never read what it computes. Large values that are cheap to make still wait. */
#ifndef INGOT_PRESSURE_H
#define INGOT_PRESSURE_H

#include "tape/tape.h"

/* Whether all pending work and `extra` bytes are sure to fit. It walks the tape. */
bool ingot_pressure_is_low(size_t extra);

/* Runs pending work, for the memory that it holds on to. What does not fit stays pending, and is no
 * error here. */
ingot_error *ingot_pressure_relieve(void);

/* Call before the host gives a buffer `bytes` of memory. It also minds tape/footprint.h. */
ingot_error *ingot_pressure_before_host(size_t bytes);

/* Whether `nodes`, chained by `next`, are sure to fit once they are appended. */
bool ingot_pressure_has_room_for(const ingot_node *nodes);

/* Call after an op has recorded the nodes that follow `serial`. */
ingot_error *ingot_pressure_after_op(uint64_t serial);

#endif
