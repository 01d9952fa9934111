/* tally.h: counts and times by kernel, op or line of the program. Used under the lock. */
#ifndef INGOT_TALLY_H
#define INGOT_TALLY_H

#include "ingot.h"

enum { INGOT_ARGUMENTS_MAX = 240 };

typedef struct ingot_tally {
    struct ingot_tally *older;
    ingot_event event;
    int engine;                  /* of a kernel */
    const char *name;            /* of a kernel or a fallback op */
    const char *file, *own_file; /* as in ingot_line */
    int line, own_line;
    int64_t count;
    int64_t bytes; /* that a kernel read and wrote; for all flushes, the peak of memory */
    double seconds;
    double longest_seconds; /* of one launch or call, which had these sizes or arguments */
    int64_t rank, sizes[INGOT_MAX_RANK];
    char arguments[INGOT_ARGUMENTS_MAX];
} ingot_tally;

/* Starts at zero. `line` may be NULL. Once there are too many, new ones share a tally that has no
 * name and no line. */
ingot_tally *ingot_tally_of(ingot_event event, const char *name, int engine,
                            const ingot_line *line);

/* Gives all the tallies to the caller, chained by `older`, and starts afresh. */
ingot_tally *ingot_tallies_detach(void);

/* Needs no lock. */
INGOT_API void ingot_tallies_free(ingot_tally *newest);

#endif
