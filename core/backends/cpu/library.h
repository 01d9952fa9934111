/* library.h: one kernel as a shared library in the cache. Any thread may call these. */
#ifndef INGOT_LIBRARY_H
#define INGOT_LIBRARY_H

#include "backends/cpu/program.h"
#include "base/shell.h"

/* Covers the source, the prelude, the compiler's name and its flags. Needs the runtime's lock. */
ingot_hash ingot_library_key(const ingot_isa *isa, const char *source);

/* A dlopen handle, or NULL if the cache has no intact library under this key. */
void *ingot_library_load(ingot_hash key);

/* For a build in the background. Both are NULL when the host's thread waits for it. */
typedef struct {
    ingot_shell *shell;
    const atomic_bool *cancel;
} ingot_manner;

ingot_error *ingot_library_build(const ingot_isa *isa, const char *source, ingot_hash key,
                                 ingot_manner manner, void **handle);

#endif
