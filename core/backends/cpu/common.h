/* common.h: one library of kernels that most programs need, which `ingot build` makes ahead of
 * time. It names each kernel after its source, so a library that is out of date merely lacks some.
 */
#ifndef INGOT_COMMON_H
#define INGOT_COMMON_H

#include "backends/cpu/library.h"

/* For Python. These take the runtime's lock. */

/* The file is trusted, and stays loaded. False if it cannot be loaded, or is for another prelude
 * or instruction set. Needs no ingot_init. */
INGOT_API bool ingot_common_kernels_use(const char *path);

/* From now on the CPU engine compiles nothing, and notes the kernels that it would have. */
INGOT_API void ingot_common_kernels_collect(void);

/* Builds those into the library `path`, and ends the collecting. */
INGOT_API ingot_error *ingot_common_kernels_build(const char *path);

/* For the engine, under the lock. */

ingot_compiled ingot_common_kernels_find(ingot_hash key); /* or NULL */
bool ingot_common_kernels_are_wanted(void);
void ingot_common_kernels_add(const ingot_isa *isa,
                              const char *source); /* NULL if it could not be printed */

#endif
