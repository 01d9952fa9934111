/* bits.h: the primitives that treat integers as unsigned words. */
#ifndef INGOT_SIMD_BITS_H
#define INGOT_SIMD_BITS_H

#include "arithmetic.h"
#include "threefry.h"

// clang-format off
V_BINARY(shift, i32, (vi32)((vu32)a >> (vu32)(b & 31)))
V_BINARY(shift, i64h, (vi64h)((vu64h)a >> (vu64h)(b & 63)))
V_WIDE_BINARY(shift, i64)
// clang-format on

#define V_ODD(lane, x) (2 * (lane) + 1)
#define V_ZIP(lane, start) ((start) + (lane) / 2 + (lane) % 2 * V_LANES)

V_INLINE vu32 v_high_words(vi64 v)
{
    return (vu32)V_SHUFFLE((vi32)v.low, (vi32)v.high, V_ODD, 0);
}

V_INLINE vi64 v_threefry_i64(vi64 counter, vi64 key)
{
    vu32 x = (vu32)v_i32_from_i64(counter);
    vu32 y = v_high_words(counter);
    const vu32 k0 = (vu32)v_i32_from_i64(key);
    const vu32 k1 = v_high_words(key);
    THREEFRY_ENCRYPT(x, y, k0, k1);
    return (vi64){(vi64h)V_SHUFFLE((vi32)x, (vi32)y, V_ZIP, 0),
                  (vi64h)V_SHUFFLE((vi32)x, (vi32)y, V_ZIP, V_LANES / 2)};
}

#endif
