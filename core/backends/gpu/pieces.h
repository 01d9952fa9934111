/* pieces.h: cuts a launch into dispatches that are each too short for a system's watchdog.
 *
 * A piece is a range of the launch's groups. In a kernel that only scatters, it is also a range of
 * each row's points, and those ranges go in order. Neither cut changes a result.
 *
 * Work is counted in the time of one multiply-add of a matmul. */
#ifndef INGOT_GPU_PIECES_H
#define INGOT_GPU_PIECES_H

#include "backends/gpu/grid.h"
#include "backends/gpu/variant.h"

enum {
    INGOT_GPU_ACCESS_WORK = 64, /* of a load or a store */
    INGOT_GPU_F64_PENALTY = 16, /* most GPUs have few units for f64 */
};

/* What a kernel's IR does at each point. */
typedef struct {
    double work;
    int passes;     /* over a row, in which its lanes share the points */
    int scatters;   /* for each, every lane goes through the whole row */
    bool cuts_rows; /* a row may be done a part at a time */
} ingot_point_work;

/* A launch, as far as its work depends on it. */
typedef struct {
    const ingot_job *job;
    const ingot_variant *variant;
    const ingot_grid *grid;
    const ingot_point_work *point;
} ingot_workload;

/* The work of one group, if it does so many points of each row. */
typedef double ingot_group_work(const ingot_workload *, int64_t points);

typedef struct {
    int64_t groups, points; /* the most that a piece has of them, and of each row */
    double group_work;      /* of one group in a piece */
} ingot_cut;

/* With no IR, that of storing a routine's result. */
ingot_point_work ingot_point_work_of(const ingot_ir *ir);

/* False if the launch cannot be cut into pieces of at most `most_work`. */
bool ingot_choose_cut(const ingot_workload *load, ingot_group_work *group_work, double most_work,
                      ingot_cut *out);

/* Moves on from a piece, or to the first from one that is all zeros. False after the last. */
bool ingot_next_piece(const ingot_grid *grid, ingot_cut cut, ingot_piece *piece);

#endif
