/* special.h: erf, lgamma and digamma. docs/internals/math.md has their error bounds.
 *
 * Positive arguments of the gamma functions take one path without branches, since real data mixes
 * all sizes. Below 8 it is a rational function of t, for the argument 1 + t, with the roots
 * factored out; the recurrence brings arguments below 1 there. From 8 it is Stirling's series. */
#ifndef INGOT_SIMD_SPECIAL_H
#define INGOT_SIMD_SPECIAL_H

#include "wide.h"

V_INLINE vf32 v_erf_f32(vf32 x)
{
    vf32 size = v_at_most_f32(v_abs_f32(x), v_splat_f32(4));
    vf32 near = v_fma_f32(size, V_POLYNOMIAL(f32, size * size, V_ERF_TERMS), size);
    vf32 far = 1 - v_moderate_exp(V_POLYNOMIAL(f32, size - 1, V_LOG_ERFC_TERMS));
    return v_copysign_f32(v_where_f32(size < 1, near, far), x);
}

V_OUTLINE vf64h v_erf_f64h(vf64h x)
{
    vf64h size = v_at_most_f64h(v_abs_f64h(x), v_splat_f64h(6));
    vf64h square = size * size;
    vf64h near = v_fma_f64h(size, V_POLYNOMIAL(f64h, square, V_WIDE_ERF_TERMS), size);
    vf64h scaled = V_POLYNOMIAL(f64h, (size - 2.5) / (size + 2.5), V_WIDE_ERFC_TERMS);
    vf64h far = v_fma_f64h(-scaled, v_moderate_exp_f64h(-square), v_splat_f64h(1));
    return v_copysign_f64h(v_where_f64h(size < 1, near, far), x);
}
V_WIDE_UNARY(erf, f64)

/* lgamma itself writes a global. */
double lgamma_r(double, int *); // NOLINT(readability-redundant-declaration)

V_INLINE double v_scalar_lgamma(double x)
{
    int sign;
    return lgamma_r(x, &sign);
}

V_OUTLINE double v_scalar_digamma(double x)
{
    const double pi = 0x1.921fb54442d18p1;
    if (x == 0)
        return -1 / x;
    double result = 0;
    if (x < 0) {
        double fraction = x - __builtin_round(x);
        if (fraction == 0)
            return V_NAN;
        result = -pi / __builtin_tan(pi * fraction);
        x = 1 - x;
    }
    double recurrence = 0;
    while (x < 10) {
        recurrence += 1 / x;
        x += 1;
    }
    /* The Bernoulli numbers B(2k) / 2k, from k = 7 down. */
    static const double series[] = {1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                    1.0 / 252, -1.0 / 120,     1.0 / 12};
    double inverse_square = 1 / (x * x);
    double tail = 0;
    for (unsigned k = 0; k < sizeof series / sizeof *series; k++)
        tail = (tail + series[k]) * inverse_square;
    return result + (__builtin_log(x) - (0.5 / x + tail) - recurrence);
}

V_DEFINE_BY_LANE(lgamma, v_scalar_lgamma)
V_DEFINE_BY_LANE(digamma, v_scalar_digamma)
V_DEFINE_REDO(lgamma, v_scalar_lgamma)
V_DEFINE_REDO(digamma, v_scalar_digamma)

V_INLINE vf32 v_lgamma_f32(vf32 x)
{
    vf32 log_x = v_normal_log(x, 0);

    vbool small = x < 1;
    vf32 t = v_where_f32(small, x, x - 1);
    vf32 ratio =
        V_POLYNOMIAL(f32, t, V_LGAMMA_ABOVE_TERMS) / V_POLYNOMIAL(f32, t, V_LGAMMA_BELOW_TERMS);
    vf32 near = v_fma_f32(t * (t - 1), ratio, v_where_f32(small, -log_x, v_splat_f32(0)));

    /* The constant is (log(2 pi) - 1) / 2. */
    vf32 inverse = 1 / x;
    vf32 series = v_scale_add_f32(inverse * inverse, -1.0F / 360, v_splat_f32(1.0F / 12));
    vf32 far = v_fma_f32(x - 0.5F, log_x - 1, v_fma_f32(inverse, series, v_splat_f32(0.41893853F)));

    vf32 result = v_where_f32(x < 8, near, far);
    vbool rare = v_is_unusual(x, 0x1p120F); /* soon after, the result overflows */
    return V_RARELY(v_any(rare)) ? v_redo_lgamma(x, result, rare) : result;
}

V_INLINE vf32 v_digamma_f32(vf32 x)
{
    vf32 inverse = 1 / x;

    vbool small = x < 1;
    vf32 t = v_where_f32(small, x, x - 1);
    /* The root, less 1, in two parts. */
    vf32 from_root = t - 0.46163213F - 1.243815e-08F;
    vf32 ratio =
        V_POLYNOMIAL(f32, t, V_DIGAMMA_ABOVE_TERMS) / V_POLYNOMIAL(f32, t, V_DIGAMMA_BELOW_TERMS);
    vf32 near = v_fma_f32(from_root, ratio, v_where_f32(small, -inverse, v_splat_f32(0)));

    vf32 series = v_scale_add_f32(inverse * inverse, 1.0F / 120, v_splat_f32(-1.0F / 12));
    series = v_fma_f32(inverse, series, v_splat_f32(-0.5F));
    vf32 far = v_fma_f32(inverse, series, v_normal_log(x, 0));

    vf32 result = v_where_f32(x < 8, near, far);
    vbool rare = v_is_unusual(x, V_INFINITY);
    return V_RARELY(v_any(rare)) ? v_redo_digamma(x, result, rare) : result;
}

#endif
