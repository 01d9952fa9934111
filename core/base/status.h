/* status.h: a few counters that each process keeps in a mapped file, for `ingot top`.
 *
 * The file is locked for as long as its process lives. A process that cannot make one is just not
 * shown. */
#ifndef INGOT_STATUS_H
#define INGOT_STATUS_H

#include <stdatomic.h>

#include "ingot.h"

enum { INGOT_STATUS_VERSION = 1, INGOT_STATUS_PATH_MAX = 96 };

typedef struct {
    int64_t version;
    int64_t locked;            /* a thread is inside libingot */
    _Atomic int64_t fallbacks; /* threads that are inside a kernel of the host's own */
    int64_t ops_recorded, flushes, kernels_launched[INGOT_ENGINE_COUNT];
    int64_t bytes_allocated, memory_limit;
} ingot_status_page;

extern ingot_status_page *ingot_status; /* never NULL */

/* Gives this process a file, unless it has tried already. Needs the lock. */
void ingot_status_publish(void);

/* For a forked child, which must not write to its parent's page. */
void ingot_status_detach(void);

/* Calls `visit` for each other live process of this user, with an open file that it must close.
 * Removes the files of processes that have ended. */
void ingot_status_visit_others(void (*visit)(int64_t pid, int file, void *context), void *context);

#endif
