/* batch.h: taking nodes off the tape, with all that they depend on, and running them. */
#ifndef INGOT_BATCH_H
#define INGOT_BATCH_H

#include "tape/tape.h"

/* Either a buffer or a stretch of the tape. */
typedef struct {
    ingot_buffer *buffer;
    bool readers;   /* the buffer's pending reads must run too */
    bool is_unread; /* the host will not look at it */

    ingot_node *first, *end;
    bool only_updates; /* only the nodes that write to buffers that have memory */
    bool required;     /* otherwise a large value that is cheap to compute may stay pending */
} ingot_demand;

ingot_error *ingot_batch_run(const ingot_demand *demand);
void ingot_batch_free_scratch(void);

#endif
