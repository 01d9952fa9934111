/* isa_avx2.c: the interpreter and products for AVX2. core.mk builds it with the flags that it
 * lists. */
#ifdef __x86_64__
#include "backends/cpu/interpreter/isa.h"

const ingot_isa ingot_isa_avx2 = INGOT_THIS_ISA("avx2", "-mavx2", "-mfma", "-mf16c", NULL);
#endif
