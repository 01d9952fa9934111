/* functions.h: the transcendental primitives. Metal has no expm1, log1p, erf or lgamma, so both
 * languages use the ones here, with the polynomials of cpu/simd/terms.h. */
#define POSITIVE_INFINITY v_bits_f32(0x7f800000U)
#define NOT_A_NUMBER v_bits_f32(0x7fc00000U)
#define PI_F32 3.14159265F

// clang-format off
UNARY(exp_f32, f32, PRECISE(exp)(a))
UNARY(log_f32, f32, PRECISE(log)(a))
UNARY(sin_f32, f32, PRECISE(sin)(a))
UNARY(cos_f32, f32, PRECISE(cos)(a))
/* Some drivers overflow on the way to 1. */
UNARY(tanh_f32, f32, fabs(a) > 10 ? copysign(1.0F, a) : PRECISE(tanh)(a))
// clang-format on

/* Metal defines fmod as x - y trunc(x / y), which loses the remainder of a large x. Taking away
 * y 2^k, with the greatest k that fits, is exact. */
FUNCTION float v_fmod_f32(float x, float y)
{
    float rest = fabs(x);
    const float divisor = fabs(y);
    if (!(rest < POSITIVE_INFINITY && divisor > 0))
        return NOT_A_NUMBER;
    if (divisor < 1.17549435e-38F) /* halving might flush to zero and never pass it */
        return PRECISE(fmod)(x, y);
    float multiple = divisor;
    while (multiple < rest && multiple * 2 <= rest)
        multiple *= 2;
    for (; multiple >= divisor && rest >= divisor; multiple *= 0.5F)
        rest = rest >= multiple ? rest - multiple : rest;
    return copysign(rest, x);
}

/* Small whole exponents multiply, so that exact powers stay exact. */
FUNCTION float v_pow_f32(float x, float y)
{
    if (!(y >= 0 && y <= 24 && y == trunc(y)))
        return PRECISE(pow)(x, y);
    float result = 1;
    for (int bits = (int)y; bits; bits >>= 1, x *= x)
        result = bits & 1 ? result * x : result;
    return result;
}

FUNCTION float v_expm1_f32(float x)
{
    if (!(fabs(x) < 0.5F))
        return v_exp_f32(x) - 1;
    float series = 1;
    for (int n = 9; n > 1; n--)
        series = fma(series * x, 1.0F / (float)n, 1.0F);
    return x * series;
}

/* The quotient makes up for what 1 + x rounded away. */
FUNCTION float v_log1p_f32(float x)
{
    const float sum = 1 + x;
    if (sum == 1 || sum == POSITIVE_INFINITY)
        return x;
    return v_log_f32(sum) * (x / (sum - 1));
}

#define DEFINE_POLYNOMIAL(name, NAME)                      \
    FUNCTION float name(float x)                           \
    {                                                      \
        const float terms[] = {V_##NAME##_TERMS};          \
        int i = (int)(sizeof terms / sizeof terms[0]) - 1; \
        float sum = terms[i];                              \
        while (i--)                                        \
            sum = fma(sum, x, terms[i]);                   \
        return sum;                                        \
    }
DEFINE_POLYNOMIAL(erf_near, ERF)
DEFINE_POLYNOMIAL(log_erfc, LOG_ERFC)
DEFINE_POLYNOMIAL(lgamma_above, LGAMMA_ABOVE)
DEFINE_POLYNOMIAL(lgamma_below, LGAMMA_BELOW)
DEFINE_POLYNOMIAL(digamma_above, DIGAMMA_ABOVE)
DEFINE_POLYNOMIAL(digamma_below, DIGAMMA_BELOW)

FUNCTION float v_erf_f32(float x)
{
    const float size = v_min_f32(fabs(x), 4);
    if (size < 1)
        return fma(x, erf_near(x * x), x);
    return copysign(1 - v_exp_f32(log_erfc(size - 1)), x);
}

FUNCTION float positive_lgamma(float x)
{
    const float log_x = v_log_f32(x);
    if (x < 8) {
        const float t = x < 1 ? x : x - 1;
        return fma(t * (t - 1), lgamma_above(t) / lgamma_below(t), x < 1 ? -log_x : 0.0F);
    }
    const float inverse = 1 / x;
    const float series = fma(inverse * inverse, -1.0F / 360, 1.0F / 12);
    return fma(x - 0.5F, log_x - 1, fma(inverse, series, 0.41893853F));
}

FUNCTION float v_lgamma_f32(float x)
{
    const float of_size = positive_lgamma(fabs(x));
    if (!(x < 0))
        return of_size;
    if (x == floor(x))
        return POSITIVE_INFINITY;
    /* Gamma(x) Gamma(-x) = -pi / (x sin(pi x)) */
    const float sine = v_sin_f32(PI_F32 * fabs(x - rint(x))) / PI_F32;
    return -(of_size + v_log_f32(-x)) - v_log_f32(sine);
}

FUNCTION float positive_digamma(float x)
{
    const float inverse = 1 / x;
    if (x < 8) {
        const float t = x < 1 ? x : x - 1;
        const float from_root = t - 0.46163213F - 1.243815e-08F;
        return fma(from_root, digamma_above(t) / digamma_below(t), x < 1 ? -inverse : 0.0F);
    }
    const float series = fma(inverse * inverse, 1.0F / 120, -1.0F / 12);
    return fma(inverse, fma(inverse, series, -0.5F), v_log_f32(x));
}

FUNCTION float v_digamma_f32(float x)
{
    const float reflected = positive_digamma(x < 0 ? 1 - x : x);
    if (!(x < 0))
        return reflected;
    const float angle = PI_F32 * (x - rint(x));
    return angle == 0 ? NOT_A_NUMBER : reflected - PI_F32 * v_cos_f32(angle) / v_sin_f32(angle);
}

#ifdef USES_F64
// clang-format off
UNARY(exp_f64, f64, exp(a))
UNARY(expm1_f64, f64, expm1(a))
UNARY(log_f64, f64, log(a))
UNARY(log1p_f64, f64, log1p(a))
UNARY(tanh_f64, f64, tanh(a))
UNARY(erf_f64, f64, erf(a))
UNARY(sin_f64, f64, sin(a))
UNARY(cos_f64, f64, cos(a))
UNARY(lgamma_f64, f64, lgamma(a))
BINARY(pow_f64, f64, pow(a, b))
BINARY(fmod_f64, f64, fmod(a, b))
// clang-format on

FUNCTION double v_digamma_f64(double x)
{
    double result = 0;
    if (x < 0) {
        const double angle = M_PI * (x - rint(x));
        result = angle == 0 ? NOT_A_NUMBER : -M_PI / tan(angle);
        x = 1 - x;
    }
    for (; x < 10; x += 1)
        result -= 1 / x;
    const double bernoulli[] = {1.0 / 12,  -1.0 / 120,     1.0 / 252, -1.0 / 240,
                                1.0 / 132, -691.0 / 32760, 1.0 / 12};
    double tail = 0;
    for (int k = 6; k >= 0; k--)
        tail = (tail + bernoulli[k]) / (x * x);
    return result + (log(x) - (0.5 / x + tail));
}
#endif

FUNCTION long v_threefry_i64(long counter, long key)
{
    uint x = (uint)counter;
    uint y = (uint)((ulong)counter >> 32);
    const uint k0 = (uint)key;
    const uint k1 = (uint)((ulong)key >> 32);
    THREEFRY_ENCRYPT(x, y, k0, k1);
    return (long)((ulong)y << 32 | x);
}
