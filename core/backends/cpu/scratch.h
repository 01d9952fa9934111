/* scratch.h: the working memory of the job that the CPU engine is running. Used under the lock. */
#ifndef INGOT_CPU_SCRATCH_H
#define INGOT_CPU_SCRATCH_H

#include <stddef.h>

/* Aligned for any cache line, and good until the next call. NULL if there is no memory. */
void *ingot_cpu_scratch(size_t bytes);
void ingot_cpu_free_scratch(void);

#endif
