/* sweep.h: measures the cache's folders and removes files from them. Any thread or process may call
 * this, without ingot_init. Files that ingot did not name are never counted or touched. */
#ifndef INGOT_SWEEP_H
#define INGOT_SWEEP_H

#include "ingot.h"

/* After the name of the binding that they belong to. The common kernels have a checksum too. */
#define INGOT_CHECKSUM_SUFFIX ".sum"
#define INGOT_COMMON_KERNELS_SUFFIX ".kernels"

/* Removes what killed processes left long ago. Then, if the files take more than `limit` bytes,
 * removes those that were used longest ago. */
void ingot_sweep(const char *folder, size_t limit);

/* Removes every draft, and all but the `kept` bindings that were used last. The caller must be the
 * only one to change the folder. */
INGOT_API void ingot_sweep_bindings(const char *folder, int kept);

/* For these two, a folder that does not exist is empty. */
INGOT_API ingot_error *ingot_cache_measure(const char *folder, int64_t *entries, int64_t *bytes);
INGOT_API ingot_error *ingot_cache_clear(const char *folder);

#endif
