/* access.h: loads, stores, gathers and scatters for every stored type.
 *
 * Lane l is element l * stride of `p`, plus its offset if there are offsets. Only the first n lanes
 * are valid, and 1 <= n <= V_LANES. The others load a copy of lane 0 and store nothing. Stores
 * happen in lane order. Moving bits depends only on their width; each type adds its encoding. */
#ifndef INGOT_SIMD_ACCESS_H
#define INGOT_SIMD_ACCESS_H

#include "convert.h"

/* An index counts from the end if it is negative, and is clamped so that it cannot stray. */
V_INLINE int64_t v_index_one(int64_t i, int64_t size, int64_t stride)
{
    int64_t index = i < 0 ? i + size : i;
    index = index < size ? index : size - 1;
    return (index < 0 ? 0 : index) * stride;
}

V_INLINE vi64 v_index(vi64 i, int64_t size, int64_t stride)
{
    vi64 index = {i.low + ((i.low < 0) & size), i.high + ((i.high < 0) & size)};
    index = v_max_i64(v_min_i64(index, v_splat_i64(size - 1)), v_splat_i64(0));
    return stride == 1 ? index : v_mul_i64(index, v_splat_i64(stride));
}

/* The vector whose lane l is ELEMENT(l, 0). */
#define V_BUILD(type, ELEMENT) ((v##type){V_EACH(ELEMENT, 0)})
#define V_BUILD_WIDE(type, ELEMENT) \
    ((v##type){{V_EACH_HALF(ELEMENT, 0)}, {V_EACH_HALF(ELEMENT, V_LANES / 2)}})
#define V_VALID(lane) ((lane) < n ? (lane) : 0)
#define V_LEADING(lane, start) p[0]
#define V_STRIDED(lane, start) p[((lane) + (start)) * stride]
#define V_RAGGED(lane, start) p[V_VALID((lane) + (start)) * stride]
#define V_GATHERED(lane, start) p[at[(lane) + (start)]]
#define V_SPREAD(lane, x) (p[(lane) * stride] = V_ARRAY(__typeof__(*p), bits)[lane])

/* Where each lane's element lies. */
V_INLINE vi64 v_places(int64_t stride, int n, vi64 offsets)
{
    vi64 places = v_add_i64(offsets, v_ramp(0, stride));
    return n == V_LANES ? places
                        : v_where_i64(v_lanes_below(n), places, v_splat_i64(offsets.low[0]));
}

#define V_DEFINE_COLLECT(name, type, scalar, BUILD)                           \
    V_OUTLINE v##type name(const scalar *p, int64_t stride, int n)            \
    {                                                                         \
        return n == V_LANES ? BUILD(type, V_STRIDED) : BUILD(type, V_RAGGED); \
    }
V_DEFINE_COLLECT(v_collect_u8, u8, uint8_t, V_BUILD)
V_DEFINE_COLLECT(v_collect_u16, u16, uint16_t, V_BUILD)
V_DEFINE_COLLECT(v_collect_any_i32, i32, int32_t, V_BUILD)
V_DEFINE_COLLECT(v_collect_i64, i64, int64_t, V_BUILD_WIDE)

/* Whole vectors in memory. GCC would copy a pair of halves through the stack. */
#define V_LOOSE(type)                           \
    struct __attribute__((packed, may_alias)) { \
        v##type lanes;                          \
    }
#define V_DEFINE_WHOLE(type)                                  \
    typedef V_LOOSE(type) v_loose_##type;                     \
    V_INLINE v##type v_read_whole_##type(const void *p)       \
    {                                                         \
        return ((const v_loose_##type *)p)->lanes;            \
    }                                                         \
    V_INLINE void v_write_whole_##type(void *p, v##type bits) \
    {                                                         \
        ((v_loose_##type *)p)->lanes = bits;                  \
    }
V_DEFINE_WHOLE(u8)
V_DEFINE_WHOLE(u16)
V_DEFINE_WHOLE(i32)
V_DEFINE_WHOLE(i64h)

V_INLINE vi64 v_read_whole_i64(const void *p)
{
    return (vi64){v_read_whole_i64h(p), v_read_whole_i64h((const int64_t *)p + V_LANES / 2)};
}

V_INLINE void v_write_whole_i64(void *p, vi64 bits)
{
    v_write_whole_i64h(p, bits.low);
    v_write_whole_i64h((int64_t *)p + V_LANES / 2, bits.high);
}

/* The first n of a run of lanes. */
V_INLINE vi32 v_read_first_i32(const int32_t *p, int n)
{
#if defined(V_AVX512)
    return __builtin_ia32_loaddqusi512_mask(p, v_splat_i32(*p), (uint16_t)((1U << n) - 1));
#elif defined(V_AVX2)
    vbool valid = v_lanes_below(n);
    return __builtin_ia32_maskloadd256((const void *)p, valid) | (~valid & *p);
#else
    return v_collect_any_i32(p, 1, n);
#endif
}

#ifdef V_AVX512
typedef char v_chars __attribute__((vector_size(V_LANES)));
typedef short v_shorts __attribute__((vector_size(2 * V_LANES)));
#define V_FIRST_LANES(n) ((uint16_t)((1U << (n)) - 1))

V_INLINE vu8 v_read_first_u8(const uint8_t *p, int n)
{
    return (vu8)__builtin_ia32_loaddquqi128_mask((const void *)p, (v_chars){0} + (char)*p,
                                                 V_FIRST_LANES(n));
}

V_INLINE vu16 v_read_first_u16(const uint16_t *p, int n)
{
    return (vu16)__builtin_ia32_loaddquhi256_mask((const void *)p, (v_shorts){0} + (short)*p,
                                                  V_FIRST_LANES(n));
}

V_INLINE vi64 v_read_first_i64(const int64_t *p, int n)
{
    const uint32_t words = (uint32_t)((1ULL << 2 * n) - 1);
    const vi32 first = (vi32)v_splat_i64h(*p);
    vi64 lanes = {(vi64h)__builtin_ia32_loaddqusi512_mask((const void *)p, first, (uint16_t)words),
                  (vi64h)first};
    if (n > V_LANES / 2)
        lanes.high = (vi64h)__builtin_ia32_loaddqusi512_mask((const void *)(p + V_LANES / 2), first,
                                                             (uint16_t)(words >> V_LANES));
    return lanes;
}

V_INLINE void v_write_first_u8(uint8_t *p, int n, vu8 bits)
{
    __builtin_ia32_storedquqi128_mask((void *)p, (v_chars)bits, V_FIRST_LANES(n));
}

V_INLINE void v_write_first_u16(uint16_t *p, int n, vu16 bits)
{
    __builtin_ia32_storedquhi256_mask((void *)p, (v_shorts)bits, V_FIRST_LANES(n));
}

V_INLINE void v_write_first_i32(int32_t *p, int n, vi32 bits)
{
    __builtin_ia32_storedqusi512_mask((void *)p, bits, V_FIRST_LANES(n));
}

V_INLINE void v_write_first_i64(int64_t *p, int n, vi64 bits)
{
    const uint32_t words = (uint32_t)((1ULL << 2 * n) - 1);
    __builtin_ia32_storedqusi512_mask((void *)p, (vi32)bits.low, (uint16_t)words);
    if (n > V_LANES / 2)
        __builtin_ia32_storedqusi512_mask((void *)(p + V_LANES / 2), (vi32)bits.high,
                                          (uint16_t)(words >> V_LANES));
}

/* With masks, a run of any length is one instruction. */
#define V_IS_CHEAP_RUN(n) 1
#define V_WRITE_FIRST(type, p, n, bits) v_write_first_##type(p, n, bits)
#define V_READ_FIRST(type)                                   \
    if (stride == 1 && !(__builtin_constant_p(n) && n == 1)) \
    return v_read_first_##type(p, n)
#else
#define V_IS_CHEAP_RUN(n) __builtin_constant_p(n)
#define V_WRITE_FIRST(type, p, n, bits) __builtin_memcpy(p, &(bits), (unsigned)(n) * sizeof *(p))
#define V_READ_FIRST(type)
#endif

/* Points and pixels have three or four parts. The last vector that is read ends at the last lane.
 */
#define V_THIRD(lane, x) (3 * (lane) < 2 * V_LANES ? 3 * (lane) : 0)
#define V_LAST_THIRDS(lane, x) (3 * (lane) < 2 * V_LANES ? (lane) : 3 * (lane) - V_LANES + 2)
V_INLINE vi32 v_read_thirds_i32(const int32_t *p)
{
    vi32 first = V_SHUFFLE(v_read_whole_i32(p), v_read_whole_i32(p + V_LANES), V_THIRD, 0);
    return V_SHUFFLE(first, v_read_whole_i32(p + V_LANES + V_LANES - 2), V_LAST_THIRDS, 0);
}

#define V_QUARTER(lane, late) (4 * (lane) % (2 * V_LANES) + (late))
#define V_HALVES(lane, x) ((lane) + ((lane) >= V_LANES / 2) * V_LANES)
V_INLINE vi32 v_read_quarters_i32(const int32_t *p)
{
    const int32_t *rest = p + V_LANES + V_LANES - 3;
    vi32 low = V_SHUFFLE(v_read_whole_i32(p), v_read_whole_i32(p + V_LANES), V_QUARTER, 0);
    vi32 high = V_SHUFFLE(v_read_whole_i32(rest), v_read_whole_i32(rest + V_LANES), V_QUARTER, 3);
    return V_SHUFFLE(low, high, V_HALVES, 0);
}

V_OUTLINE vi32 v_collect_i32(const int32_t *p, int64_t stride, int n)
{
    if (stride == 3 && n == V_LANES)
        return v_read_thirds_i32(p);
    if (stride == 4 && n == V_LANES)
        return v_read_quarters_i32(p);
    return stride == 1 ? v_read_first_i32(p, n) : v_collect_any_i32(p, stride, n);
}

/* The parts of complex numbers lie in every other element, so that stride has no call either.
 * V_ALTERNATE takes every other lane, if the second vector starts at the first one's last lane. */
#define V_ALTERNATE(lane, x) (2 * (lane) + ((lane) >= V_LANES / 2))
#define V_WRITE_ALTERNATE(lane, x) (p[(int64_t)2 * (lane)] = bits[lane])
#define V_READ_PARTS                       \
    if (__builtin_constant_p(n) && n == 1) \
        return v_splat_i32(*p);            \
    if (V_IS_CHEAP_RUN(n) && stride == 1)  \
        return v_read_first_i32(p, n);     \
    if (stride == 2 && n == V_LANES)       \
    return V_SHUFFLE(v_read_whole_i32(p), v_read_whole_i32(p + V_LANES - 1), V_ALTERNATE, 0)
#define V_WIDE_ALTERNATE(lane, x) (2 * (lane) - (lane) % 2 + 2 * ((lane) >= V_LANES / 2))
#define V_WIDE_PARTS(p)                                                             \
    (vi64h) V_SHUFFLE(v_read_whole_i32(p), v_read_whole_i32((p) + V_LANES / 2 - 1), \
                      V_WIDE_ALTERNATE, 0)
#define V_READ_WIDE_PARTS            \
    V_READ_FIRST(i64);               \
    if (stride == 2 && n == V_LANES) \
    return ((vi64){V_WIDE_PARTS(p), V_WIDE_PARTS(p + V_LANES)})
#define V_WRITE_PARTS                 \
    if (stride == 2 && n == V_LANES)  \
        V_EACH(V_WRITE_ALTERNATE, 0); \
    else

#define V_DEFINE_MOVES(type, scalar, BUILD, READ_PARTS, WRITE_PARTS)                  \
    V_INLINE v##type v_read_##type(const scalar *p, int64_t stride, int n)            \
    {                                                                                 \
        if (__builtin_expect(stride == 1 && n == V_LANES, 1))                         \
            return v_read_whole_##type(p);                                            \
        READ_PARTS;                                                                   \
        return stride == 0 ? BUILD(type, V_LEADING) : v_collect_##type(p, stride, n); \
    }                                                                                 \
    V_OUTLINE void v_spread_##type(scalar p[], int64_t stride, int n, v##type bits)   \
    {                                                                                 \
        V_IN_MEMORY(bits);                                                            \
        if (n == V_LANES)                                                             \
            V_EACH(V_SPREAD, 0);                                                      \
        else                                                                          \
            for (int lane = 0; lane < n; lane++)                                      \
                V_SPREAD(lane, 0);                                                    \
    }                                                                                 \
    V_INLINE void v_write_##type(scalar p[], int64_t stride, int n, v##type bits)     \
    {                                                                                 \
        if (__builtin_expect(stride == 1 && n == V_LANES, 1))                         \
            v_write_whole_##type(p, bits);                                            \
        else if (__builtin_constant_p(n) && n == 1)                                   \
            *p = V_ARRAY(scalar, bits)[0];                                            \
        else if (V_IS_CHEAP_RUN(n) && stride == 1)                                    \
            V_WRITE_FIRST(type, p, n, bits);                                          \
        else                                                                          \
            WRITE_PARTS v_spread_##type(p, stride, n, bits);                          \
    }                                                                                 \
    V_OUTLINE v##type v_read_at_##type(const scalar *p, const int64_t *at)            \
    {                                                                                 \
        return BUILD(type, V_GATHERED);                                               \
    }
V_DEFINE_MOVES(u8, uint8_t, V_BUILD, V_READ_FIRST(u8), )
V_DEFINE_MOVES(u16, uint16_t, V_BUILD, V_READ_FIRST(u16), )
V_DEFINE_MOVES(i32, int32_t, V_BUILD, V_READ_PARTS, V_WRITE_PARTS)
V_DEFINE_MOVES(i64, int64_t, V_BUILD_WIDE, V_READ_WIDE_PARTS, )

/* `result` is what replaces the element `held`. With every lane written out, the compiler takes
 * them from registers, where going through memory would wait for the stores before. */
#define V_SCATTER_LANE(element, result)                                                        \
    {                                                                                          \
        __attribute__((unused)) element held = ((element *)p)[V_ARRAY(int64_t, places)[lane]]; \
        ((element *)p)[V_ARRAY(int64_t, places)[lane]] = (element)(result);                    \
    }
// NOLINTBEGIN(bugprone-macro-parentheses): `setup` is a declaration
#define V_DEFINE_SCATTER(name, value, element, setup, result)                     \
    V_OUTLINE void v_ragged_##name(void *p, int n, vi64 places, value v)          \
    {                                                                             \
        setup;                                                                    \
        for (int lane = 0; lane < n; lane++)                                      \
            V_SCATTER_LANE(element, result)                                       \
    }                                                                             \
    V_INLINE void v_##name(void *p, int64_t stride, int n, vi64 offsets, value v) \
    {                                                                             \
        vi64 places = v_add_i64(offsets, v_ramp(0, stride));                      \
        if (n < V_LANES) {                                                        \
            v_ragged_##name(p, n, places, v);                                     \
            return;                                                               \
        }                                                                         \
        setup;                                                                    \
        _Pragma("GCC unroll 16") for (int lane = 0; lane < V_LANES; lane++)       \
            V_SCATTER_LANE(element, result)                                       \
    }
// NOLINTEND(bugprone-macro-parentheses)

/* `decoded` is the value of `bits`, and `encoded` is the bits of `v`. `sum` is the element that
 * results from adding lane `lane` of `v` to the element `held`. */
#define V_DEFINE_ACCESS(name, value, raw, element, decoded, encoded, sum)              \
    V_INLINE value v_value_##name(v##raw bits)                                         \
    {                                                                                  \
        return decoded;                                                                \
    }                                                                                  \
    V_INLINE v##raw v_stored_##name(value v)                                           \
    {                                                                                  \
        return encoded;                                                                \
    }                                                                                  \
    V_INLINE value v_load_##name(const void *p, int64_t stride, int n)                 \
    {                                                                                  \
        return v_value_##name(v_read_##raw(p, stride, n));                             \
    }                                                                                  \
    V_INLINE void v_store_##name(void *p, int64_t stride, int n, value v)              \
    {                                                                                  \
        v_write_##raw(p, stride, n, v_stored_##name(v));                               \
    }                                                                                  \
    V_INLINE value v_gather_##name(const void *p, int64_t stride, int n, vi64 offsets) \
    {                                                                                  \
        vi64 places = v_places(stride, n, offsets);                                    \
        return v_value_##name(v_read_at_##raw(p, V_ARRAY(int64_t, places)));           \
    }                                                                                  \
    V_DEFINE_SCATTER(scatter_##name, value, element, v##raw bits = v_stored_##name(v), \
                     V_ARRAY(element, bits)[lane])                                     \
    V_DEFINE_SCATTER(scatter_add_##name, value, element, , sum)

#define V_HALF_SUM(name) v_stored_##name(v_value_##name((vu16){held}) + v[lane])[0]

V_INLINE uint16_t v_add_to_bf16(uint16_t held, float term)
{
    float sum = V_PUN(float, uint32_t, (uint32_t)held << 16) + term;
    uint32_t bits = V_PUN(uint32_t, float, sum);
    return sum == sum ? (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16) : 0x7fc0;
}

/* Adding straight to memory, at addresses that come late, can be several times slower on x86. */
V_INLINE int64_t v_loaded_apart(int64_t held)
{
    __asm__("" : "+r"(held));
    return held;
}

// clang-format off
V_DEFINE_ACCESS(bool, vbool, u8, uint8_t, v_i32_from_u8(bits) != 0, v_u8_from_i32(v & 1), held || v[lane])
V_DEFINE_ACCESS(u8, vi32, u8, uint8_t, v_i32_from_u8(bits), v_u8_from_i32(v), held + v[lane])
V_DEFINE_ACCESS(i8, vi32, u8, uint8_t, v_narrow_i8(v_i32_from_u8(bits)), v_u8_from_i32(v), held + v[lane])
V_DEFINE_ACCESS(i16, vi32, u16, uint16_t, v_narrow_i16(v_i32_from_u16(bits)), v_u16_from_i32(v), held + v[lane])
V_DEFINE_ACCESS(i32, vi32, i32, int32_t, bits, v, (int32_t)v_loaded_apart(held) + v[lane])
V_DEFINE_ACCESS(i64, vi64, i64, int64_t, bits, v, v_loaded_apart(held) + V_ARRAY(int64_t, v)[lane])
V_DEFINE_ACCESS(f16, vf32, u16, uint16_t, v_decode_f16(bits), v_encode_f16(v), V_HALF_SUM(f16))
V_DEFINE_ACCESS(bf16, vf32, u16, uint16_t, (vf32)((vu32)v_i32_from_u16(bits) << 16),
                v_u16_from_i32(v_to_bits_bf16(v)), v_add_to_bf16(held, v[lane]))
V_DEFINE_ACCESS(f32, vf32, i32, float, (vf32)bits, (vi32)v, held + v[lane])
V_DEFINE_ACCESS(f64, vf64, i64, double, v_from_bits_f64(bits), v_to_bits_f64(v),
                held + V_ARRAY(double, v)[lane])
// clang-format on

/* Both parts of whole vectors of complex numbers, which go to memory as one run. */
#define V_PAIRED(lane, start) ((start) + (lane) / 2 + (lane) % 2 * V_LANES)
#define V_WIDE_PAIRED(lane, start) \
    ((start) + (lane) / 4 * 2 + (lane) % 2 + (lane) / 2 % 2 * V_LANES)
#define V_WRITE_PAIRS(p, a, b, INDEX)                                \
    v_write_whole_i32(p, V_SHUFFLE((vi32)(a), (vi32)(b), INDEX, 0)); \
    v_write_whole_i32((p) + sizeof(vi32), V_SHUFFLE((vi32)(a), (vi32)(b), INDEX, V_LANES / 2))

V_INLINE void v_store_pairs_f32(char *p, vf32 real, vf32 imag)
{
    V_WRITE_PAIRS(p, real, imag, V_PAIRED);
}

V_INLINE void v_store_pairs_f64(char *p, vf64 real, vf64 imag)
{
    V_WRITE_PAIRS(p, real.low, imag.low, V_WIDE_PAIRED);
    V_WRITE_PAIRS(p + sizeof real, real.high, imag.high, V_WIDE_PAIRED);
}

#endif
