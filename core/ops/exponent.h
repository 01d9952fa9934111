/* exponent.h: powers of two, which bring values into range without rounding them. */
#ifndef INGOT_OPS_EXPONENT_H
#define INGOT_OPS_EXPONENT_H

#include "ops/algebra.h"

typedef struct {
    ingot_dtype bits; /* the integer type of its size */
    double unit;      /* the lowest bit of the exponent's field */
    double bias;
} ingot_float_format;

static inline ingot_float_format float_format(const ingot_call *c)
{
    if (ingot_value_type(c->dtype) == INGOT_F32)
        return (ingot_float_format){INGOT_I32, 0x1p23, 127};
    return (ingot_float_format){INGOT_I64, 0x1p52, 1023};
}

/* Limits k so that 2^k and 2^-k are both normal numbers. */
static inline ingot_value normal_exponent(ingot_call *c, ingot_value k)
{
    double greatest = float_format(c).bias - 1;
    return clamp(c, k, constant(c, -greatest), constant(c, greatest));
}

/* floor(log2 |x|), as a normal_exponent. */
static inline ingot_value exponent_of(ingot_call *c, ingot_value x)
{
    ingot_float_format format = float_format(c);
    ingot_value mask = ingot_const(&c->builder, format.bits, (2 * format.bias + 1) * format.unit);
    ingot_value field =
        cast(c, both(c, ingot_reinterpret(&c->builder, x), mask), ingot_value_type(c->dtype));
    return normal_exponent(c, sub(c, scaled(c, 1 / format.unit, field), constant(c, format.bias)));
}

/* 2^k, for a whole normal_exponent. */
static inline ingot_value power_of_two(ingot_call *c, ingot_value k)
{
    ingot_float_format format = float_format(c);
    ingot_value field = scaled(c, format.unit, add(c, k, constant(c, format.bias)));
    return ingot_reinterpret(&c->builder, cast(c, field, format.bits));
}

#endif
