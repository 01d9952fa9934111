/* isa_avx512.c: the interpreter and products for AVX-512. core.mk builds it with the flags that it
 * lists. */
#ifdef __x86_64__
#include "backends/cpu/interpreter/isa.h"

const ingot_isa ingot_isa_avx512 =
    INGOT_THIS_ISA("avx512", "-mavx2", "-mfma", "-mf16c", "-mavx512f", "-mavx512dq", "-mavx512bw",
                   "-mavx512vl", NULL);
#endif
