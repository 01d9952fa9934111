/* select.h: which nodes a demand needs, as a batch. Used under the lock. */
#ifndef INGOT_SELECT_H
#define INGOT_SELECT_H

#include "plan/batch.h"

/* A buffer's value, a stretch of the tape, or both. */
typedef struct {
    ingot_buffer *buffer;
    bool readers;   /* the buffer's pending reads must run too */
    bool is_unread; /* the host will not look at it */
    bool is_input;  /* of a node to come, so it may stay pending if that can recompute it */

    uint64_t after, until; /* the nodes whose serials lie after the one, up to the other */
    bool only_updates;     /* of those, only the ones that write to buffers that have memory */
    uint64_t checks;       /* these open checks too; with `until`, those up to there */
    bool numbers;          /* the single numbers that the program holds */
    bool leftovers;        /* the steps that stopped plans have left */
    bool required;         /* otherwise a large value that is cheap to compute may stay pending */
    bool is_light;         /* as in tape/light.h: it runs by itself, on the CPU */
    bool is_stretch;       /* it ends at `until`, though later nodes read its temporaries */
    bool is_atomic;        /* as in ingot_request */
} ingot_demand;

#define INGOT_WHOLE_TAPE .until = UINT64_MAX

/* With `extend`, a value that only the tape holds brings in all its readers, since it would
 * otherwise be stored just for them. The batch is good until the next call. */
ingot_error *ingot_select(const ingot_demand *demand, bool extend, ingot_batch *out);

/* Whether they are in the latest batch. */
bool ingot_node_is_selected(const ingot_node *node);
bool ingot_buffer_is_selected(const ingot_buffer *buffer);

void ingot_select_free_scratch(void);

#endif
