/* exact.h: primitives, casts and folds against scalar C, bit for bit. */
#ifndef INGOT_TESTS_SIMD_EXACT_H
#define INGOT_TESTS_SIMD_EXACT_H

#include "../threefry_answers.h"
#include "lanes.h"

enum { TRIALS = 40000 / V_LANES };

#define AS_OPERATION(id, ...) id,
typedef enum { INGOT_PRIMITIVES(AS_OPERATION) } operation;
typedef enum { UNARY, BINARY, TERNARY, COMPARE, SELECT } form;

typedef struct {
    const char *name;
    operation op;
    form shape;
    ingot_dtype type;
    void (*run)(lanes *out, const lanes *in);
} primitive;

#define CALL_UNARY(function, field) out->field = function(in[0].field)
#define CALL_BINARY(function, field) out->field = function(in[0].field, in[1].field)
#define CALL_TERNARY(function, field) out->field = function(in[0].field, in[1].field, in[2].field)
#define CALL_COMPARE(function, field) out->as_bool = function(in[0].field, in[1].field)
#define CALL_SELECT(function, field) out->field = function(in[2].as_bool, in[0].field, in[1].field)
#define AS_RUNNER(TYPE, type, name, shape)                       \
    static void run_##name##_##type(lanes *out, const lanes *in) \
    {                                                            \
        CALL_##shape(v_##name##_##type, as_##type);              \
    }
#define AS_RUNNERS(id, name, shape, types, cost) types(AS_RUNNER, name, shape)
INGOT_PRIMITIVES(AS_RUNNERS)

#define AS_PRIMITIVE(TYPE, type, id, name, shape) \
    {#name "_" #type, id, shape, INGOT_##TYPE, run_##name##_##type},
#define AS_PRIMITIVES(id, name, shape, types, cost) types(AS_PRIMITIVE, id, name, shape)
static const primitive primitives[] = {INGOT_PRIMITIVES(AS_PRIMITIVES)};

static bool is_approximate(operation op)
{
    return (op >= EXP && op <= DIGAMMA) || op == POW;
}

static int64_t integer_result(operation op, int64_t a, int64_t b)
{
    bool divides = b != 0 && b != -1;
    const int64_t results[] = {[NEG] = -a,
                               [ABS] = a < 0 ? -a : a,
                               [NOT] = ~a,
                               [ADD] = a + b,
                               [SUB] = a - b,
                               [MUL] = a * b,
                               [DIV] = divides ? a / b : (b ? -a : 0),
                               [FMOD] = divides ? a % b : 0,
                               [MIN] = a < b ? a : b,
                               [MAX] = a > b ? a : b,
                               [AND] = a & b,
                               [OR] = a | b,
                               [XOR] = a ^ b,
                               [EQ] = a == b,
                               [NE] = a != b,
                               [LT] = a < b,
                               [LE] = a <= b};
    return results[op];
}

/* Rounding these to single precision gives what single precision would. */
static double real_result(operation op, double a, double b)
{
    const double results[] = {[NEG] = -a,
                              [ABS] = fabs(a),
                              [FLOOR] = floor(a),
                              [CEIL] = ceil(a),
                              [TRUNC] = trunc(a),
                              [ROUND] = rint(a),
                              [SQRT] = sqrt(a),
                              [ADD] = a + b,
                              [SUB] = a - b,
                              [MUL] = a * b,
                              [DIV] = a / b,
                              [FMOD] = op == FMOD ? fmod(a, b) : 0,
                              [MIN] = b < a || isnan(b) ? b : a,
                              [MAX] = b > a || isnan(b) ? b : a,
                              [COPYSIGN] = copysign(a, b),
                              [EQ] = a == b,
                              [NE] = a != b,
                              [LT] = a < b,
                              [LE] = a <= b};
    return results[op];
}

/* With a loop and tables, as its authors describe it. */
static int64_t encrypted(uint64_t counter, uint64_t key)
{
    static const int turns[] = {13, 15, 26, 6, 17, 29, 16, 24};
    const uint32_t keys[] = {(uint32_t)key, key >> 32, (uint32_t)(key ^ key >> 32) ^ 0x1bd11bdaU};
    uint32_t x = (uint32_t)counter + keys[0];
    uint32_t y = (uint32_t)(counter >> 32) + keys[1];
    for (uint32_t done = 1; done <= 20; done++) {
        int turn = turns[(done - 1) % 8];
        x += y;
        y = (y << turn | y >> (32 - turn)) ^ x;
        if (done % 4 == 0) {
            x += keys[done / 4 % 3];
            y += keys[(done / 4 + 1) % 3] + done / 4;
        }
    }
    return (int64_t)((uint64_t)y << 32 | x);
}

static int64_t shifted(ingot_dtype type, int64_t a, int64_t b)
{
    return type == INGOT_I32 ? (uint32_t)a >> (b & 31) : (int64_t)((uint64_t)a >> (b & 63));
}

static number scalar_result(operation op, ingot_dtype type, number a, number b)
{
    if (is_real(type))
        return held_in(type, (number){.real = real_result(op, a.real, b.real)});
    int64_t result = op == THREEFRY ? encrypted(a.integer, b.integer)
                     : op == SHIFT  ? shifted(type, a.integer, b.integer)
                                    : integer_result(op, a.integer, b.integer);
    return held_in(type, (number){.integer = type == INGOT_BOOL ? result & 1 : result});
}

static void test_primitive(const primitive *p)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        lanes in[] = {random_lanes(p->type), random_lanes(p->type), random_lanes(INGOT_BOOL)};
        lanes out;
        p->run(&out, in);
        for (int lane = 0; lane < V_LANES; lane++) {
            number a = get_lane(&in[0], p->type, lane);
            number b = get_lane(&in[1], p->type, lane);
            number want = in[2].i32[lane] ? a : b;
            if (p->shape != SELECT)
                want = scalar_result(p->op, p->type, a, b);
            if (p->shape == COMPARE)
                want = (number){.integer = want.integer || want.real != 0};
            expect(p->name, get_lane(&out, p->shape == COMPARE ? INGOT_BOOL : p->type, lane), want);
        }
    }
}

static double multiplied_and_added(ingot_dtype type, double a, double b, double c)
{
#if defined(V_AVX) || defined(V_NEON)
    return type == INGOT_F32 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c);
#else
    return type == INGOT_F32 ? (float)a * (float)b + (float)c : a * b + c;
#endif
}

static void test_fma(const primitive *p)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        lanes in[] = {random_lanes(p->type), random_lanes(p->type), random_lanes(p->type)};
        lanes out;
        p->run(&out, in);
        for (int lane = 0; lane < V_LANES; lane++) {
            double want = multiplied_and_added(p->type, get_lane(&in[0], p->type, lane).real,
                                               get_lane(&in[1], p->type, lane).real,
                                               get_lane(&in[2], p->type, lane).real);
            expect(p->name, get_lane(&out, p->type, lane), (number){.real = want});
        }
    }
}

static int64_t truncated(double x, int64_t greatest)
{
    if (fabs(x) < (double)greatest + 1)
        return (int64_t)x;
#ifdef __aarch64__
    return isnan(x) ? 0 : (x > 0 ? greatest : ~greatest);
#else
    return ~greatest;
#endif
}

static number scalar_cast(ingot_dtype to, ingot_dtype from, number x)
{
    if (is_real(from) && to == INGOT_BOOL)
        x.integer = x.real != 0;
    else if (is_real(from))
        x.integer = truncated(x.real, to == INGOT_I32 ? INT32_MAX : INT64_MAX);
    else
        x.real = to == INGOT_F32 ? (float)x.integer : (double)x.integer;
    return held_in(to, x);
}

/* `function` turns a `from` into a `to`, with the precision of `held`. */
#define TEST_CAST(function, to, to_field, from, from_field, held)       \
    for (int trial = 0; trial < TRIALS; trial++) {                      \
        lanes in = random_lanes(from);                                  \
        lanes out = {.to_field = function(in.from_field)};              \
        for (int lane = 0; lane < V_LANES; lane++)                      \
            expect(#function, get_lane(&out, to, lane),                 \
                   scalar_cast(held, from, get_lane(&in, from, lane))); \
    }
#define TEST_CASTS(A, a, B, b)                                                   \
    TEST_CAST(v_##a##_from_##b, INGOT_##A, as_##a, INGOT_##B, as_##b, INGOT_##A) \
    TEST_CAST(v_##b##_from_##a, INGOT_##B, as_##b, INGOT_##A, as_##a, INGOT_##B)
#define TEST_NARROWING(HELD, held, TYPE, type) \
    TEST_CAST(v_narrow_##held, INGOT_##TYPE, as_##type, INGOT_##TYPE, as_##type, INGOT_##HELD)

static void test_casts(void)
{
    TEST_CASTS(BOOL, bool, I32, i32);
    TEST_CASTS(BOOL, bool, I64, i64);
    TEST_CASTS(BOOL, bool, F32, f32);
    TEST_CASTS(BOOL, bool, F64, f64);
    TEST_CASTS(I32, i32, I64, i64);
    TEST_CASTS(I32, i32, F32, f32);
    TEST_CASTS(I32, i32, F64, f64);
    TEST_CASTS(I64, i64, F32, f32);
    TEST_CASTS(I64, i64, F64, f64);
    TEST_CASTS(F32, f32, F64, f64);
    TEST_NARROWING(U8, u8, I32, i32);
    TEST_NARROWING(I8, i8, I32, i32);
    TEST_NARROWING(I16, i16, I32, i32);
    TEST_NARROWING(F16, f16, F32, f32);
    TEST_NARROWING(BF16, bf16, F32, f32);

    /* Optimisers have been known to drop a round trip. */
    lanes wide = random_lanes(INGOT_F64);
    lanes back = {.as_f64 = v_f64_from_f32(v_f32_from_f64(wide.as_f64))};
    for (int lane = 0; lane < V_LANES; lane++)
        CHECK(same_real(back.f64[lane], round_to_format(wide.f64[lane], 24, -149, FLT_MAX)));
}

static void expect_fold(const char *name, operation op, ingot_dtype type, lanes *in,
                        const lanes *out)
{
    for (int distance = V_LANES / 2; distance > 0; distance /= 2)
        for (int lane = 0; lane < distance; lane++)
            set_lane(in, type, lane,
                     scalar_result(op, type, get_lane(in, type, lane),
                                   get_lane(in, type, lane + distance)));
    for (int lane = 0; lane < V_LANES; lane++)
        expect(name, get_lane(out, type, lane), get_lane(in, type, 0));
}

#define TEST_FOLD(TYPE, type, op, name)                                    \
    for (int trial = 0; trial < TRIALS; trial++) {                         \
        lanes in = random_lanes(INGOT_##TYPE);                             \
        if (trial < 2)                                                     \
            in.as_##type = v_splat_##type(trial);                          \
        lanes out = {.as_##type = v_fold_##name##_##type(in.as_##type)};   \
        expect_fold("fold_" #name "_" #type, op, INGOT_##TYPE, &in, &out); \
    }

static void test_folds(void)
{
    INGOT_NUMBERS(TEST_FOLD, ADD, add);
    INGOT_NUMBERS(TEST_FOLD, MUL, mul);
    INGOT_NUMBERS(TEST_FOLD, MIN, min);
    INGOT_NUMBERS(TEST_FOLD, MAX, max);
    INGOT_BITS(TEST_FOLD, AND, and);
    INGOT_BITS(TEST_FOLD, OR, or);
}

static void test_constants(void)
{
    CHECK(v_first_bool(v_splat_bool(256)) == 1 && v_first_bool(v_bits_bool(0)) == 0);
    CHECK(v_first_i32(v_splat_i32(-7)) == -7 && v_first_i64(v_splat_i64(INT64_MIN)) == INT64_MIN);
    CHECK(same_real(v_first_f32(v_splat_f32(-0.0F)), -0.0));
    CHECK(same_real(v_first_f64(v_splat_f64(-0.0)), -0.0));
    for (int lane = 0; lane < V_LANES; lane++) {
        CHECK((lanes){.as_bool = v_bits_bool(1)}.i32[lane] == -1);
        CHECK((lanes){.as_i32 = v_bits_i32(0xfffffffe)}.i32[lane] == -2);
        CHECK((lanes){.as_i64 = v_bits_i64(0x8000000000000001)}.i64[lane] == INT64_MIN + 1);
        CHECK((lanes){.as_f32 = v_bits_f32(0xbfc00000)}.f32[lane] == -1.5F);
        CHECK((lanes){.as_f64 = v_bits_f64(0xbff8000000000000)}.f64[lane] == -1.5);
        CHECK((lanes){.as_i64 = v_ramp(5, -(1LL << 40))}.i64[lane] == 5 - lane * (1LL << 40));
        for (int n = 1; n <= V_LANES; n++)
            CHECK(v_lanes_below(n)[lane] == -(lane < n));
    }
}

static void test_known_answers(void)
{
    for (int k = 0; k < COUNT(threefry_answers); k++) {
        const uint64_t *known = threefry_answers[k];
        lanes out = {.as_i64 = v_threefry_i64(v_bits_i64(known[0]), v_bits_i64(known[1]))};
        for (int lane = 0; lane < V_LANES; lane++)
            CHECK((uint64_t)out.i64[lane] == known[2]);
    }
}

static void test_exact(void)
{
    test_known_answers();
    for (int p = 0; p < COUNT(primitives); p++)
        if (!is_approximate(primitives[p].op))
            (primitives[p].op == FMA ? test_fma : test_primitive)(&primitives[p]);
    test_casts();
    test_folds();
    test_constants();
}

#endif
