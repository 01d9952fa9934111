/* grid.h: which variant of a kernel suits a job on a device, and how its threads are laid out. */
#ifndef INGOT_GPU_GRID_H
#define INGOT_GPU_GRID_H

#include "backends/gpu/driver.h"
#include "backends/gpu/source.h"

/* How many threads keep the device busy. */
int64_t ingot_wanted_threads(const ingot_gpu_facts *facts);

ingot_tile ingot_choose_tile(const ingot_gpu_facts *facts, const ingot_matmul *matmul,
                             bool has_simd_matrix);

/* Lists the job's memories by binding, and returns the variant that binds them so. */
ingot_variant ingot_choose_variant(const ingot_gpu_job *job, ingot_tile tile,
                                   ingot_memory *memories[INGOT_GPU_MAX_BINDINGS]);

ingot_grid ingot_choose_grid(const ingot_gpu_facts *facts, const ingot_gpu_job *job,
                             ingot_tile tile);

#endif
