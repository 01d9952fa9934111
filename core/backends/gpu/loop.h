/* loop.h: what the files of the loop kind share. */
#ifndef INGOT_GPU_LOOP_H
#define INGOT_GPU_LOOP_H

#include "backends/gpu/kind.h"

typedef enum {
    INGOT_FIELD_THREADS = INGOT_FIELD_OWN,
    INGOT_FIELD_ROWS,
    INGOT_FIELD_FIRST_POINT,
    INGOT_FIELD_END_POINT,
    INGOT_FIELD_LANE_BITS,
    INGOT_FIELD_PART_BITS,
    INGOT_FIELD_STAGE_GROUPS,
} ingot_loop_field;

extern const char *const ingot_loop_field_names[];
int64_t ingot_loop_field_value(ingot_field field, const ingot_job *job, const ingot_grid *grid,
                               const ingot_piece *piece);

bool ingot_only_scatters(const ingot_ir *ir);

/* A variant's schedule. In the second, rows go through the last kept dimension but one first, so
 * that those which read the same row of a matrix run side by side. */
enum { INGOT_LOOP_IN_ORDER, INGOT_LOOP_VECTORS_FIRST };

/* The body of a kernel with reduced dimensions, or all of it but the scatters. `group` is the
 * variable that numbers its groups. */
void ingot_print_rows(ingot_printer *p, const char *group, bool with_scatters);

#endif
