/* profile.h: each launch, and the host's calls that recorded its work, for the host's profiler. */
#ifndef INGOT_PROFILE_H
#define INGOT_PROFILE_H

#include "observe/observe.h"

/* One call's part in a launch. */
typedef struct {
    int64_t call; /* from ingot_profile_call, or 0 */
    int64_t cost; /* of its arithmetic at one point; at least 1 */
} ingot_share;

typedef struct ingot_profiled_launch {
    struct ingot_profiled_launch *next;
    const char *name;
    double start, seconds; /* `start` counts from ingot_profile_start */
    int64_t bytes, rank, sizes[INGOT_MAX_RANK];
    int engine, share_count;
    ingot_share shares[];
} ingot_profiled_launch;

/* From now on, launches are kept, and each GPU kernel is waited for. */
INGOT_API void ingot_profile_start(void);

/* Gives the launches to the caller, in order. One for which there was no memory is missing. */
INGOT_API ingot_profiled_launch *ingot_profile_stop(void);
INGOT_API void ingot_profile_free(ingot_profiled_launch *first);

/* The rest is used under the lock. */

int64_t ingot_profile_latest_call(void); /* of this thread */

/* The caller fills in the shares. NULL unless a profile is being kept. */
ingot_profiled_launch *ingot_profile_add(const ingot_kernel_run *run, double start, double end,
                                         int share_count);

#endif
