/* pieces.h: cuts a launch into dispatches that are each too short for a system's watchdog.
 *
 * A piece is a range of the launch's groups. In a kernel that only scatters, it is also a range of
 * each row's points, and those ranges go in order. Neither cut changes a result.
 *
 * Work is counted in the time of one multiply-add of a matmul. */
#ifndef INGOT_GPU_PIECES_H
#define INGOT_GPU_PIECES_H

#include "backends/gpu/source.h"

/* What a kernel does at each point. */
typedef struct {
    double work;
    int passes;     /* over a row, in which its lanes share the points */
    int scatters;   /* for each, every lane goes through the whole row */
    bool cuts_rows; /* a row may be done a part at a time */
} ingot_effort;

typedef struct {
    int64_t groups, points; /* the most that a piece has of them, and of each row */
    double group_work;      /* of one group in a piece */
} ingot_cut;

ingot_effort ingot_effort_of(const ingot_ir *ir); /* NULL for a matmul with no epilogue */

/* False if the launch cannot be cut into pieces of at most `most_work`. */
bool ingot_choose_cut(ingot_effort effort, ingot_variant variant, const ingot_grid *grid,
                      double most_work, ingot_cut *out);

/* Moves on from a piece, or to the first from one that is all zeros. False after the last. */
bool ingot_next_piece(const ingot_grid *grid, ingot_cut cut, ingot_piece *piece);

#endif
