/* toolchain.h: one call of the system's C compiler. Any thread may call these. */
#ifndef INGOT_TOOLCHAIN_H
#define INGOT_TOOLCHAIN_H

#include "backends/cpu/program.h"
#include "base/shell.h"

typedef struct {
    ingot_hash key;
    const char *text;
} ingot_source;

/* Covers the text, the prelude and the flags. Needs the runtime's lock. */
ingot_hash ingot_source_key(const ingot_isa *isa, const char *text);

enum { INGOT_SYMBOL_ROOM = 48 };

/* What a library calls the kernel. */
void ingot_source_symbol(ingot_hash key, char out[INGOT_SYMBOL_ROOM]);

/* For a build in the background. Both are NULL when the host's thread waits for it. */
typedef struct {
    ingot_shell *shell;
    const atomic_bool *cancel;
} ingot_manner;

typedef struct {
    const ingot_isa *isa;
    const ingot_source *sources;
    int count;
    ingot_manner manner;
} ingot_build;

/* Makes one shared library of them all. The file OUTPUT.c is there meanwhile. */
ingot_error *ingot_toolchain_run(const ingot_build *build, const char *output);

#endif
