/* grid.h: cuts a launch into blocks of whole rows and runs them on the host's threads.
 * A row is never shared, so no result depends on the cut or on the threads. */
#ifndef INGOT_GRID_H
#define INGOT_GRID_H

#include "backends/cpu/compiler.h"
#include "engine/engine.h"

typedef struct {
    const ingot_isa *isa;
    const ingot_program *program;
    const ingot_compilation
        *compilation; /* may be NULL; its code takes over as soon as it is built */
    int cost, bytes;  /* of one point */
} ingot_cpu_code;

/* How many lanes every block of the launch has, if that is few and the same for all; else 0. */
int ingot_grid_short_lanes(const ingot_isa *isa, const ingot_schedule *schedule,
                           const ingot_launch *launch);

/* How many threads a launch of so many points is worth. */
int64_t ingot_grid_threads(const ingot_cpu_code *code, int64_t points);

/* The launch's memories are ready for the host. Fails only before it has written anything. */
ingot_error *ingot_grid_run(const ingot_cpu_code *code, const ingot_launch *launch);
#endif
