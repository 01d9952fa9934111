/* isa_avx2.c: the interpreter for AVX2. core.mk builds it with the flags that it lists. */
#ifdef __x86_64__
#include "backends/cpu/interpreter/interpret.h"

const ingot_isa ingot_isa_avx2 = {"avx2", V_LANES, interpret,
                                  (const char *const[]){"-mavx2", "-mfma", "-mf16c", NULL}};
#endif
