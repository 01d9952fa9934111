/* isa_avx512.c: the interpreter for AVX-512. core.mk builds it with the flags that it lists. */
#ifdef __x86_64__
#include "backends/cpu/interpreter/interpret.h"

const ingot_isa ingot_isa_avx512 = {"avx512", V_LANES, interpret,
                                    (const char *const[]){"-mavx2", "-mfma", "-mf16c", "-mavx512f",
                                                          "-mavx512dq", "-mavx512bw", "-mavx512vl",
                                                          NULL}};
#endif
