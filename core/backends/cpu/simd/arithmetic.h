/* arithmetic.h: the primitives whose results are exact or correctly rounded, and folds.
 *
 * Each is defined on one register first, and 64-bit types then apply it to their halves. Where C
 * has no operator, one line of assembly serves all compilers, whose builtins differ. */
#ifndef INGOT_SIMD_ARITHMETIC_H
#define INGOT_SIMD_ARITHMETIC_H

#include "types.h"

#define V_UNARY(name, type, result)               \
    V_INLINE v##type v_##name##_##type(v##type a) \
    {                                             \
        return result;                            \
    }
#define V_BINARY(name, type, result)                         \
    V_INLINE v##type v_##name##_##type(v##type a, v##type b) \
    {                                                        \
        return result;                                       \
    }
#define V_COMPARE(name, type, result)                      \
    V_INLINE vbool v_##name##_##type(v##type a, v##type b) \
    {                                                      \
        return result;                                     \
    }
// NOLINTBEGIN(bugprone-macro-parentheses): assembly takes bare strings
#define V_INSTRUCTION(name, type, constraint, text)             \
    V_INLINE v##type v_##name##_##type(v##type a)               \
    {                                                           \
        v##type result;                                         \
        __asm__(text : "=" constraint(result) : constraint(a)); \
        return result;                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define V_DEFINE_WHERE(type, mask_type)                                   \
    V_INLINE v##type v_where_##type(mask_type mask, v##type a, v##type b) \
    {                                                                     \
        return (v##type)((mask & (mask_type)a) | (~mask & (mask_type)b)); \
    }
V_DEFINE_WHERE(bool, vbool)
V_DEFINE_WHERE(i32, vbool)
V_DEFINE_WHERE(f32, vbool)
V_DEFINE_WHERE(i64h, vi64h)
V_DEFINE_WHERE(f64h, vi64h)

// clang-format off
V_UNARY(not, bool, ~a)
V_BINARY(and, bool, a & b)
V_BINARY(or, bool, a | b)
V_BINARY(xor, bool, a ^ b)
V_COMPARE(eq, bool, ~(a ^ b))
V_COMPARE(ne, bool, a ^ b)

V_UNARY(not, i32, ~a)
V_BINARY(and, i32, a & b)
V_BINARY(or, i32, a | b)
V_BINARY(xor, i32, a ^ b)

V_UNARY(not, i64, ((vi64){~a.low, ~a.high}))
#define V_WIDE_OPERATOR(name, type, op) \
    V_BINARY(name, type, ((v##type){a.low op b.low, a.high op b.high}))
V_WIDE_OPERATOR(and, i64, &)
V_WIDE_OPERATOR(or, i64, |)
V_WIDE_OPERATOR(xor, i64, ^)

#define V_DEFINE_OPERATORS(type)  \
    V_UNARY(neg, type, -a)        \
    V_BINARY(add, type, a + b)    \
    V_BINARY(sub, type, a - b)    \
    V_BINARY(mul, type, a * b)    \
    V_COMPARE(eq, type, a == b)   \
    V_COMPARE(ne, type, a != b)   \
    V_COMPARE(lt, type, a < b)    \
    V_COMPARE(le, type, a <= b)
V_DEFINE_OPERATORS(i32)
V_DEFINE_OPERATORS(f32)
V_BINARY(div, f32, a / b)

#define V_WIDE_COMPARE(name, type, op) \
    V_COMPARE(name, type, v_i32_from_i64((vi64){(vi64h)(a.low op b.low), (vi64h)(a.high op b.high)}))
#define V_DEFINE_WIDE_OPERATORS(type)                \
    V_UNARY(neg, type, ((v##type){-a.low, -a.high})) \
    V_WIDE_OPERATOR(add, type, +)                    \
    V_WIDE_OPERATOR(sub, type, -)                    \
    V_WIDE_OPERATOR(mul, type, *)                    \
    V_WIDE_COMPARE(eq, type, ==)                     \
    V_WIDE_COMPARE(ne, type, !=)                     \
    V_WIDE_COMPARE(lt, type, <)                      \
    V_WIDE_COMPARE(le, type, <=)
V_DEFINE_WIDE_OPERATORS(i64)
V_DEFINE_WIDE_OPERATORS(f64)
V_WIDE_OPERATOR(div, f64, /)

#define V_DEFINE_INTEGER_ORDER(type)                  \
    V_UNARY(abs, type, v_where_##type(a < 0, -a, a))  \
    V_BINARY(min, type, v_where_##type(b < a, b, a))  \
    V_BINARY(max, type, v_where_##type(b > a, b, a))
// NOLINTBEGIN(bugprone-macro-parentheses): assembly takes bare strings
/* GCC keeps the comparison and the choice apart, which doubles the latency of a fold. */
#define V_ORDER(name, type, constraint, text)                                         \
    V_INLINE v##type v_##name##_##type(v##type a, v##type b)                          \
    {                                                                                 \
        v##type result;                                                               \
        __asm__(text : "=" constraint(result) : constraint(a), constraint(b));        \
        return result;                                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)
#define V_DEFINE_NATIVE_ORDER(type, constraint, least, greatest) \
    V_UNARY(abs, type, v_where_##type(a < 0, -a, a))             \
    V_ORDER(min, type, constraint, least)                        \
    V_ORDER(max, type, constraint, greatest)
#if defined(V_AVX)
V_DEFINE_NATIVE_ORDER(i32, "v", "vpminsd %2, %1, %0", "vpmaxsd %2, %1, %0")
#elif defined(V_NEON)
V_DEFINE_NATIVE_ORDER(i32, "w", "smin %0.4s, %1.4s, %2.4s", "smax %0.4s, %1.4s, %2.4s")
#else
V_DEFINE_INTEGER_ORDER(i32)
#endif
#if defined(V_AVX512)
V_DEFINE_NATIVE_ORDER(i64h, "v", "vpminsq %2, %1, %0", "vpmaxsq %2, %1, %0")
#else
V_DEFINE_INTEGER_ORDER(i64h)
#endif

/* at_most and at_least limit `a` to `b`, and return `a` if either is NaN. */
#ifdef V_AVX
#define V_LIMIT(name, type, op, instruction)                              \
    V_INLINE v##type v_##name##_##type(v##type a, v##type b)              \
    {                                                                     \
        v##type result;                                                   \
        __asm__(instruction " %1, %2, %0" : "=v"(result) : "v"(a), "v"(b)); \
        return result;                                                    \
    }
#else
#define V_LIMIT(name, type, op, instruction) V_BINARY(name, type, v_where_##type(b op a, b, a))
#endif

#define V_DEFINE_FLOAT_ORDER(type, bits, magnitude, suffix)                                \
    V_LIMIT(at_most, type, <, "vmin" suffix)                                               \
    V_LIMIT(at_least, type, >, "vmax" suffix)                                              \
    V_UNARY(abs, type, (v##type)((bits)a & (magnitude)))                                   \
    V_BINARY(copysign, type, (v##type)(((bits)a & (magnitude)) | ((bits)b & ~(magnitude)))) \
    V_BINARY(min, type, v_where_##type(b != b, b, v_at_most_##type(a, b)))                 \
    V_BINARY(max, type, v_where_##type(b != b, b, v_at_least_##type(a, b)))
V_DEFINE_FLOAT_ORDER(f32, vi32, INT32_MAX, "ps")
V_DEFINE_FLOAT_ORDER(f64h, vi64h, INT64_MAX, "pd")

#if defined(V_AVX)
#ifdef V_AVX512
#define V_ROUND "vrndscale"
#else
#define V_ROUND "vround"
#endif
#define V_DEFINE_ROUNDING(type, suffix)                             \
    V_INSTRUCTION(round, type, "v", V_ROUND suffix " $8, %1, %0")   \
    V_INSTRUCTION(floor, type, "v", V_ROUND suffix " $9, %1, %0")   \
    V_INSTRUCTION(ceil, type, "v", V_ROUND suffix " $10, %1, %0")   \
    V_INSTRUCTION(trunc, type, "v", V_ROUND suffix " $11, %1, %0")  \
    V_INSTRUCTION(sqrt, type, "v", "vsqrt" suffix " %1, %0")
V_DEFINE_ROUNDING(f32, "ps")
V_DEFINE_ROUNDING(f64h, "pd")
#elif defined(V_NEON)
#define V_DEFINE_ROUNDING(type, shape)                                  \
    V_INSTRUCTION(round, type, "w", "frintn %0" shape ", %1" shape)     \
    V_INSTRUCTION(floor, type, "w", "frintm %0" shape ", %1" shape)     \
    V_INSTRUCTION(ceil, type, "w", "frintp %0" shape ", %1" shape)      \
    V_INSTRUCTION(trunc, type, "w", "frintz %0" shape ", %1" shape)     \
    V_INSTRUCTION(sqrt, type, "w", "fsqrt %0" shape ", %1" shape)
V_DEFINE_ROUNDING(f32, ".4s")
V_DEFINE_ROUNDING(f64h, ".2d")
#else
/* Numbers from `whole` up have no fraction, so adding it rounds. */
#define V_ROOT(lane, root) root(a[lane])
#define V_DEFINE_ROUNDING(type, whole, EACH, root)                                                 \
    V_UNARY(round, type, v_where_##type(v_abs_##type(a) < (whole),                                 \
                             v_copysign_##type(v_abs_##type(a) + (whole) - (whole), a), a))        \
    V_UNARY(floor, type, v_where_##type(v_round_##type(a) > a, v_round_##type(a) - 1,              \
                                        v_round_##type(a)))                                        \
    V_UNARY(ceil, type, -v_floor_##type(-a))                                                       \
    V_UNARY(trunc, type, v_copysign_##type(v_floor_##type(v_abs_##type(a)), a))                    \
    V_UNARY(sqrt, type, ((v##type){EACH(V_ROOT, root)}))
V_DEFINE_ROUNDING(f32, 0x1p23F, V_EACH, __builtin_sqrtf)
V_DEFINE_ROUNDING(f64h, 0x1p52, V_EACH_HALF, __builtin_sqrt)
#endif

#define V_WIDE_UNARY(name, type) \
    V_UNARY(name, type, ((v##type){v_##name##_##type##h(a.low), v_##name##_##type##h(a.high)}))
#define V_WIDE_BINARY(name, type)                                      \
    V_BINARY(name, type, ((v##type){v_##name##_##type##h(a.low, b.low), \
                                    v_##name##_##type##h(a.high, b.high)}))
V_WIDE_UNARY(abs, i64)
V_WIDE_BINARY(min, i64)
V_WIDE_BINARY(max, i64)
V_WIDE_UNARY(abs, f64)
V_WIDE_UNARY(round, f64)
V_WIDE_UNARY(floor, f64)
V_WIDE_UNARY(ceil, f64)
V_WIDE_UNARY(trunc, f64)
V_WIDE_UNARY(sqrt, f64)
V_WIDE_BINARY(min, f64)
V_WIDE_BINARY(max, f64)
V_WIDE_BINARY(copysign, f64)
// clang-format on

#define V_DEFINE_WIDE_WHERE(type)                                       \
    V_INLINE v##type v_where_##type(vbool mask, v##type a, v##type b)   \
    {                                                                   \
        vi64 wide = v_widen_mask(mask);                                 \
        return (v##type){v_where_##type##h(wide.low, a.low, b.low),     \
                         v_where_##type##h(wide.high, a.high, b.high)}; \
    }
V_DEFINE_WIDE_WHERE(i64)
V_DEFINE_WIDE_WHERE(f64)

/* a * b + c, rounded once where the instruction set can. */
#if defined(V_AVX) || defined(V_NEON)
#if __has_builtin(__builtin_elementwise_fma)
#define V_FMA(suffix, shape) (c = __builtin_elementwise_fma(a, b, c))
#elif defined(V_AVX512)
#define V_FMA(suffix, shape) (c = __builtin_ia32_vfmadd##suffix##512_mask(a, b, c, -1, 4))
#elif defined(V_AVX2)
#define V_FMA(suffix, shape) (c = __builtin_ia32_vfmadd##suffix##256(a, b, c))
#else
#define V_FMA(suffix, shape) \
    __asm__("fmla %0" shape ", %1" shape ", %2" shape : "+w"(c) : "w"(a), "w"(b))
#endif
#else
#define V_FMA(suffix, shape) (c = a * b + c)
#endif

V_INLINE vf32 v_fma_f32(vf32 a, vf32 b, vf32 c)
{
    V_FMA(ps, ".4s");
    return c;
}

V_INLINE vf64h v_fma_f64h(vf64h a, vf64h b, vf64h c)
{
    V_FMA(pd, ".2d");
    return c;
}

V_INLINE vf64 v_fma_f64(vf64 a, vf64 b, vf64 c)
{
    return (vf64){v_fma_f64h(a.low, b.low, c.low), v_fma_f64h(a.high, b.high, c.high)};
}

/* For what no instruction set does in vectors: `result` is in terms of the scalars x and y. */
#define V_BINARY_BY_LANE(name, type, scalar, result)          \
    V_OUTLINE v##type v_##name##_##type(v##type a, v##type b) \
    {                                                         \
        for (int lane = 0; lane < V_LANES; lane++) {          \
            scalar x = V_ARRAY(scalar, a)[lane];              \
            scalar y = V_ARRAY(scalar, b)[lane];              \
            V_ARRAY(scalar, a)[lane] = result;                \
        }                                                     \
        return a;                                             \
    }

/* A fold combines lanes that are V_LANES / 2 apart, then V_LANES / 4 apart, and so on. */
#define V_PARTNER(lane, distance) (((lane) ^ (distance)) % V_LANES)
#define V_FOLD_STEP(combine, v, distance) \
    if ((distance) < V_LANES)             \
    (v) = combine(v, (__typeof__(v))V_SHUFFLE((vi32)(v), (vi32)(v), V_PARTNER, distance))

#define V_DEFINE_FOLD(name, type)                      \
    V_INLINE v##type v_fold_##name##_##type(v##type v) \
    {                                                  \
        V_FOLD_STEP(v_##name##_##type, v, 8);          \
        V_FOLD_STEP(v_##name##_##type, v, 4);          \
        V_FOLD_STEP(v_##name##_##type, v, 2);          \
        V_FOLD_STEP(v_##name##_##type, v, 1);          \
        return v_splat_##type(v[0]);                   \
    }
/* Distances count 32-bit lanes, and v_fold_<name>_<type>h combines two halves. */
#define V_DEFINE_WIDE_FOLD(name, type)                                                        \
    V_BINARY(fold_##name, type##h, (v_##name##_##type((v##type){a, a}, (v##type){b, b}).low)) \
    V_INLINE v##type v_fold_##name##_##type(v##type v)                                        \
    {                                                                                         \
        v##type##h half = v_fold_##name##_##type##h(v.low, v.high);                           \
        V_FOLD_STEP(v_fold_##name##_##type##h, half, 8);                                      \
        V_FOLD_STEP(v_fold_##name##_##type##h, half, 4);                                      \
        V_FOLD_STEP(v_fold_##name##_##type##h, half, 2);                                      \
        return v_splat_##type(half[0]);                                                       \
    }
#define V_DEFINE_NUMBER_FOLDS(name) \
    V_DEFINE_FOLD(name, i32)        \
    V_DEFINE_FOLD(name, f32)        \
    V_DEFINE_WIDE_FOLD(name, i64)   \
    V_DEFINE_WIDE_FOLD(name, f64)
V_DEFINE_NUMBER_FOLDS(add)
V_DEFINE_NUMBER_FOLDS(mul)
V_DEFINE_NUMBER_FOLDS(min)
V_DEFINE_NUMBER_FOLDS(max)
V_DEFINE_FOLD(and, i32)
V_DEFINE_FOLD(or, i32)
V_DEFINE_WIDE_FOLD(and, i64)
V_DEFINE_WIDE_FOLD(or, i64)
V_UNARY(fold_and, bool, v_splat_bool(!v_any(~a)))
V_UNARY(fold_or, bool, v_splat_bool(v_any(a)))

#endif
