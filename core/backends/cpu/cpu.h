/* cpu.h: the CPU engine. */
#ifndef INGOT_CPU_H
#define INGOT_CPU_H

#include "engine/engine.h"

ingot_error *ingot_cpu_open(ingot_engine **out);

/* Through the host's own matmul if it lends one. */
ingot_error *ingot_cpu_matmul(const ingot_matmul *matmul);

/* Calls body(context, begin, end) over [0, count), on the host's threads if it lends them. */
void ingot_cpu_parallel(int64_t count, void (*body)(void *, int64_t, int64_t), void *context);

#endif
