/* batch.h: running what a demand needs, and bringing the tape up to date. Used under the lock. */
#ifndef INGOT_BATCH_H
#define INGOT_BATCH_H

#include "tape/select.h"

/* Unless the demand is atomic, the lock may be given up while a GPU is busy.
 *
 * After an error for want of memory, or Ctrl-C, the work that has not run stays pending. After any
 * other, the buffers that were not written carry the error. */
ingot_error *ingot_batch_run(const ingot_demand *demand);

#endif
