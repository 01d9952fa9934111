/* rename.h: has a GPU's kernel write new memory, which then takes the place of the old.
 *
 * A GPU keeps the old value of what it updates until the work has ended well. Written elsewhere, an
 * update moves no more bytes than in place, and leaves nothing to copy. */
#ifndef INGOT_RENAME_H
#define INGOT_RENAME_H

#include "exec/replay.h"

typedef struct {
    ingot_launch launch;
    ingot_memory *memories[INGOT_MAX_OPERANDS];
    struct {
        ingot_memory **place, *fresh;
    } moves[INGOT_MAX_OPERANDS];
    int move_count;
} ingot_renaming;

/* Points the job at a launch in *out, unless that would gain nothing or there is no memory. */
void ingot_renaming_begin(ingot_renaming *out, const ingot_replay *r, ingot_engine *gpu,
                          const ingot_step *step, ingot_job *job);

/* Frees the old memories if the job was taken, and otherwise the new. */
void ingot_renaming_end(const ingot_renaming *renaming, bool was_taken);

#endif
