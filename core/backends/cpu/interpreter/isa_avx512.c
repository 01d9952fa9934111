/* isa_avx512.c: the interpreter and products for AVX-512. core.mk builds it with the flags that it
 * lists. */
#ifdef __x86_64__
#include "backends/cpu/interpreter/interpret.h"
#include "backends/cpu/product/lanewise.h"
#include "backends/cpu/product/multiply.h"
#include "backends/cpu/product/skinny_kernels.h"
#include "backends/cpu/product/transforms.h"

const ingot_isa ingot_isa_avx512 = {"avx512",
                                    V_LANES,
                                    interpret,
                                    TILE_COLUMNS,
                                    multiply_piece,
                                    multiply_lanewise,
                                    multiply_skinny_piece,
                                    apply_transform,
                                    (const char *const[]){"-mavx2", "-mfma", "-mf16c", "-mavx512f",
                                                          "-mavx512dq", "-mavx512bw", "-mavx512vl",
                                                          NULL}};
#endif
