/* cpu.h: the CPU engine. */
#ifndef INGOT_CPU_H
#define INGOT_CPU_H

#include "nodes/kind.h"

ingot_engine *ingot_cpu_open(void);

static inline bool ingot_cpu_runs(ingot_kind kind)
{
    return kind == INGOT_KIND_LOOP || kind == INGOT_KIND_MATMUL || ingot_kinds[kind]->unroll;
}

/* Whether our kernel is faster than the host's. The engine also runs these convolutions. */
bool ingot_cpu_has_better_product(const ingot_gemm *gemm);
bool ingot_cpu_has_better_skinny_product(const ingot_gemm *gemm);
bool ingot_cpu_has_better_convolution(const ingot_routine *routine);

/* A float32 convolution, or its derivative. */
ingot_error *ingot_cpu_convolve(const ingot_routine *routine);

/* By our kernel or the host's. */
ingot_error *ingot_cpu_gemm(const ingot_gemm *gemm);
ingot_error *ingot_cpu_matmul(const ingot_routine *matmul);

/* For half types with an f32 result. */
ingot_error *ingot_cpu_matmul_widened(ingot_engine *engine, const ingot_routine *matmul);

/* For one with a factor to cast. */
ingot_error *ingot_cpu_matmul_cast(ingot_engine *engine, const ingot_routine *matmul);

#endif
