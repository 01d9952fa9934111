/* timing.h: work that a program is timing runs, even if it drops the results. Used under the lock.
 *
 * Otherwise a loop of `model(x)` between two synchronisations would run nothing. So a result that
 * was dropped unread is kept in a list until it has been computed. */
#ifndef INGOT_TIMING_H
#define INGOT_TIMING_H

#include "tape/tape.h"

/* Takes one holder away, as ingot_buffer_drop does, for a holder outside the library. */
void ingot_timing_release(ingot_buffer *buffer);

/* Computes the dropped results and lets them go. One that does not fit in memory is left out. */
ingot_error *ingot_timing_run_dropped(void);

/* Call before `nodes`, chained by `next`, are appended: they may overwrite unread results. */
ingot_error *ingot_timing_before(const ingot_node *nodes);

/* Lets go of the dropped results that have been computed. */
void ingot_timing_sweep(void);

/* Lets go of all of them, and ends the timing. */
void ingot_timing_stop(void);

/* Lets go of the dropped results that the program was not timing, since it has the op's others. */
void ingot_timing_drop_by_products(void);

#endif
