/* types.h: vectors of V_LANES lanes, and moving values between their lanes. */
#ifndef INGOT_SIMD_TYPES_H
#define INGOT_SIMD_TYPES_H

#include <stdint.h>

/* Without one of these instruction sets the code is portable, and tests may choose its width. */
#if defined(V_PORTABLE_LANES)
#define V_LANES V_PORTABLE_LANES
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define V_AVX
#if defined(__AVX512F__) && defined(__AVX512DQ__) && defined(__AVX512BW__) && defined(__AVX512VL__)
#define V_AVX512
#define V_LANES 16
#else
#define V_AVX2
#define V_LANES 8
#endif
#elif defined(__aarch64__)
#define V_NEON
#define V_LANES 4
#else
#define V_LANES 4
#endif

#define V_INLINE static inline __attribute__((always_inline, unused))
#define V_OUTLINE static __attribute__((noinline, unused))
#define V_RARELY(condition) __builtin_expect(!!(condition), 0)

/* V_EACH(F, x) is F(0, x), F(1, x) and so on, for every lane. V_EACH_HALF stops half way. */
#define V_EACH_2(F, x) F(0, x), F(1, x)
#define V_EACH_4(F, x) V_EACH_2(F, x), F(2, x), F(3, x)
#define V_EACH_8(F, x) V_EACH_4(F, x), F(4, x), F(5, x), F(6, x), F(7, x)
#define V_EACH_16(F, x) \
    V_EACH_8(F, x), F(8, x), F(9, x), F(10, x), F(11, x), F(12, x), F(13, x), F(14, x), F(15, x)
#if V_LANES == 16
#define V_EACH V_EACH_16
#define V_EACH_HALF V_EACH_8
#elif V_LANES == 8
#define V_EACH V_EACH_8
#define V_EACH_HALF V_EACH_4
#else
#define V_EACH V_EACH_4
#define V_EACH_HALF V_EACH_2
#endif
#define V_SAME(lane, x) (x)
#define V_PLUS(lane, x) ((lane) + (x))

#define V_REGISTER __attribute__((vector_size(4 * V_LANES)))
typedef int32_t vi32 V_REGISTER;
typedef uint32_t vu32 V_REGISTER;
typedef float vf32 V_REGISTER;
typedef vi32 vbool; /* 0 or -1 */

/* GCC scalarises vectors wider than a register, so 64-bit lanes come as two halves. */
typedef int64_t vi64h V_REGISTER;
typedef uint64_t vu64h V_REGISTER;
typedef double vf64h V_REGISTER;
typedef struct {
    vi64h low, high;
} vi64;
typedef struct {
    vf64h low, high;
} vf64;

/* Lane l of the result is lane INDEX(l, x) of the vi32 `a` followed by the vi32 `b`. */
#ifdef __clang__
#define V_SHUFFLE(a, b, INDEX, x) __builtin_shufflevector(a, b, V_EACH(INDEX, x))
#else
#define V_SHUFFLE(a, b, INDEX, x) __builtin_shuffle(a, b, (vi32){V_EACH(INDEX, x)})
#endif

/* The lanes of a vector variable as an array. */
#define V_ARRAY(scalar, variable) ((scalar *)&(variable))

/* Lanes leave a vector more quickly through memory than one by one. */
#define V_IN_MEMORY(variable) __asm__("" : "+m"(variable))

/* The value that has the bits of `value`, which is of type `from`. */
#define V_PUN(to, from, value) \
    (((union {                 \
         from given;           \
         to taken;             \
     }){value})                \
         .taken)

#define V_DEFINE_SPLAT(type, scalar, EACH)    \
    V_INLINE v##type v_splat_##type(scalar x) \
    {                                         \
        return (v##type){EACH(V_SAME, x)};    \
    }                                         \
    V_INLINE scalar v_first_##type(v##type v) \
    {                                         \
        return v[0];                          \
    }
V_DEFINE_SPLAT(i32, int32_t, V_EACH)
V_DEFINE_SPLAT(f32, float, V_EACH)
V_DEFINE_SPLAT(i64h, int64_t, V_EACH_HALF)
V_DEFINE_SPLAT(f64h, double, V_EACH_HALF)

#define V_DEFINE_WIDE_SPLAT(type, scalar)                             \
    V_INLINE v##type v_splat_##type(scalar x)                         \
    {                                                                 \
        return (v##type){v_splat_##type##h(x), v_splat_##type##h(x)}; \
    }                                                                 \
    V_INLINE scalar v_first_##type(v##type v)                         \
    {                                                                 \
        return v.low[0];                                              \
    }
V_DEFINE_WIDE_SPLAT(i64, int64_t)
V_DEFINE_WIDE_SPLAT(f64, double)

V_INLINE vbool v_splat_bool(int x)
{
    return v_splat_i32(x ? -1 : 0);
}

V_INLINE int v_first_bool(vbool v)
{
    return v[0] & 1;
}

#define V_DEFINE_BITS(type, scalar, pattern)                 \
    V_INLINE v##type v_bits_##type(pattern bits)             \
    {                                                        \
        return v_splat_##type(V_PUN(scalar, pattern, bits)); \
    }
V_DEFINE_BITS(bool, int32_t, uint32_t)
V_DEFINE_BITS(i32, int32_t, uint32_t)
V_DEFINE_BITS(f32, float, uint32_t)
V_DEFINE_BITS(i64, int64_t, uint64_t)
V_DEFINE_BITS(f64, double, uint64_t)

V_INLINE vbool v_lanes_below(int n)
{
    return (vi32){V_EACH(V_PLUS, 0)} < n;
}

/* start + lane * stride */
V_INLINE vi64 v_ramp(int64_t start, int64_t stride)
{
    vi64h steps = (vi64h){V_EACH_HALF(V_PLUS, 0)} * stride;
    return (vi64){steps + start, steps + (start + V_LANES / 2 * stride)};
}

V_INLINE int v_any(vbool mask)
{
#if defined(V_AVX512)
    return __builtin_ia32_cvtd2mask512(mask) != 0;
#elif defined(V_AVX2)
    return __builtin_ia32_movmskps256((vf32)mask) != 0;
#else
    int64_t any = 0;
    for (int pair = 0; pair < V_LANES / 2; pair++)
        any |= ((vi64h)mask)[pair];
    return any != 0;
#endif
}

/* The low 32 bits of each lane. */
#define V_EVEN(lane, x) (2 * (lane))
V_INLINE vi32 v_i32_from_i64(vi64 v)
{
#if defined(V_AVX2) && !defined(__clang__)
    /* GCC would spend three instructions, two of which cross the halves. */
    vf32 mixed = __builtin_ia32_shufps256((vf32)v.low, (vf32)v.high, 0x88);
    return (vi32)__builtin_shuffle((vi64h)mixed, (vi64h){0, 2, 1, 3});
#else
    return V_SHUFFLE((vi32)v.low, (vi32)v.high, V_EVEN, 0);
#endif
}

#define V_TWICE(lane, start) ((lane) / 2 + (start))
V_INLINE vi64 v_widen_mask(vbool mask)
{
    return (vi64){(vi64h)V_SHUFFLE(mask, mask, V_TWICE, 0),
                  (vi64h)V_SHUFFLE(mask, mask, V_TWICE, V_LANES / 2)};
}

#endif
