/* isa_avx2.c: the interpreter and products for AVX2. core.mk builds it with the flags that it
 * lists. */
#ifdef __x86_64__
#include "backends/cpu/interpreter/interpret.h"
#include "backends/cpu/product/lanewise.h"
#include "backends/cpu/product/multiply.h"
#include "backends/cpu/product/skinny_kernels.h"
#include "backends/cpu/product/transforms.h"

const ingot_isa ingot_isa_avx2 = {"avx2",
                                  V_LANES,
                                  interpret,
                                  TILE_COLUMNS,
                                  multiply_piece,
                                  multiply_lanewise,
                                  multiply_skinny_piece,
                                  apply_transform,
                                  (const char *const[]){"-mavx2", "-mfma", "-mf16c", NULL}};
#endif
