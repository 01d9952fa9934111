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
    vf32 root = V_POLYNOMIAL(f32, size - 1, V_ROOT_ERFC_TERMS);
    vf32 far = v_fma_f32(-root, root, v_splat_f32(1));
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

V_DEFINE_WIDE_REDO(lgamma, v_scalar_lgamma(x))
V_DEFINE_WIDE_REDO(digamma, v_scalar_digamma(x))

/* For a positive normal x. */
V_INLINE vf64h v_positive_lgamma(vf64h x)
{
    vf64h log_x = v_log_f64h(x);
    vi64h small = x < 1;
    vf64h t = v_where_f64h(small, x, x - 1);
    vf64h ratio = V_POLYNOMIAL(f64h, (t - 2) / (t + 4), V_WIDE_LGAMMA_TERMS);
    vf64h near = v_fma_f64h(t * (t - 1), ratio, v_where_f64h(small, -log_x, v_splat_f64h(0)));

    vf64h inverse = 1 / x;
    vf64h series =
        V_POLYNOMIAL(f64h, inverse * inverse, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680,
                     1.0 / 1188, -691.0 / 360360, 1.0 / 156, -3617.0 / 122400);
    series = v_fma_f64h(inverse, series, v_splat_f64h(0.41893853320467274));
    return v_where_f64h(x < 8, near, v_fma_f64h(x - 0.5, log_x - 1, series));
}

/* Gamma(x) Gamma(-x) is -pi / (x sin(pi x)). */
V_OUTLINE vf64h v_lgamma_f64h(vf64h x)
{
    const double pi = 0x1.921fb54442d18p1;
    vf64h size = v_abs_f64h(x);
    vf64h result = v_positive_lgamma(size);
    vi64h usual = (size > 0x1p-500) & (size < 0x1p500);
    if (v_any((vbool)(x < 0))) {
        vf64h sine = v_turned_sine(v_abs_f64h(x - v_round_f64h(x)) * pi, 0);
        vf64h reflected = v_log_f64h(pi / (size * sine)) - result;
        usual &=
            (x > 0) | (v_abs_f64h(reflected) > 0.5 + v_abs_f64h(result) / 2); /* or they cancel */
        result = v_where_f64h(x < 0, reflected, result);
    }
    return V_REDO_WIDE(lgamma, x, x, result, ~usual);
}
V_WIDE_UNARY(lgamma, f64)

/* digamma(x) is digamma(1 - x) - pi / tan(pi x). */
V_OUTLINE vf64h v_digamma_f64h(vf64h given)
{
    const double pi = 0x1.921fb54442d18p1;
    const vf64h zero = v_splat_f64h(0);
    vf64h x = v_where_f64h(given < 0, 1 - given, given);
    vf64h inverse = 1 / x;
    vi64h small = x < 1;
    vf64h t = v_where_f64h(small, x, x - 1);
    vf64h ratio = V_POLYNOMIAL(f64h, (t - 2) / (t + 4), V_WIDE_DIGAMMA_TERMS);
    vf64h near = v_fma_f64h(t - 0.46163214496836234, ratio, v_where_f64h(small, -inverse, zero));

    vf64h series =
        V_POLYNOMIAL(f64h, inverse * inverse, -1.0 / 12, 1.0 / 120, -1.0 / 252, 1.0 / 240,
                     -1.0 / 132, 691.0 / 32760, -1.0 / 12, 3617.0 / 8160, -43867.0 / 14364);
    series = v_fma_f64h(inverse, series, v_splat_f64h(-0.5));
    vf64h result = v_where_f64h(x < 8, near, v_fma_f64h(inverse, series, v_log_f64h(x)));
    vi64h usual = (x > 0x1p-500) & (x < V_INFINITY);
    if (v_any((vbool)(given < 0))) {
        vf64h angle = (given - v_round_f64h(given)) * pi;
        vf64h size = v_abs_f64h(angle);
        vf64h cotangent = v_turned_sine(size, 1) / v_copysign_f64h(v_turned_sine(size, 0), angle);
        usual &= (given > 0) | (size > 0x1p-500);
        result -= v_where_f64h(given < 0, pi * cotangent, zero);
    }
    return V_REDO_WIDE(digamma, given, given, result, ~usual);
}
V_WIDE_UNARY(digamma, f64)

/* Replaces the `rare` lanes of `result` with the function in float64. */
#define V_DEFINE_WIDENED(name)                                                               \
    V_OUTLINE vf32 v_redo_##name(vf32 a, vf32 result, vbool rare)                            \
    {                                                                                        \
        return v_where_f32(rare, v_f32_from_f64(v_##name##_f64(v_f64_from_f32(a))), result); \
    }
V_DEFINE_WIDENED(lgamma)
V_DEFINE_WIDENED(digamma)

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
