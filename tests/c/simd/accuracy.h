/* accuracy.h: the error bounds of docs/internals/math.md, against more precise references. */
#ifndef INGOT_TESTS_SIMD_ACCURACY_H
#define INGOT_TESTS_SIMD_ACCURACY_H

#include "exact.h"

static long double digammal(long double x)
{
    const long double pi = 3.14159265358979323846264338327950288L;
    if (x <= 0 && x == floorl(x))
        return x == 0 ? -copysignl(INFINITY, x) : NAN;
    long double sum = x < 0 ? -pi / tanl(pi * (x - rintl(x))) : 0;
    x = x < 0 ? 1 - x : x;
    while (x < 32)
        sum -= 1 / x++;
    long double w = 1 / (x * x);
    return sum + logl(x) - 0.5L / x -
           w * (1.0L / 12 - w * (1.0L / 120 - w * (1.0L / 252 - w * (1.0L / 240 - w / 132))));
}

static double digamma(double x)
{
    return (double)digammal(x);
}

typedef struct {
    double (*single_reference)(double);
    long double (*double_reference)(long double);
    double single_bound, double_bound; /* in ulp */
} promise;

static const promise promises[] = {
    [EXP] = {exp, expl, 1.5, 1.5},        [EXPM1] = {expm1, expm1l, 2, 3},
    [LOG] = {log, logl, 1.5, 1.5},        [LOG1P] = {log1p, log1pl, 2, 2},
    [TANH] = {tanh, tanhl, 1.5, 2},       [ERF] = {erf, erfl, 1.5, 2},
    [SIN] = {sin, sinl, 0.51, 2},         [COS] = {cos, cosl, 0.51, 2},
    [LGAMMA] = {lgamma, lgammal, 6.5, 8}, [DIGAMMA] = {digamma, digammal, 6, 12},
    [POW] = {NULL, NULL, 0.51, 2},
};

static long double reference(const primitive *p, double x, double y)
{
    if (p->type == INGOT_F32)
        return p->op == POW ? pow(x, y) : promises[p->op].single_reference(x);
    if (p->op != POW)
        return promises[p->op].double_reference(x);
    /* glibc's powl on x86 mishandles an exponent of -2^63. Such powers are 0, 1 or infinite. */
    return y == -0x1p63 ? pow(x, y) : powl(x, y);
}

/* In units of the last place at `want`. NaN, infinity and the sign of zero must match exactly. */
static double error_of(const primitive *p, double x, double got, long double want)
{
    double rounded = held_in(p->type, (number){.real = (double)want}).real;
    if (!isfinite(rounded) || !isfinite(got) || want == 0)
        return same_real(got, rounded) ? 0 : INFINITY;
    int exponent = rounded == 0 ? DBL_MIN_EXP - 1 : ilogb((double)want);
    /* There digamma's roots come from cancelling terms of this size. */
    if (p->op == DIGAMMA && (x < 0 || p->type == INGOT_F64))
        exponent = ilogb(fmax(fabs(rounded), log(10 + fabs(x))));
    double ulp = p->type == INGOT_F32 ? fmax(ldexp(1, exponent - 23), 0x1p-149)
                                      : fmax(ldexp(1, exponent - 52), 0x1p-1074);
    return (double)(fabsl(got - want) / ulp);
}

/* Returns the greatest error in the vector. Also checks that one lane ignores its neighbours. */
static double check_vector(const primitive *p, const lanes *in)
{
    double bound =
        p->type == INGOT_F32 ? promises[p->op].single_bound : promises[p->op].double_bound;
    lanes out;
    p->run(&out, in);
    double worst = 0;
    for (int lane = 0; lane < V_LANES; lane++) {
        double x = get_lane(&in[0], p->type, lane).real;
        double y = get_lane(&in[1], p->type, lane).real;
        double got = get_lane(&out, p->type, lane).real;
        long double want = reference(p, x, y);
        double error = error_of(p, x, got, want);
        if (!(error <= bound))
            FAIL("%s(%a, %a) is %a, not %a: %g ulp", p->name, x, y, got, (double)want, error);
        worst = fmax(worst, error);
    }

    int chosen = (int)(random_bits() % V_LANES);
    lanes alone[2];
    for (int arg = 0; arg < 2; arg++)
        for (int lane = 0; lane < V_LANES; lane++)
            set_lane(&alone[arg], p->type, lane, get_lane(&in[arg], p->type, chosen));
    lanes again;
    p->run(&again, alone);
    expect(p->name, get_lane(&again, p->type, 0), get_lane(&out, p->type, chosen));
    return worst;
}

/* Visits every `stride`th float. The lanes of a vector are far apart, so that paths mix. */
static double sweep(const primitive *p, uint32_t stride)
{
    const uint32_t share = UINT32_MAX / V_LANES + 1;
    double worst = 0;
    for (uint32_t bits = 0; bits < share; bits += stride) {
        lanes in[2] = {{.i64 = {0}}};
        for (int lane = 0; lane < V_LANES; lane++)
            in[0].i32[lane] = (int32_t)(bits + (uint32_t)lane * share);
        worst = fmax(worst, check_vector(p, in));
    }
    return worst;
}

/* Visits every float around the point where the function overflows. */
static void check_overflow(const primitive *p)
{
    const float edges[POW + 1] = {[EXP] = 88.72284F, [EXPM1] = 88.72284F, [LGAMMA] = 4.085003e36F};
    for (int step = -64; step < 64 && edges[p->op] != 0; step += V_LANES) {
        lanes in[2] = {{.as_f32 = v_splat_f32(edges[p->op])}};
        for (int lane = 0; lane < V_LANES; lane++)
            in[0].i32[lane] += step + lane;
        check_vector(p, in);
    }
}

static double random_argument(ingot_dtype type)
{
    switch (random_bits() % 4) {
    case 0:
        return type == INGOT_F32 ? (lanes){.i32 = {(int32_t)random_bits()}}.f32[0]
                                 : (lanes){.i64 = {(int64_t)random_bits()}}.f64[0];
    case 1:
        return random_between(-1, 1) * (type == INGOT_F32 ? 110 : 750);
    case 2:
        return random_between(-2, 10);
    default:
        return random_number().real;
    }
}

static double sample(const primitive *p, uint32_t count)
{
    double worst = 0;
    for (uint32_t done = 0; done < count; done += V_LANES) {
        lanes in[2];
        for (int arg = 0; arg < 2; arg++)
            for (int lane = 0; lane < V_LANES; lane++)
                set_lane(&in[arg], p->type, lane, (number){.real = random_argument(p->type)});
        worst = fmax(worst, check_vector(p, in));
    }
    return worst;
}

static void check_awkward_arguments(const primitive *p)
{
    const int count = 2 * COUNT(awkward_reals);
    for (int first = 0; first < (p->op == POW ? count * count : count); first += V_LANES) {
        lanes in[2];
        for (int lane = 0; lane < V_LANES; lane++)
            for (int arg = 0, rest = first + lane; arg < 2; arg++, rest /= count) {
                double size = awkward_reals[rest % count / 2];
                set_lane(&in[arg], p->type, lane, (number){.real = rest % 2 ? -size : size});
            }
        check_vector(p, in);
    }
}

/* Programs compare these for equality. */
static void test_exact_points(void)
{
    CHECK(v_first_f32(v_exp_f32(v_splat_f32(0))) == 1);
    CHECK(v_first_f64(v_exp_f64(v_splat_f64(0))) == 1);
    CHECK(v_first_f32(v_cos_f32(v_splat_f32(0))) == 1);
    CHECK(v_first_f32(v_sin_f32(v_splat_f32(1.5707964F))) == 1);
    CHECK(v_first_f32(v_tanh_f32(v_splat_f32(INFINITY))) == 1);
    CHECK(v_first_f32(v_erf_f32(v_splat_f32(INFINITY))) == 1);
    CHECK(v_first_f32(v_expm1_f32(v_splat_f32(-INFINITY))) == -1);
    CHECK(v_first_f64(v_cos_f64(v_splat_f64(0))) == 1);
    CHECK(v_first_f64(v_cos_f64(v_splat_f64(M_PI))) == -1);
    CHECK(v_first_f64(v_sin_f64(v_splat_f64(M_PI / 2))) == 1);
    CHECK(v_first_f64(v_tanh_f64(v_splat_f64(INFINITY))) == 1);
    CHECK(v_first_f64(v_erf_f64(v_splat_f64(INFINITY))) == 1);
    CHECK(v_first_f64(v_expm1_f64(v_splat_f64(-INFINITY))) == -1);
    for (int base = -10; base <= 10; base++) {
        for (int n = 0, power = 1; n <= 7; n++, power *= base)
            CHECK(v_first_f32(v_pow_f32(v_splat_f32((float)base), v_splat_f32((float)n))) ==
                  (float)power);
        for (int64_t n = 0, power = 1; n <= 15; n++, power *= base)
            CHECK(v_first_f64(v_pow_f64(v_splat_f64(base), v_splat_f64((double)n))) ==
                  (double)power);
    }
}

/* Near a multiple of pi / 2 the reduction cancels, and a large power magnifies any error. */
static void check_hard_arguments(const primitive *p)
{
    for (int round = 0; round < 2000; round++) {
        lanes in[2];
        for (int lane = 0; lane < V_LANES; lane++) {
            double x = p->op == POW ? random_between(0.5, 2)
                                    : (double)(random_bits() % 700000) * (M_PI / 2);
            double y = random_between(-1, 1) * (p->type == INGOT_F32 ? 87 : 708) / log(x);
            set_lane(&in[0], p->type, lane, (number){.real = x});
            set_lane(&in[1], p->type, lane, (number){.real = y});
        }
        check_vector(p, in);
    }
}

/* Compiled kernels see constants where the interpreter sees only memory. */
#define CHECK_UNFOLDED(function, type, x)                        \
    CHECK(same_real(v_first_##type(function(v_splat_##type(x))), \
                    v_first_##type(function(v_splat_##type(v_opaque(x))))))
#define CHECK_CONSTANT(name, x)             \
    CHECK_UNFOLDED(v_##name##_f32, f32, x); \
    CHECK_UNFOLDED(v_##name##_f64, f64, x)
#define CHECK_CONSTANTS(name)   \
    CHECK_CONSTANT(name, -2.7); \
    CHECK_CONSTANT(name, 0.3);  \
    CHECK_CONSTANT(name, 11.1)

static void test_constant_arguments(void)
{
    CHECK_CONSTANTS(exp);
    CHECK_CONSTANTS(log);
    CHECK_CONSTANTS(log1p);
    CHECK_CONSTANTS(tanh);
    CHECK_CONSTANTS(lgamma);
    CHECK_CONSTANTS(digamma);
}

static void test_accuracy(void)
{
    const double euler = 0.57721566490153286;
    CHECK_NEAR(digamma(1), -euler, 1e-15);
    CHECK_NEAR(digamma(-0.25), 4 - euler + M_PI / 2 - 3 * M_LN2, 1e-14);
    test_exact_points();
    test_constant_arguments();

    const char *asked = getenv("INGOT_TEST_STRIDE");
    uint32_t stride = asked ? (uint32_t)strtoul(asked, NULL, 10) : 8191;
    CHECK(stride > 0);
    for (const primitive *p = primitives; p < primitives + COUNT(primitives); p++) {
        if (!is_approximate(p->op))
            continue;
        check_awkward_arguments(p);
        if (p->op == SIN || p->op == COS || p->op == POW)
            check_hard_arguments(p);
        double worst = sample(p, UINT32_MAX / stride / 16);
        if (p->type == INGOT_F32 && p->op != POW) {
            check_overflow(p);
            worst = fmax(worst, sweep(p, stride));
        }
        if (asked)
            printf("%-12s %.3f ulp\n", p->name, worst);
    }
}

#endif
