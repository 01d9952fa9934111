/* beacon.h: a few counters that each process keeps in a mapped file, for `ingot top`.
 *
 * The file is locked for as long as its process lives. A process that cannot make one is just not
 * shown. */
#ifndef INGOT_BEACON_H
#define INGOT_BEACON_H

#include <stdatomic.h>

#include "ingot.h"

enum { INGOT_BEACON_VERSION = 1, INGOT_BEACON_PATH_MAX = 96 };

typedef struct {
    int64_t version;
    int64_t locked;            /* a thread is inside libingot */
    _Atomic int64_t fallbacks; /* threads that are inside a kernel of the host's own */
    int64_t ops_recorded, flushes, kernels_launched[INGOT_ENGINE_COUNT];
    int64_t bytes_allocated, memory_limit;
} ingot_beacon_page;

extern ingot_beacon_page *ingot_beacon; /* never NULL */

/* Gives this process a file, unless it has tried already. Needs the lock. */
void ingot_beacon_light(void);

/* For a forked child, which must not write to its parent's page. */
void ingot_beacon_disown(void);

/* Calls `visit` for each other live process of this user, with an open file that it must close.
 * Removes the files of processes that have ended. */
void ingot_beacons_visit(void (*visit)(int64_t pid, int file, void *context), void *context);

#endif
