/* vectors.h: what the products' kernels add to the lane library. */
#ifndef INGOT_PRODUCT_VECTORS_H
#define INGOT_PRODUCT_VECTORS_H

#include "backends/cpu/simd/simd.h"

#define UNROLLED _Pragma("GCC unroll 8")

typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
typedef float loose_vf32 __attribute__((vector_size(4 * V_LANES), aligned(4), may_alias));

/* to[i * width + j] = from[lanes[j] + i], for four of each. */
V_INLINE void transpose_quads(const float *from, const int64_t *lanes, float *to, int64_t width)
{
    quad a = *(const quad *)(from + lanes[0]);
    quad b = *(const quad *)(from + lanes[1]);
    quad c = *(const quad *)(from + lanes[2]);
    quad d = *(const quad *)(from + lanes[3]);
    quad ab[] = {{a[0], b[0], a[1], b[1]}, {a[2], b[2], a[3], b[3]}};
    quad cd[] = {{c[0], d[0], c[1], d[1]}, {c[2], d[2], c[3], d[3]}};
    for (int64_t half = 0; half < 2; half++) {
        quad x = ab[half];
        quad y = cd[half];
        *(quad *)(to + 2 * half * width) = (quad){x[0], x[1], y[0], y[1]};
        *(quad *)(to + (2 * half + 1) * width) = (quad){x[2], x[3], y[2], y[3]};
    }
}

#endif
