/* isa_baseline.c: the interpreter and products for any CPU of the target: SSE2 or NEON. */
#include "backends/cpu/interpreter/isa.h"

const ingot_isa ingot_isa_baseline = INGOT_THIS_ISA("baseline", NULL);

const ingot_isa *ingot_isa_detect(void)
{
#ifdef __x86_64__
    /* Every CPU with AVX2 and FMA also has F16C, which not every compiler can ask about. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        return &ingot_isa_avx512;
    if (avx2)
        return &ingot_isa_avx2;
#endif
    return &ingot_isa_baseline;
}
