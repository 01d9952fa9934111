/* matmul.h: what the lowering of products and the CPU engine must agree on. */
#ifndef INGOT_NODES_MATMUL_H
#define INGOT_NODES_MATMUL_H

#include "ingot.h"

/* Whether it multiplies a few vectors by a large matrix whose rows or columns are runs. The CPU
 * engine has a kernel for that. It looks at no data. */
bool ingot_is_skinny(const ingot_gemm *gemm);

#endif
