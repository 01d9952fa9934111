/* elementary.h: exponentials, logarithms, powers, fmod and trigonometry in float32, and what they
 * share with float64. See docs/internals/math.md.
 *
 * The most used functions are inline, which lets a kernel overlap them and share their constants.
 * The others are not, which keeps compiling quick. */
#ifndef INGOT_SIMD_ELEMENTARY_H
#define INGOT_SIMD_ELEMENTARY_H

#include "convert.h"
#include "terms.h"

#define V_INFINITY __builtin_inff()
#define V_NAN __builtin_nanf("")

/* Even and odd terms form two chains, which halves the latency. */
#define V_DEFINE_POLYNOMIAL(type, scalar)                                                         \
    V_INLINE v##type v_polynomial_##type(v##type x, const scalar *terms, int count)               \
    {                                                                                             \
        v##type square = x * x;                                                                   \
        v##type leading = v_splat_##type(terms[count - 1]);                                       \
        v##type trailing = v_splat_##type(terms[count - 2]);                                      \
        _Pragma("GCC unroll 16") for (int i = count - 3; i >= 0; i--)                             \
        {                                                                                         \
            v##type next = v_fma_##type(leading, square, v_splat_##type(terms[i]));               \
            leading = trailing;                                                                   \
            trailing = next;                                                                      \
        }                                                                                         \
        return v_fma_##type(leading, x, trailing);                                                \
    }                                                                                             \
    /* a * factor + c */                                                                          \
    V_INLINE v##type v_scale_add_##type(v##type a, scalar factor, v##type c)                      \
    {                                                                                             \
        return v_fma_##type(a, v_splat_##type(factor), c);                                        \
    }                                                                                             \
    V_INLINE v##type v_clamp_##type(v##type x, scalar low, scalar high)                           \
    {                                                                                             \
        return v_at_most_##type(v_at_least_##type(x, v_splat_##type(low)), v_splat_##type(high)); \
    }
V_DEFINE_POLYNOMIAL(f32, float)
V_DEFINE_POLYNOMIAL(f64h, double)
#define V_SCALAR_f32 float
#define V_SCALAR_f64h double
#define V_POLYNOMIAL(type, x, ...)                                 \
    v_polynomial_##type(x, (const V_SCALAR_##type[]){__VA_ARGS__}, \
                        sizeof((double[]){__VA_ARGS__}) / sizeof(double))

/* Hides x from the compiler, which would fold a call to libm more exactly than libm computes it. */
V_INLINE double v_opaque(double x)
{
    volatile double hidden = x;
    return hidden;
}

/* Defines v_redo_<name>, which replaces the `rare` lanes of `result` with the function of `a`. */
#define V_DEFINE_REDO(name, function)                              \
    V_OUTLINE vf32 v_redo_##name(vf32 a, vf32 result, vbool rare)  \
    {                                                              \
        for (int lane = 0; lane < V_LANES; lane++)                 \
            if (rare[lane])                                        \
                result[lane] = (float)function(v_opaque(a[lane])); \
        return result;                                             \
    }
V_BINARY_BY_LANE(libm_fmod, f32, float, __builtin_fmodf(x, y))

/* Adding these rounds a small number to an integer, which is left in the low bits of the sum. */
#define V_ROUNDER_F32 0x1.8p23F
#define V_ROUNDER_F64 0x1.8p52

/* The first part of ln 2 is short enough for its product with any exponent to be exact. */
#define V_LN2_F32 0x1.62e4p-1F
#define V_LN2_REST_F32 0x1.7f7d1cp-20F
#define V_LN2_F64 0x1.62e42fefap-1
#define V_LN2_REST_F64 0x1.cf79abc9e3b3ap-40

/* With x = n ln 2 + r, returns exp(r) - 1, and leaves n + bias in the low bits of *exponent. */
V_INLINE vf32 v_reduced_expm1(vf32 x, float bias, vu32 *exponent)
{
    vf32 rounded = v_scale_add_f32(x, 0x1.715476p0F, v_splat_f32(V_ROUNDER_F32 + bias));
    vf32 n = rounded - (V_ROUNDER_F32 + bias);
    vf32 r = v_scale_add_f32(n, -V_LN2_REST_F32, v_scale_add_f32(n, -V_LN2_F32, x));
    *exponent = (vu32)rounded;
    return v_fma_f32(r * r, V_POLYNOMIAL(f32, r, V_EXP_TERMS), r);
}

V_INLINE vf32 v_exp_f32(vf32 x)
{
    vu32 exponent;
    vf32 fraction = v_reduced_expm1(v_clamp_f32(x, -170, 89), 2 * 127, &exponent);
    /* 2^n comes as two factors, so that the last product overflows or underflows as it should. */
    vu32 first = exponent >> 1 << 23;
    vu32 second = (exponent << 23) - first;
    return v_fma_f32(fraction, (vf32)first, (vf32)first) * (vf32)second;
}

V_OUTLINE vf32 v_expm1_f32(vf32 x)
{
    vu32 exponent;
    vf32 fraction = v_reduced_expm1(v_clamp_f32(x, -20, 89), 127 - 1, &exponent);
    vf32 half_scale = (vf32)(exponent << 23); /* 2^n itself may overflow */
    vf32 half = v_fma_f32(fraction, half_scale, half_scale - 0.5F);
    return v_where_f32(v_abs_f32(x) < 0x1p-25F, x, half + half);
}

/* exp(x) for x between -87 and 88. */
V_INLINE vf32 v_moderate_exp(vf32 x)
{
    vu32 exponent;
    vf32 fraction = v_reduced_expm1(x, 127, &exponent);
    vf32 scale = (vf32)(exponent << 23);
    return v_fma_f32(fraction, scale, scale);
}

V_OUTLINE vf32 v_tanh_f32(vf32 x)
{
    vf32 size = v_at_most_f32(v_abs_f32(x), v_splat_f32(10));
    vf32 square = size * size;
    vf32 near = v_fma_f32(size * square, V_POLYNOMIAL(f32, square, V_TANH_TERMS), size);
    vf32 far = 1 - 2 / (v_moderate_exp(size + size) + 1);
    return v_copysign_f32(v_where_f32(size < 0.7F, near, far), x);
}

/* The k for which a positive normal x is 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). */
V_INLINE vi32 v_log_exponent(vf32 x)
{
    return ((vi32)x - 0x3f3504f3) >> 23;
}

V_INLINE vf32 v_divide_by_power(vf32 x, vi32 k)
{
    return (vf32)((vu32)x - ((vu32)k << 23));
}

/* log(2^k (1 + f)) */
V_INLINE vf32 v_reduced_log(vi32 k, vf32 f)
{
    vf32 fraction = v_fma_f32(f * f, V_POLYNOMIAL(f32, f, V_LOG_TERMS), f);
    return v_scale_add_f32(v_f32_from_i32(k), 0x1.62e43p-1F, fraction);
}

/* log(2^shift x) for positive normal x. */
V_INLINE vf32 v_normal_log(vf32 x, int shift)
{
    vi32 k = v_log_exponent(x);
    return v_reduced_log(k + shift, v_divide_by_power(x, k) - 1);
}

/* True unless x is positive, normal and below `limit`, which the shift moves to the sign bit. */
V_INLINE vbool v_is_unusual(vf32 x, float limit)
{
    uint32_t shift = 0x80000000 - V_PUN(uint32_t, float, limit);
    return (vi32)((vu32)x + shift) < (int32_t)(0x00800000 + shift);
}

/* Corrects a logarithm of x where x is zero, negative, infinite or NaN. */
#define V_DEFINE_LOG_LIMITS(type)                                           \
    V_INLINE v##type v_log_limits_##type(v##type x, v##type result)         \
    {                                                                       \
        result = v_where_##type(x < V_INFINITY, result, x);                 \
        result = v_where_##type(x < 0, v_splat_##type(V_NAN), result);      \
        return v_where_##type(x == 0, v_splat_##type(-V_INFINITY), result); \
    }
V_DEFINE_LOG_LIMITS(f32)
V_DEFINE_LOG_LIMITS(f64h)

V_OUTLINE vf32 v_redo_log(vf32 x, vf32 result)
{
    vbool denormal = (x > 0) & (x < 0x1p-126F);
    if (v_any(denormal))
        result = v_where_f32(denormal, v_normal_log(x * 0x1p23F, -23), result);
    return v_log_limits_f32(x, result);
}

V_INLINE vf32 v_log_f32(vf32 x)
{
    vf32 result = v_normal_log(x, 0);
    return V_RARELY(v_any(v_is_unusual(x, V_INFINITY))) ? v_redo_log(x, result) : result;
}

V_INLINE vf32 v_log1p_f32(vf32 x)
{
    /* 1 + x has lost bits, so it only chooses k, and f is x / 2^k + (1 / 2^k - 1). */
    vf32 sum = 1 + x;
    vi32 k = v_log_exponent(sum);
    vf32 rest = v_scale_add_f32(v_divide_by_power(v_splat_f32(4), k), 0.25F, v_splat_f32(-1));
    vf32 result = v_copysign_f32(v_reduced_log(k, v_divide_by_power(x, k) + rest), x);
    return V_RARELY(v_any(v_is_unusual(sum, V_INFINITY))) ? v_log_limits_f32(sum, result) : result;
}

/* With x = n ln 2 + r, returns n, and leaves n + bias in the low bits of *exponent. */
V_INLINE vf64h v_multiple_of_ln2(vf64h x, double bias, vu64h *exponent)
{
    vf64h rounded = v_scale_add_f64h(x, 0x1.71547652b82fep0, v_splat_f64h(V_ROUNDER_F64 + bias));
    *exponent = (vu64h)rounded;
    return rounded - (V_ROUNDER_F64 + bias);
}

V_INLINE vf64h v_less_ln2(vf64h x, vf64h n)
{
    return v_scale_add_f64h(n, -V_LN2_REST_F64, v_scale_add_f64h(n, -V_LN2_F64, x));
}

/* For a positive normal x = 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2), returns f. */
V_INLINE vf64h v_log_fraction(vf64h x, vf64h *k)
{
    const uint64_t root_half = 0x3fe6a09e667f3bcd;
    vu64h biased = ((vu64h)x + ((1023ULL << 52) - root_half)) >> 52;
    *k = (vf64h)((vu64h)v_splat_f64h(V_ROUNDER_F64 - 1023) + biased) - V_ROUNDER_F64;
    return (vf64h)((vu64h)x - ((biased - 1023) << 52)) - 1;
}

/* x^y for a positive x, to well beyond single precision and range. */
V_INLINE vf64h v_rough_pow(vf64h x, vf64h y)
{
    vf64h k;
    vf64h f = v_log_fraction(x, &k);
    vf64h s = f / (2 + f);
    vf64h log =
        v_scale_add_f64h(k, 0x1.62e42fefa39efp-1, s * V_POLYNOMIAL(f64h, s * s, V_POW_LOG_TERMS));
    vf64h power = v_clamp_f64h(y * v_log_limits_f64h(x, log), -200, 200);
    vu64h exponent;
    vf64h n = v_multiple_of_ln2(power, 1023, &exponent);
    vf64h r = v_scale_add_f64h(n, -0x1.62e42fefa39efp-1, power);
    return v_fma_f64h(r, V_POLYNOMIAL(f64h, r, V_POW_EXP_TERMS), v_splat_f64h(1)) *
           (vf64h)(exponent << 52);
}

/* Turns |x|^y into x^y. */
#define V_DEFINE_POWER_SIGN(type)                                                            \
    V_INLINE v##type v_signed_power_##type(v##type x, v##type y, v##type result)             \
    {                                                                                        \
        v##type size = v_abs_##type(x);                                                      \
        __typeof__(x < y) whole = v_trunc_##type(y) == y;                                    \
        __typeof__(x < y) odd = whole & (v_trunc_##type(y * 0.5F) * 2 != y);                 \
        result = v_where_##type((y == 0) | (size == 1), v_splat_##type(1), result);          \
        result = v_where_##type(odd, v_copysign_##type(result, x), result);                  \
        return v_where_##type((x < 0) & (size < V_INFINITY) & ~whole, v_splat_##type(V_NAN), \
                              result);                                                       \
    }
V_DEFINE_POWER_SIGN(f32)
V_DEFINE_POWER_SIGN(f64h)

/* Double precision absorbs the error that y magnifies, and keeps exact powers exact. */
V_OUTLINE vf32 v_pow_f32(vf32 x, vf32 y)
{
    vf64 base = v_f64_from_f32(v_abs_f32(x));
    vf64 power = v_f64_from_f32(y);
    vf64 result = {v_rough_pow(base.low, power.low), v_rough_pow(base.high, power.high)};
    return v_signed_power_f32(x, y, v_f32_from_f64(result));
}

/* While the quotient is this small, double precision finds it and the remainder exactly. */
V_OUTLINE vf32 v_fmod_f32(vf32 x, vf32 y)
{
    vf64 dividend = v_f64_from_f32(x);
    vf64 divisor = v_f64_from_f32(y);
    vf64 multiple = v_mul_f64(v_trunc_f64(v_div_f64(dividend, divisor)), divisor);
    vf32 result = v_copysign_f32(v_f32_from_f64(v_sub_f64(dividend, multiple)), x);
    vbool easy = (v_abs_f32(x) < v_abs_f32(y) * 0x1p24F) & (v_abs_f32(y) < V_INFINITY);
    return V_RARELY(v_any(~easy)) ? v_where_f32(easy, result, v_libm_fmod_f32(x, y)) : result;
}

/* sin(x + phase pi), to single precision, for |x| below V_SINE_LIMIT. */
#define V_SINE_LIMIT 0x1p20F
V_INLINE vf64h v_shifted_sine(vf64h x, double phase)
{
    vf64h rounded = v_scale_add_f64h(x, 0x1.45f306dc9c883p-2, v_splat_f64h(phase)) + V_ROUNDER_F64;
    vf64h turns = rounded - V_ROUNDER_F64 - phase;
    vf64h r = v_scale_add_f64h(turns, -0x1.921fb544p1, x);
    r = v_scale_add_f64h(turns, -0x1.0b4611a626331p-33, r);
    vf64h sine = r * V_POLYNOMIAL(f64h, r * r, V_SINE_TERMS);
    return (vf64h)((vu64h)sine ^ (vu64h)rounded << 63);
}

#define V_DEFINE_SINE(name, phase)                                                        \
    V_DEFINE_REDO(name, __builtin_##name)                                                 \
    V_OUTLINE vf32 v_##name##_f32(vf32 x)                                                 \
    {                                                                                     \
        vf64 wide = v_f64_from_f32(x);                                                    \
        wide = (vf64){v_shifted_sine(wide.low, phase), v_shifted_sine(wide.high, phase)}; \
        vf32 result = v_f32_from_f64(wide);                                               \
        vbool huge = v_abs_f32(x) >= V_SINE_LIMIT;                                        \
        return V_RARELY(v_any(huge)) ? v_redo_##name(x, result, huge) : result;           \
    }
V_DEFINE_SINE(sin, 0)
V_DEFINE_SINE(cos, 0.5)

#endif
