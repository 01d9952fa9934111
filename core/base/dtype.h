/* dtype.h: facts about element types. */
#ifndef INGOT_DTYPE_H
#define INGOT_DTYPE_H

#include "ingot.h"

static inline const char *ingot_dtype_name(ingot_dtype dtype)
{
    static const char *const names[] = {"bool", "u8",   "i8",  "i16", "i32", "i64",
                                        "f16",  "bf16", "f32", "f64", "c64", "c128"};
    return names[dtype];
}

static inline int64_t ingot_dtype_size(ingot_dtype dtype)
{
    static const uint8_t sizes[] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
    return sizes[dtype];
}

static inline bool ingot_is_integer(ingot_dtype dtype)
{
    return dtype >= INGOT_U8 && dtype <= INGOT_I64;
}

static inline bool ingot_is_float(ingot_dtype dtype)
{
    return dtype >= INGOT_F16 && dtype <= INGOT_F64;
}

static inline bool ingot_is_half(ingot_dtype dtype)
{
    return dtype == INGOT_F16 || dtype == INGOT_BF16;
}

static inline bool ingot_is_complex(ingot_dtype dtype)
{
    return dtype == INGOT_C64 || dtype == INGOT_C128;
}

/* The type that kernels compute in; for a complex dtype, that of each part. */
static inline ingot_dtype ingot_value_type(ingot_dtype dtype)
{
    static const uint8_t types[] = {INGOT_BOOL, INGOT_I32, INGOT_I32, INGOT_I32,
                                    INGOT_I32,  INGOT_I64, INGOT_F32, INGOT_F32,
                                    INGOT_F32,  INGOT_F64, INGOT_F32, INGOT_F64};
    return (ingot_dtype)types[dtype];
}

#endif
