/* wide.h: the elementary functions in float64. Each works on one register, and is applied to both
 * halves of a vector. See docs/internals/math.md. */
#ifndef INGOT_SIMD_WIDE_H
#define INGOT_SIMD_WIDE_H

#include "elementary.h"

/* Defines v_redo_<name>_f64h, which replaces the `rare` lanes of `result` with `value`, an
 * expression in the scalars x and y. */
#define V_DEFINE_WIDE_REDO(name, value)                                                  \
    V_OUTLINE vf64h v_redo_##name##_f64h(vf64h a, vf64h b, vf64h result, vi64h rare)     \
    {                                                                                    \
        for (int lane = 0; lane < V_LANES / 2; lane++) {                                 \
            __attribute__((unused)) double x = v_opaque(a[lane]), y = v_opaque(b[lane]); \
            if (rare[lane])                                                              \
                result[lane] = value;                                                    \
        }                                                                                \
        return result;                                                                   \
    }
V_DEFINE_WIDE_REDO(sin, __builtin_sin(x))
V_DEFINE_WIDE_REDO(cos, __builtin_cos(x))
V_DEFINE_WIDE_REDO(pow, __builtin_pow(x, y))
V_DEFINE_WIDE_REDO(fmod, __builtin_fmod(x, y))
#define V_REDO_WIDE(name, a, b, result, rare) \
    (V_RARELY(v_any((vbool)(rare))) ? v_redo_##name##_f64h(a, b, result, rare) : (result))

/* With x = n ln 2 + r, returns exp(r) - 1, and leaves n + bias in the low bits of *exponent. */
V_INLINE vf64h v_reduced_expm1_f64h(vf64h x, double bias, vu64h *exponent)
{
    vf64h r = v_less_ln2(x, v_multiple_of_ln2(x, bias, exponent));
    return v_fma_f64h(r * r, V_POLYNOMIAL(f64h, r, V_WIDE_EXP_TERMS), r);
}

V_OUTLINE vf64h v_exp_f64h(vf64h x)
{
    vu64h exponent;
    vf64h fraction = v_reduced_expm1_f64h(v_clamp_f64h(x, -746, 710), 2 * 1023, &exponent);
    vu64h first = exponent >> 1 << 52;
    vu64h second = (exponent << 52) - first;
    return v_fma_f64h(fraction, (vf64h)first, (vf64h)first) * (vf64h)second;
}

/* exp(x) for x between -708 and 709. */
V_INLINE vf64h v_moderate_exp_f64h(vf64h x)
{
    vu64h exponent;
    vf64h fraction = v_reduced_expm1_f64h(x, 1023, &exponent);
    vf64h scale = (vf64h)(exponent << 52);
    return v_fma_f64h(fraction, scale, scale);
}

V_OUTLINE vf64h v_expm1_f64h(vf64h x)
{
    vu64h exponent;
    vf64h fraction = v_reduced_expm1_f64h(v_clamp_f64h(x, -40, 710), 1023 - 1, &exponent);
    vf64h half_scale = (vf64h)(exponent << 52); /* 2^n itself may overflow */
    vf64h half = v_fma_f64h(fraction, half_scale, half_scale - 0.5);
    return v_where_f64h(v_abs_f64h(x) < 0x1p-54, x, half + half);
}

V_OUTLINE vf64h v_tanh_f64h(vf64h x)
{
    vf64h size = v_at_most_f64h(v_abs_f64h(x), v_splat_f64h(20));
    vf64h square = size * size;
    vf64h near = v_fma_f64h(size * square, V_POLYNOMIAL(f64h, square, V_WIDE_TANH_TERMS), size);
    vf64h far = 1 - 2 / (v_moderate_exp_f64h(size + size) + 1);
    return v_copysign_f64h(v_where_f64h(size < 0.7, near, far), x);
}

/* log(2^k (1 + f)) + rest, for a small rest. */
V_INLINE vf64h v_reduced_log_f64h(vf64h k, vf64h f, vf64h rest)
{
    /* log(1 + f) is 2 atanh(s), and 2 s is f - s f. */
    vf64h s = f / (2 + f);
    vf64h deficit = v_fma_f64h(-s * s, V_POLYNOMIAL(f64h, s * s, V_WIDE_LOG_TERMS), f);
    vf64h fraction = v_fma_f64h(-s, deficit, v_scale_add_f64h(k, V_LN2_REST_F64, rest)) + f;
    return v_scale_add_f64h(k, V_LN2_F64, fraction);
}

V_OUTLINE vf64h v_log_f64h(vf64h x)
{
    const vf64h zero = v_splat_f64h(0);
    vi64h denormal = x < 0x1p-1022;
    vf64h k;
    vf64h f = v_log_fraction(v_where_f64h(denormal, x * 0x1p52, x), &k);
    k -= v_where_f64h(denormal, v_splat_f64h(52), zero);
    return v_log_limits_f64h(x, v_reduced_log_f64h(k, f, zero));
}

V_OUTLINE vf64h v_log1p_f64h(vf64h x)
{
    vf64h sum = 1 + x;
    vf64h k;
    vf64h f = v_log_fraction(sum, &k);
    vf64h lost = (x - (sum - 1)) / sum; /* what rounding the sum took from its logarithm */
    return v_log_limits_f64h(sum, v_copysign_f64h(v_reduced_log_f64h(k, f, lost), x));
}

/* A sum of two numbers, of which `low` is too small to change `high`. */
typedef struct {
    vf64h high, low;
} v_precise;

/* Exact if `a` is the larger, or if the sum needs no rounding. */
V_INLINE v_precise v_precise_sum(vf64h a, vf64h b)
{
    vf64h sum = a + b;
    return (v_precise){sum, (a - sum) + b};
}

/* sin(x + quarters pi / 2), for x from 0 to V_SINE_LIMIT. */
V_INLINE vf64h v_turned_sine(vf64h x, int quarters)
{
    vf64h rounded = v_scale_add_f64h(x, 0x1.45f306dc9c883p-1, v_splat_f64h(V_ROUNDER_F64));
    vf64h n = rounded - V_ROUNDER_F64;
    /* The first three parts of pi / 2 are short enough for their products with n to be exact. */
    v_precise first = v_precise_sum(x - n * 0x1.921fb544p0, n * -0x1.0b4611a6p-34);
    v_precise second = v_precise_sum(first.high, n * -0x1.3198a2ep-69);
    vf64h r = second.high;
    vf64h rest = v_scale_add_f64h(n, -0x1.b839a252049c1p-104, first.low + second.low);

    vf64h square = r * r;
    v_precise parabola = v_precise_sum(v_splat_f64h(1), square * -0.5);
    vf64h sine = r + v_fma_f64h(r * square, V_POLYNOMIAL(f64h, square, V_WIDE_SINE_TERMS),
                                rest * parabola.high);
    vf64h cosine =
        parabola.high + v_fma_f64h(square * square, V_POLYNOMIAL(f64h, square, V_WIDE_COSINE_TERMS),
                                   v_fma_f64h(-r, rest, parabola.low));
    vu64h turns = (vu64h)rounded + (uint64_t)quarters;
    return (vf64h)((vu64h)v_where_f64h(-(vi64h)(turns & 1), cosine, sine) ^ turns >> 1 << 63);
}

V_OUTLINE vf64h v_sin_f64h(vf64h x)
{
    vf64h size = v_abs_f64h(x);
    vf64h result = (vf64h)((vi64h)v_turned_sine(size, 0) ^ ((vi64h)x & INT64_MIN));
    return V_REDO_WIDE(sin, x, x, result, size >= V_SINE_LIMIT);
}

V_OUTLINE vf64h v_cos_f64h(vf64h x)
{
    vf64h size = v_abs_f64h(x);
    vf64h result = v_turned_sine(size, 1);
    return V_REDO_WIDE(cos, x, x, result, size >= V_SINE_LIMIT);
}

/* These two need the exact error of a product, which only a fused multiply-add gives cheaply. */
#if defined(V_AVX) || defined(V_NEON)
V_INLINE v_precise v_precise_product(vf64h a, vf64h b)
{
    vf64h product = a * b;
    return (v_precise){product, v_fma_f64h(a, b, -product)};
}

/* To 64 bits, for a positive normal x. */
V_INLINE v_precise v_precise_log(vf64h x)
{
    vf64h k;
    vf64h f = v_log_fraction(x, &k);
    v_precise divisor = v_precise_sum(v_splat_f64h(2), f);
    vf64h inverse = 1 / divisor.high;
    vf64h s = f * inverse;
    vf64h s_rest = v_fma_f64h(-s, divisor.low, v_fma_f64h(-s, divisor.high, f)) * inverse;

    /* The series is 2 s + (2 / 3) s^3 + s^5 P(s^2), and s_rest adds itself times the slope. */
    v_precise square = v_precise_product(s, s);
    v_precise cube = v_precise_product(square.high, s);
    v_precise factor =
        v_precise_sum(v_splat_f64h(0x1.5555555555555p-1),
                      square.high * V_POLYNOMIAL(f64h, square.high, V_WIDE_POW_TERMS));
    v_precise term = v_precise_product(cube.high, factor.high);
    vf64h slope = v_fma_f64h(square.high + square.high, 1 + square.high, v_splat_f64h(2));
    vf64h rest = v_fma_f64h(s_rest, slope, v_scale_add_f64h(k, V_LN2_REST_F64, term.low));
    rest = v_fma_f64h(cube.high, factor.low + 0x1.5555555555555p-55, rest);
    rest = v_fma_f64h(v_fma_f64h(square.low, s, cube.low), factor.high, rest);

    v_precise first = v_precise_sum(k * V_LN2_F64, s + s);
    v_precise second = v_precise_sum(first.high, term.high);
    return v_precise_sum(second.high, rest + first.low + second.low);
}

V_OUTLINE vf64h v_pow_f64h(vf64h x, vf64h y)
{
    vf64h size = v_abs_f64h(x);
    v_precise log = v_precise_log(size);
    v_precise power = v_precise_product(log.high, y);
    vu64h exponent;
    vf64h n = v_multiple_of_ln2(power.high, 1023, &exponent);
    v_precise r =
        v_precise_sum(v_scale_add_f64h(n, -V_LN2_F64, power.high),
                      v_scale_add_f64h(n, -V_LN2_REST_F64, v_fma_f64h(log.low, y, power.low)));
    /* One rounding at the end keeps exact powers exact. */
    v_precise line = v_precise_sum(v_splat_f64h(1), r.high);
    vf64h curve = v_fma_f64h(r.high * r.high, V_POLYNOMIAL(f64h, r.high, V_WIDE_EXP_TERMS),
                             v_fma_f64h(r.low, line.high, line.low));
    vf64h result = (line.high + curve) * (vf64h)(exponent << 52);

    vi64h vanishes = (size == 0) & (y > 0);
    vi64h usual = (size >= 0x1p-1022) & (size < V_INFINITY) & (v_abs_f64h(power.high) < 700);
    result = v_signed_power_f64h(x, y, v_where_f64h(vanishes, size, result));
    return V_REDO_WIDE(pow, x, y, result, ~(usual | vanishes));
}

V_OUTLINE vf64h v_fmod_f64h(vf64h x, vf64h y)
{
    vf64h dividend = v_abs_f64h(x);
    vf64h divisor = v_abs_f64h(y);
    vf64h quotient = v_trunc_f64h(dividend / divisor); /* rounding may make it 1 too large */
    vf64h rest = v_fma_f64h(-quotient, divisor, dividend);
    vf64h result = v_copysign_f64h(v_where_f64h(rest < 0, rest + divisor, rest), x);
    return V_REDO_WIDE(fmod, x, y, result, ~((quotient < 0x1p52) & (divisor < V_INFINITY)));
}
#else
V_BINARY(pow, f64h, v_redo_pow_f64h(a, b, a, v_splat_i64h(-1)))
V_BINARY(fmod, f64h, v_redo_fmod_f64h(a, b, a, v_splat_i64h(-1)))
#endif

V_WIDE_UNARY(exp, f64)
V_WIDE_UNARY(expm1, f64)
V_WIDE_UNARY(tanh, f64)
V_WIDE_UNARY(log, f64)
V_WIDE_UNARY(log1p, f64)
V_WIDE_UNARY(sin, f64)
V_WIDE_UNARY(cos, f64)
V_WIDE_BINARY(pow, f64)
V_WIDE_BINARY(fmod, f64)

#endif
