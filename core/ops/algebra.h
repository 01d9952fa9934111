/* algebra.h: the words that formulas are written in. */
#ifndef INGOT_OPS_ALGEBRA_H
#define INGOT_OPS_ALGEBRA_H

#include "ops/op.h"

#define INGOT_DEFINE_BINARY(name, primitive)                                    \
    static inline ingot_value name(ingot_call *c, ingot_value x, ingot_value y) \
    {                                                                           \
        return ingot_binary(&c->builder, primitive, x, y);                      \
    }
INGOT_DEFINE_BINARY(add, INGOT_ADD)
INGOT_DEFINE_BINARY(sub, INGOT_SUB)
INGOT_DEFINE_BINARY(mul, INGOT_MUL)
INGOT_DEFINE_BINARY(divide, INGOT_DIV)
INGOT_DEFINE_BINARY(modulo, INGOT_FMOD)
INGOT_DEFINE_BINARY(power, INGOT_POW)
INGOT_DEFINE_BINARY(minimum, INGOT_MIN)
INGOT_DEFINE_BINARY(maximum, INGOT_MAX)
INGOT_DEFINE_BINARY(with_sign, INGOT_COPYSIGN)
INGOT_DEFINE_BINARY(both, INGOT_AND)
INGOT_DEFINE_BINARY(either, INGOT_OR)
INGOT_DEFINE_BINARY(equal, INGOT_EQ)
INGOT_DEFINE_BINARY(differs, INGOT_NE)
INGOT_DEFINE_BINARY(less, INGOT_LT)
INGOT_DEFINE_BINARY(at_most, INGOT_LE)
#undef INGOT_DEFINE_BINARY

static inline ingot_value apply(ingot_call *c, ingot_opcode primitive, ingot_value x)
{
    return ingot_unary(&c->builder, primitive, x);
}

static inline ingot_value where(ingot_call *c, ingot_value condition, ingot_value x, ingot_value y)
{
    return ingot_where(&c->builder, condition, x, y);
}

static inline ingot_value cast(ingot_call *c, ingot_value x, ingot_dtype dtype)
{
    return ingot_cast(&c->builder, x, dtype);
}

static inline ingot_value fold(ingot_call *c, ingot_opcode primitive, ingot_value x)
{
    return ingot_reduce(&c->builder, primitive, x);
}

static inline ingot_value total(ingot_call *c, ingot_value x)
{
    return fold(c, INGOT_ADD, x);
}

/* A number of the formula itself, in the computing type. */
static inline ingot_value constant(ingot_call *c, double value)
{
    return ingot_const(&c->builder, ingot_value_type(c->dtype), value);
}

/* A number that depends on the call, in the computing type. */
static inline ingot_value parameter(ingot_call *c, double value)
{
    return ingot_param(&c->builder, ingot_value_type(c->dtype), value);
}

static inline ingot_value index_parameter(ingot_call *c, int64_t value)
{
    return ingot_param_int(&c->builder, INGOT_I64, value);
}

static inline ingot_value position(ingot_call *c, int dim)
{
    return ingot_position(&c->builder, dim);
}

/* The row's variant, for a family whose variants are primitives. */
static inline ingot_opcode row_primitive(const ingot_call *c)
{
    return (ingot_opcode)c->row->variant;
}

static inline ingot_value neg(ingot_call *c, ingot_value x)
{
    return apply(c, INGOT_NEG, x);
}

static inline ingot_value square(ingot_call *c, ingot_value x)
{
    return mul(c, x, x);
}

/* x * y + z, for where stock fuses them: the product alone neither rounds nor overflows. */
static inline ingot_value multiply_add(ingot_call *c, ingot_value x, ingot_value y, ingot_value z)
{
    if (!ingot_is_float(ingot_type_of(&c->builder, x)))
        return add(c, mul(c, x, y), z);
    return ingot_fma(&c->builder, x, y, z);
}

static inline ingot_value reciprocal(ingot_call *c, ingot_value x)
{
    return divide(c, constant(c, 1), x);
}

static inline ingot_value one_plus(ingot_call *c, ingot_value x)
{
    return add(c, constant(c, 1), x);
}

static inline ingot_value one_minus(ingot_call *c, ingot_value x)
{
    return sub(c, constant(c, 1), x);
}

static inline ingot_value scaled(ingot_call *c, double factor, ingot_value x)
{
    return mul(c, constant(c, factor), x);
}

static inline ingot_value sigmoid(ingot_call *c, ingot_value x)
{
    return reciprocal(c, one_plus(c, apply(c, INGOT_EXP, neg(c, x))));
}

static inline ingot_value is_nan(ingot_call *c, ingot_value x)
{
    return differs(c, x, x);
}

static inline ingot_value is_zero(ingot_call *c, ingot_value x)
{
    return equal(c, x, constant(c, 0));
}

static inline ingot_value is_negative(ingot_call *c, ingot_value x)
{
    return less(c, x, constant(c, 0));
}

static inline ingot_value is_positive(ingot_call *c, ingot_value x)
{
    return less(c, constant(c, 0), x);
}

static inline ingot_value is_infinite(ingot_call *c, ingot_value x)
{
    return equal(c, apply(c, INGOT_ABS, x), constant(c, __builtin_inf()));
}

static inline ingot_value is_finite(ingot_call *c, ingot_value x)
{
    return less(c, apply(c, INGOT_ABS, x), constant(c, __builtin_inf()));
}

/* Of a float: true for -0 too. */
static inline ingot_value has_sign_bit(ingot_call *c, ingot_value x)
{
    return is_negative(c, with_sign(c, constant(c, 1), x));
}

/* Zero where `condition` holds, whatever `x` is there. */
static inline ingot_value unless(ingot_call *c, ingot_value condition, ingot_value x)
{
    return where(c, condition, constant(c, 0), x);
}

static inline ingot_value clamp(ingot_call *c, ingot_value x, ingot_value low, ingot_value high)
{
    return minimum(c, maximum(c, x, low), high);
}

/* Measures from the nearer end, so that weights 0 and 1 give the ends exactly. */
static inline ingot_value lerp(ingot_call *c, ingot_value from, ingot_value to, ingot_value weight)
{
    ingot_value near = less(c, apply(c, INGOT_ABS, weight), constant(c, 0.5));
    ingot_value share = where(c, near, weight, sub(c, weight, constant(c, 1)));
    return multiply_add(c, share, sub(c, to, from), where(c, near, from, to));
}

/* The larger (INGOT_MAX) or smaller (INGOT_MIN) of bools is a matter of logic. */
static inline ingot_opcode extreme_primitive(const ingot_call *c, ingot_opcode primitive)
{
    if (c->dtype != INGOT_BOOL)
        return primitive;
    return primitive == INGOT_MAX ? INGOT_OR : INGOT_AND;
}

/* Complex values */

static inline ingot_pair real_pair(ingot_value x)
{
    return (ingot_pair){x, INGOT_NO_VALUE};
}

static inline bool has_imag(ingot_pair z)
{
    return z.imag != INGOT_NO_VALUE;
}

static inline ingot_pair choose(ingot_call *c, ingot_value condition, ingot_pair x, ingot_pair y)
{
    ingot_pair chosen = real_pair(where(c, condition, x.real, y.real));
    if (has_imag(x))
        chosen.imag = where(c, condition, x.imag, y.imag);
    return chosen;
}

static inline ingot_pair complex_mul(ingot_call *c, ingot_pair x, ingot_pair y)
{
    return (ingot_pair){sub(c, mul(c, x.real, y.real), mul(c, x.imag, y.imag)),
                        add(c, mul(c, x.real, y.imag), mul(c, x.imag, y.real))};
}

/* Scales by the larger part, so that squaring neither overflows nor underflows. */
static inline ingot_value magnitude(ingot_call *c, ingot_pair z)
{
    ingot_value x = apply(c, INGOT_ABS, z.real);
    if (!has_imag(z))
        return x;
    ingot_value y = apply(c, INGOT_ABS, z.imag);
    ingot_value large = maximum(c, x, y);
    ingot_value ratio = unless(c, is_zero(c, large), divide(c, minimum(c, x, y), large));
    ingot_value length = mul(c, large, apply(c, INGOT_SQRT, one_plus(c, square(c, ratio))));
    ingot_value unbounded = either(c, is_infinite(c, x), is_infinite(c, y));
    return where(c, unbounded, constant(c, __builtin_inf()), length);
}

#endif
