/* grid.h: how the threads of a launch are laid out on a device. */
#ifndef INGOT_GPU_GRID_H
#define INGOT_GPU_GRID_H

#include "backends/gpu/driver.h"

enum {
    INGOT_GPU_GROUP_BITS = 8,
    INGOT_GPU_GROUP = 1 << INGOT_GPU_GROUP_BITS, /* threads, in every kernel */
    INGOT_GPU_GROUP_MEMORY = 32 << 10,           /* the most that a kernel shares, in bytes */
};

typedef struct {
    int64_t groups;
    /* The first groups may form stages of one size, each of which ends before later groups start.
     */
    int64_t stages, stage_groups;
    /* The rest is 0 unless the kernel goes through rows of points. */
    int64_t rows, length;
    int lane_bits; /* a row has 1 << lane_bits threads in its group */
    int part_bits; /* and, if it only scatters, 1 << part_bits groups */
} ingot_grid;

/* The part of a launch that one dispatch does. */
typedef struct {
    int64_t first_group, groups;
    int64_t first_point, end_point; /* of each row */
} ingot_piece;

static inline int64_t ingot_core_count(const ingot_gpu_facts *facts)
{
    const int usual_cores = 16;
    return facts->cores ? facts->cores : usual_cores;
}

/* How many threads keep the device busy. */
static inline int64_t ingot_wanted_threads(const ingot_gpu_facts *facts)
{
    const int threads_per_core = 2048;
    return ingot_core_count(facts) * threads_per_core;
}

/* The least b for which 2^b >= n. */
static inline int ingot_bits_for(int64_t n)
{
    return n > 1 ? 64 - __builtin_clzll((uint64_t)n - 1) : 0;
}

/* With a shift of ingot_bits_for(size), it divides by `size`: see divide_fast. */
static inline int64_t ingot_divisor_multiplier(int64_t size)
{
    uint64_t excess = (1ULL << ingot_bits_for(size)) - (uint64_t)size;
    return (int64_t)((excess << 32) / (uint64_t)size + 1);
}

#endif
