/* finisher.h: builds the kernels that still wait when a program ends, so that its next run has
 * them.
 *
 * The work is done by the program ingot-finish, which lies beside the library. It runs at a low
 * priority, holds none of the host's files, and is gone within a minute. */
#ifndef INGOT_FINISHER_H
#define INGOT_FINISHER_H

#include "backends/cpu/toolchain.h"

enum { INGOT_MOST_FINISHED = 512 };

/* For a process that is exiting: it does not wait. The first kernels are built first. A failure
 * costs only a build next time. */
void ingot_finisher_start(const ingot_isa *isa, const ingot_source *sources, int count);

/* The program's arguments: the host's settings, which its environment may no longer hold. The
 * kernels come on standard input, from a file without a name, each ended by a zero byte. */
enum {
    FINISHER_HOST = 1,
    FINISHER_CACHE_DIR,
    FINISHER_CACHE_LIMIT,
    FINISHER_COMPILER,
    FINISHER_ISA_NAME,
    FINISHER_ISA_FLAGS,
    FINISHER_MAX_WORDS = 32,
};

#endif
