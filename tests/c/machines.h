/* machines.h: the instruction sets and numbers of threads that a CPU kernel is tried with. */
#ifndef INGOT_TESTS_MACHINES_H
#define INGOT_TESTS_MACHINES_H

#include "backends/cpu/program.h"
#include "base/runtime.h"

static int pretended_threads;

static inline int count_pretended_threads(void)
{
    return pretended_threads;
}

/* Backwards, as threads may. */
static inline void run_backwards(int64_t count, void (*body)(void *, int64_t, int64_t),
                                 void *context)
{
    while (count--)
        body(context, count, count + 1);
}

static inline void use_threads(int count)
{
    pretended_threads = count;
    ingot_rt.host =
        (ingot_host){.parallel_for = run_backwards, .thread_count = count_pretended_threads};
}

/* Goes through those that this CPU has, from NULL to NULL. */
static inline const ingot_isa *next_isa(const ingot_isa *isa)
{
    if (!isa)
        return &ingot_isa_baseline;
#ifdef __x86_64__
    if (isa != ingot_isa_detect())
        return isa == &ingot_isa_baseline ? &ingot_isa_avx2 : &ingot_isa_avx512;
#endif
    return NULL;
}

#endif
