/* convert.h: casts between the value types, and to and from the narrow types of memory. */
#ifndef INGOT_SIMD_CONVERT_H
#define INGOT_SIMD_CONVERT_H

#include "arithmetic.h"

/* Lanes as narrow types lie in memory. */
typedef uint8_t vu8 __attribute__((vector_size(V_LANES)));
typedef uint16_t vu16 __attribute__((vector_size(2 * V_LANES)));

/* The 32-bit lanes that match one half of a 64-bit vector. */
typedef int32_t vi32h __attribute__((vector_size(2 * V_LANES)));
typedef float vf32h __attribute__((vector_size(2 * V_LANES)));

#define V_CAST(to, from, result)                   \
    V_INLINE v##to v_##to##_from_##from(v##from a) \
    {                                              \
        return result;                             \
    }

/* GCC widens in small pieces, or lane by lane, unless it is given the instruction. */
#if defined(V_AVX) && !defined(__clang__)
#define V_EXTEND(wide, narrow, x86, arm) __asm__(x86 " %1, %0" : "=v"(wide) : "v"(narrow))
#elif defined(V_NEON) && !defined(__clang__)
#define V_EXTEND(wide, narrow, x86, arm) __asm__(arm : "=w"(wide) : "w"(narrow))
#else
#define V_EXTEND(wide, narrow, x86, arm) (wide) = __builtin_convertvector(narrow, __typeof__(wide))
#endif

#define V_DEFINE_EXTENSION(to, from, x86, arm)     \
    V_INLINE v##to v_##to##_from_##from(v##from a) \
    {                                              \
        v##to result;                              \
        V_EXTEND(result, a, x86, arm);             \
        return result;                             \
    }
V_DEFINE_EXTENSION(i32, u16, "vpmovzxwd", "uxtl %0.4s, %1.4h")
V_DEFINE_EXTENSION(i32, u8, "vpmovzxbd", "uxtl %0.8h, %1.8b\n uxtl %0.4s, %0.4h")
V_DEFINE_EXTENSION(i64h, i32h, "vpmovsxdq", "sxtl %0.2d, %1.2s")
V_DEFINE_EXTENSION(f64h, i32h, "vcvtdq2pd", "sxtl %0.2d, %1.2s\n scvtf %0.2d, %0.2d")
V_DEFINE_EXTENSION(f64h, f32h, "vcvtps2pd", "fcvtl %0.2d, %1.2s")

#define V_AT(lane, start) a[(lane) + (start)]
#define V_WIDEN(to, from)                                                  \
    ((v##to){v_##to##h_from_##from##h((v##from##h){V_EACH_HALF(V_AT, 0)}), \
             v_##to##h_from_##from##h((v##from##h){V_EACH_HALF(V_AT, V_LANES / 2)})})

/* GCC 12 crashes if it sees through to a splat of loaded bits, and then halves that in a loop. */
V_INLINE vf64 v_f64_from_f32(vf32 a)
{
#if defined(V_AVX)
    __asm__("" : "+v"(a));
#elif defined(V_NEON)
    __asm__("" : "+w"(a));
#endif
    return V_WIDEN(f64, f32);
}

#define V_OF(lane, vector) (vector)[lane]
#define V_DEFINE_HALVING(name, to, from)                                 \
    V_INLINE v##to name(v##from a)                                       \
    {                                                                    \
        v##to##h low = __builtin_convertvector(a.low, v##to##h);         \
        v##to##h high = __builtin_convertvector(a.high, v##to##h);       \
        return (v##to){V_EACH_HALF(V_OF, low), V_EACH_HALF(V_OF, high)}; \
    }
V_DEFINE_HALVING(v_f32_from_f64, f32, f64)
V_DEFINE_HALVING(v_fitting_i32_from_f64, i32, f64)

#ifdef __aarch64__
/* Clang's vector conversion goes through double, and so rounds twice. */
V_INLINE float v_nearest_float(int64_t x)
{
    float result;
    __asm__("scvtf %s0, %x1" : "=w"(result) : "r"(x));
    return result;
}
#define V_NEAREST(lane, x) v_nearest_float(V_ARRAY(int64_t, a)[lane])
V_CAST(f32, i64, ((vf32){V_EACH(V_NEAREST, 0)}))
#else
V_DEFINE_HALVING(v_f32_from_i64, f32, i64)
#endif

#define V_CONVERT_HALVES(to) \
    ((v##to){__builtin_convertvector(a.low, v##to##h), __builtin_convertvector(a.high, v##to##h)})

// clang-format off
V_CAST(i64, i32, V_WIDEN(i64, i32))
V_CAST(f32, i32, __builtin_convertvector(a, vf32))
V_CAST(f64, i32, V_WIDEN(f64, i32))
V_CAST(f64, i64, V_CONVERT_HALVES(f64))

V_CAST(bool, i32, a != 0)
V_CAST(bool, f32, a != 0)
V_CAST(bool, i64, v_ne_i64(a, v_splat_i64(0)))
V_CAST(bool, f64, v_ne_f64(a, v_splat_f64(0)))
V_CAST(i32, bool, a & 1)
V_CAST(f32, bool, (vf32)(a & (vi32)v_splat_f32(1)))
V_CAST(i64, bool, v_i64_from_i32(a & 1))
V_CAST(f64, bool, v_f64_from_i32(a & 1))
// clang-format on

/* C leaves NaN and floats out of range undefined, and PyTorch gives what the processor does: the
 * least integer on x86, and on Arm the nearest integer, or 0 for NaN. */
#ifdef __aarch64__
#define V_OUT_OF_RANGE(to, from, greatest)                             \
    v_where_##to(                                                      \
        v_lt_##from(v_splat_##from(0), given), v_splat_##to(greatest), \
        v_where_##to(v_eq_##from(given, given), v_splat_##to(~(greatest)), v_splat_##to(0)))
#else
#define V_OUT_OF_RANGE(to, from, greatest) v_splat_##to(~(greatest))
#endif
#define V_DEFINE_TRUNCATION(to, from, limit, greatest, converted)                 \
    V_INLINE v##to v_##to##_from_##from(v##from given)                            \
    {                                                                             \
        vbool fits = v_lt_##from(v_abs_##from(given), v_splat_##from(limit));     \
        v##from a = v_where_##from(fits, given, v_splat_##from(0));               \
        return v_where_##to(fits, converted, V_OUT_OF_RANGE(to, from, greatest)); \
    }
V_DEFINE_TRUNCATION(i32, f32, 0x1p31F, INT32_MAX, __builtin_convertvector(a, vi32))
V_DEFINE_TRUNCATION(i32, f64, 0x1p31, INT32_MAX, v_fitting_i32_from_f64(a))
V_DEFINE_TRUNCATION(i64, f64, 0x1p63, INT64_MAX, V_CONVERT_HALVES(i64))
V_CAST(i64, f32, v_i64_from_f64(v_f64_from_f32(a)))

/* GCC vectorises a narrowing only if it halves the width. */
// clang-format off
V_CAST(u16, i32, __builtin_convertvector(a, vu16))
// clang-format on

V_INLINE vu8 v_u8_from_i32(vi32 a)
{
#if defined(V_AVX2) && !defined(__clang__)
    /* Bytes move only within a 128-bit half, so the two groups of four are joined afterwards. */
    vi32 groups;
    __asm__("vpshufb %2, %1, %0" : "=x"(groups) : "x"(a), "x"(v_splat_i32(0x0c080400)));
    vi64h joined = (vi64h)__builtin_shuffle(groups, (vi32){0, 4, 0, 4, 0, 4, 0, 4});
    return (vu8)joined[0];
#else
    return __builtin_convertvector(v_u16_from_i32(a), vu8);
#endif
}

V_INLINE vi32 v_narrow_u8(vi32 v)
{
    return v & 0xff;
}

V_INLINE vi32 v_narrow_i8(vi32 v)
{
    return (vi32)((vu32)v << 24) >> 24;
}

V_INLINE vi32 v_narrow_i16(vi32 v)
{
    return (vi32)((vu32)v << 16) >> 16;
}

/* Rounds away the low `count` bits, ties to even. */
V_INLINE vu32 v_round_off(vu32 bits, int count)
{
    return (bits + ((1U << (count - 1)) - 1) + (bits >> count & 1)) >> count;
}

V_INLINE vf32 v_narrow_bf16(vf32 v)
{
    return v_where_f32(v == v, (vf32)(v_round_off((vu32)v, 16) << 16), v_bits_f32(0x7fc00000));
}

V_INLINE vf32 v_decode_f16(vu16 bits)
{
    vf32 result;
#if defined(V_AVX)
    __asm__("vcvtph2ps %1, %0" : "=v"(result) : "v"(bits));
#elif defined(V_NEON)
    __asm__("fcvtl %0.4s, %1.4h" : "=w"(result) : "w"(bits));
#else
    vi32 wide = v_i32_from_u16(bits);
    vi32 magnitude = wide & 0x7fff;
    vi32 rebiased = (magnitude << 13) + ((127 - 15) << 23);
    result = (vf32)(rebiased | ((magnitude >= 0x7c00) & 0x7f800000));
    result = v_where_f32(magnitude < 0x400, v_f32_from_i32(magnitude) * 0x1p-24F, result);
    result = v_copysign_f32(result, (vf32)((vu32)wide << 16));
#endif
    return result;
}

V_INLINE vu16 v_encode_f16(vf32 v)
{
    vu16 result;
#if defined(V_AVX)
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(result) : "v"(v));
#elif defined(V_NEON)
    __asm__("fcvtn %0.4h, %1.4s" : "=w"(result) : "w"(v));
#else
    vf32 size = v_at_most_f32(v_abs_f32(v), v_splat_f32(0x1p16F));
    vi32 normal = (vi32)v_round_off((vu32)size - ((127 - 15) << 23), 13);
    /* Floats just above 0.5 are spaced as denormal halves are. */
    vi32 denormal = (vi32)(size + 0.5F) - (vi32)v_splat_f32(0.5F);
    vi32 bits = v_where_i32(size < 0x1p-14F, denormal, normal);
    bits = v_where_i32(v == v, bits, v_splat_i32(0x7e00));
    result = v_u16_from_i32(bits | ((vi32)v >> 16 & 0x8000));
#endif
    return result;
}

V_INLINE vf32 v_narrow_f16(vf32 v)
{
    return v_decode_f16(v_encode_f16(v));
}

#define V_REINTERPRET(name, to, from, result) \
    V_INLINE v##to v_##name(v##from a)        \
    {                                         \
        return result;                        \
    }
// clang-format off
V_REINTERPRET(to_bits_f16, i32, f32, v_i32_from_u16(v_encode_f16(a)))
V_REINTERPRET(to_bits_bf16, i32, f32, v_where_i32(a == a, (vi32)v_round_off((vu32)a, 16), v_splat_i32(0x7fc0)))
V_REINTERPRET(to_bits_f32, i32, f32, (vi32)a)
V_REINTERPRET(to_bits_f64, i64, f64, ((vi64){(vi64h)a.low, (vi64h)a.high}))
V_REINTERPRET(from_bits_f32, f32, i32, (vf32)a)
V_REINTERPRET(from_bits_f64, f64, i64, ((vf64){(vf64h)a.low, (vf64h)a.high}))
// clang-format on

#endif
