/* library.h: shared libraries of kernels, and their place in the cache. Any thread may call these.
 */
#ifndef INGOT_LIBRARY_H
#define INGOT_LIBRARY_H

#include "backends/cpu/toolchain.h"

#define INGOT_LIBRARY_KIND "cpu-1" /* the cache's folder */

typedef void (*ingot_compiled)(const ingot_block *);

/* A kernel's code, and its own dlopen handle on the library that has it. Both are NULL for none. */
typedef struct {
    void *handle;
    ingot_compiled code;
} ingot_loaded;

/* NULL on failure, with the reason in dlerror. */
void *ingot_library_open(const char *path);

/* NULL unless the library has that kernel. */
ingot_compiled ingot_library_find(void *handle, ingot_hash key);

/* Finds nothing unless the cache has the kernel in an intact library. */
ingot_loaded ingot_library_load(ingot_hash key);

/* Builds the kernels and keeps them, if the cache has room. `out` has a place for each, and is
 * empty after a failure. */
ingot_error *ingot_library_build(const ingot_build *build, ingot_loaded *out);

/* The same, but a kernel that the compiler fails on is only left out, so that a compiler's bug
 * costs no other kernel. Fails if the compiler builds nothing at all. */
ingot_error *ingot_library_build_most(const ingot_build *build, ingot_loaded *out);

void ingot_library_unload(ingot_loaded *loaded);

#endif
