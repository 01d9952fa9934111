/* lanes.h: vectors of any value type as the tests see them, and awkward values to fill them. */
#ifndef INGOT_TESTS_SIMD_LANES_H
#define INGOT_TESTS_SIMD_LANES_H

#include <float.h>
#include <inttypes.h>
#include <stdbool.h>

#include "../check.h"
#include "backends/cpu/simd/simd.h"
#include "ir/primitives.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

typedef union {
    vbool as_bool;
    vi32 as_i32;
    vi64 as_i64;
    vf32 as_f32;
    vf64 as_f64;
    int32_t i32[V_LANES];
    int64_t i64[V_LANES];
    float f32[V_LANES];
    double f64[V_LANES];
} lanes;

/* The field that the type does not use is 0. True is 1. */
typedef struct {
    int64_t integer;
    double real;
} number;

static bool is_real(ingot_dtype type)
{
    return type == INGOT_F16 || type == INGOT_BF16 || type == INGOT_F32 || type == INGOT_F64;
}

static number get_lane(const lanes *v, ingot_dtype type, int lane)
{
    if (is_real(type))
        return (number){.real = type == INGOT_F32 ? v->f32[lane] : v->f64[lane]};
    if (type == INGOT_BOOL)
        return (number){.integer = -(int64_t)v->i32[lane]};
    return (number){.integer = type == INGOT_I32 ? v->i32[lane] : v->i64[lane]};
}

/* Rounds to a binary format of `digits` bits whose least step is 2^least. */
static double round_to_format(double x, int digits, int least, double greatest)
{
    if (!isfinite(x) || x == 0)
        return x;
    int step = ilogb(x) + 1 - digits < least ? least : ilogb(x) + 1 - digits;
    double rounded = ldexp(rint(ldexp(x, -step)), step);
    return fabs(rounded) > greatest ? copysign(INFINITY, x) : rounded;
}

/* What is left of `x` once it is held in `type`. */
static number held_in(ingot_dtype type, number x)
{
    if (type == INGOT_BOOL)
        return (number){.integer = x.integer != 0};
    if (type == INGOT_U8)
        return (number){.integer = (uint8_t)x.integer};
    if (type == INGOT_I8)
        return (number){.integer = (int8_t)x.integer};
    if (type == INGOT_I16)
        return (number){.integer = (int16_t)x.integer};
    if (type == INGOT_I32)
        return (number){.integer = (int32_t)x.integer};
    if (type == INGOT_I64)
        return (number){.integer = x.integer};
    if (type == INGOT_F16)
        return (number){.real = round_to_format(x.real, 11, -24, 65504)};
    if (type == INGOT_BF16)
        return (number){.real = round_to_format(x.real, 8, -133, 0x1.fep127)};
    return (number){.real = type == INGOT_F32 ? (float)x.real : x.real};
}

static void set_lane(lanes *v, ingot_dtype type, int lane, number x)
{
    if (type == INGOT_F32)
        v->f32[lane] = (float)x.real;
    else if (type == INGOT_F64)
        v->f64[lane] = x.real;
    else if (type == INGOT_I64)
        v->i64[lane] = x.integer;
    else
        v->i32[lane] = type == INGOT_BOOL ? -(x.integer != 0) : (int32_t)x.integer;
}

/* Zeros differ by sign, and all NaNs are alike. */
static bool same_real(double a, double b)
{
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

static void expect(const char *what, number got, number want)
{
    if (got.integer != want.integer || !same_real(got.real, want.real))
        FAIL("%s gave %" PRId64 " / %a, not %" PRId64 " / %a", what, got.integer, got.real,
             want.integer, want.real);
}

static uint64_t random_bits(void)
{
    static uint64_t state = 1;
    state = state * 0x9e3779b97f4a7c15U + 1;
    return state ^ state >> 32;
}

static double random_between(double low, double high)
{
    return low + (high - low) * (double)(random_bits() >> 11) * 0x1p-53;
}

// clang-format off
static const double awkward_reals[] = {
    0, 0.25, 0.5, 0x1.fffffep-2, 0x1.fffffep-1, 1, 0x1.000002p0, 1.5, 2, 2.5, 3, 4, 8, 10, 88.5, 104,
    65504, 65520, 0x1p-24, 0x1p-25, 0x1p-14, 0x1.01p0, 0x1.03p0, 0x1.fffffep22, 0x1p23, 0x1.000002p23,
    0x1p24, 0x1.fffffep30, 0x1p31 - 0.5, 0x1p31, 0x1p31 + 0.5, 0x1p52 - 0.5, 0x1p52 + 1, 0x1p63,
    0x1p-149, FLT_MIN, FLT_MAX, 0x1p-1074, DBL_MIN, DBL_MAX, INFINITY, NAN};
static const int64_t awkward_integers[] = {
    0, 1, 2, 3, 127, 128, 255, 256, 32767, 32768, (1 << 24) + 1, INT32_MAX, 1LL << 31, 1LL << 32,
    (1LL << 60) + (1LL << 36) + 1, INT64_MAX, INT64_MIN};
// clang-format on

/* Half of these are awkward, and the rest have any size. */
static number random_number(void)
{
    number x = {(int64_t)(random_bits() >> random_bits() % 64),
                ldexp(random_between(1, 2), (int)(random_bits() % 70) - 30)};
    if (random_bits() % 2)
        x = (number){awkward_integers[random_bits() % COUNT(awkward_integers)],
                     awkward_reals[random_bits() % COUNT(awkward_reals)]};
    return random_bits() % 2 ? x : (number){-x.integer, -x.real};
}

static lanes random_lanes(ingot_dtype type)
{
    lanes v = {.i64 = {0}};
    for (int lane = 0; lane < V_LANES; lane++)
        set_lane(&v, type, lane,
                 type == INGOT_BOOL ? (number){.integer = (int64_t)(random_bits() % 2)}
                                    : random_number());
    return v;
}

#endif
