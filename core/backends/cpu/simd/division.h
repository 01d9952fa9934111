/* division.h: integer division. No instruction set has it for vectors, but a float64 quotient of
 * integers below 2^53 never rounds up to a whole number, so truncating it is exact. */
#ifndef INGOT_SIMD_DIVISION_H
#define INGOT_SIMD_DIVISION_H

#include "convert.h"

/* Dividing the least integer by -1 would trap or overflow. With 0, those divisors multiply. */
#define V_MULTIPLIES(divisor) (((divisor) == 0) | ((divisor) == -1))

V_INLINE vi32 v_div_i32(vi32 a, vi32 b)
{
    vf64 divisor = v_f64_from_i32(v_where_i32(V_MULTIPLIES(b), v_splat_i32(1), b));
    vi32 quotient = v_fitting_i32_from_f64(v_div_f64(v_f64_from_i32(a), divisor));
    return v_where_i32(V_MULTIPLIES(b), -a & b, quotient);
}

V_INLINE vi32 v_fmod_i32(vi32 a, vi32 b)
{
    return (a - v_div_i32(a, b) * b) & (b != 0);
}

V_OUTLINE vi64h v_divide_by_lane(vi64h a, vi64h b)
{
    for (int lane = 0; lane < V_LANES / 2; lane++)
        a[lane] = V_MULTIPLIES(b[lane]) ? a[lane] * b[lane] : a[lane] / b[lane];
    return a;
}

/* Integers below 2^51 lie in the low bits of a sum with the rounder, which converts both ways. */
V_INLINE vi64h v_div_i64h(vi64h a, vi64h b)
{
    const vf64h rounder = v_splat_f64h(0x1.8p52);
    const int64_t limit = INT64_C(1) << 50;
    if (V_RARELY(v_any((vbool)((((a + limit) | (b + limit)) & -2 * limit) != 0))))
        return v_divide_by_lane(a, b);
    vf64h dividend = (vf64h)(a + (vi64h)rounder) - rounder;
    vf64h divisor = (vf64h)(b + (vi64h)rounder) - rounder;
    return ((vi64h)(v_trunc_f64h(dividend / divisor) + rounder) - (vi64h)rounder) & (b != 0);
}

V_BINARY(fmod, i64h, (a - v_div_i64h(a, b) * b) & (b != 0))
V_WIDE_BINARY(div, i64)
V_WIDE_BINARY(fmod, i64)

#endif
