/* logic.c: comparisons, bit operations, and choices between operands. */
#include <math.h>

#include "ops/pointwise.h"

/* With SWAPPED_ORDER added to the primitive, the operands are compared the other way round. */
enum { SWAPPED_ORDER = 1 << 8 };

static ingot_value ordering(ingot_call *c, const ingot_value *in)
{
    bool swapped = c->row->variant & SWAPPED_ORDER;
    ingot_dtype type = c->dtype == INGOT_BOOL ? INGOT_I32 : ingot_value_type(c->dtype);
    return ingot_binary(&c->builder, (ingot_opcode)(c->row->variant & ~SWAPPED_ORDER),
                        cast(c, in[swapped], type), cast(c, in[!swapped], type));
}

static ingot_pair complex_equality(ingot_call *c, const ingot_pair *in)
{
    ingot_value same = both(c, equal(c, in[0].real, in[1].real), equal(c, in[0].imag, in[1].imag));
    return real_pair(row_primitive(c) == INGOT_EQ ? same : apply(c, INGOT_NOT, same));
}

static ingot_value connective(ingot_call *c, const ingot_value *in)
{
    return ingot_binary(&c->builder, row_primitive(c), cast(c, in[0], INGOT_BOOL),
                        cast(c, in[1], INGOT_BOOL));
}

static ingot_value logical_not(ingot_call *c, const ingot_value *in)
{
    return apply(c, INGOT_NOT, cast(c, in[0], INGOT_BOOL));
}

static ingot_value nan_test(ingot_call *c, const ingot_value *in)
{
    return is_nan(c, in[0]);
}

/* The variant is the sign of the infinity, or 0 for either. */
static ingot_value infinity_test(ingot_call *c, const ingot_value *in)
{
    int sign = c->row->variant;
    return sign ? equal(c, in[0], constant(c, sign * HUGE_VAL)) : is_infinite(c, in[0]);
}

static ingot_value sign_bit(ingot_call *c, const ingot_value *in)
{
    return ingot_is_float(c->dtype) ? has_sign_bit(c, in[0]) : is_negative(c, in[0]);
}

static ingot_value extreme(ingot_call *c, const ingot_value *in)
{
    return ingot_binary(&c->builder, extreme_primitive(c, row_primitive(c)), in[0], in[1]);
}

static ingot_value extreme_number(ingot_call *c, const ingot_value *in)
{
    return where(c, is_nan(c, in[0]), in[1], where(c, is_nan(c, in[1]), in[0], extreme(c, in)));
}

static ingot_value clamped(ingot_call *c, const ingot_value *in)
{
    ingot_require(c, ingot_given(c, 1) || ingot_given(c, 2));
    ingot_value x = ingot_given(c, 1) ? maximum(c, in[0], in[1]) : in[0];
    return ingot_given(c, 2) ? minimum(c, x, in[2]) : x;
}

static ingot_pair selection(ingot_call *c, const ingot_pair *in)
{
    return choose(c, in[0].real, in[1], in[2]);
}

static void lower_masked_fill(ingot_call *c)
{
    const ingot_tensor *self = &c->args[0].tensor;
    const ingot_tensor *mask = &c->args[1].tensor;
    const ingot_tensor *value = ingot_optional(c, 2);
    ingot_tensor shape = *self;
    /* PyTorch checks a value of another dtype for overflow, which would mean reading it. */
    if (!ingot_require(c, ingot_broadcast(&shape, mask) &&
                              (!value || (value->rank == 0 && value->dtype == self->dtype))))
        return;
    ingot_tensor meta = ingot_like(&shape, self->dtype, INGOT_CONTIGUOUS);
    ingot_tensor out = ingot_output(c, &meta);
    ingot_copy_masked(c, &out, self, mask, &c->args[2]);
}

#define EQUALITY(name, primitive)                                               \
    POINTWISE(OVERLOADS(name), ARGS(OPERAND, OPERAND), ON_ALL, MIXES | TO_BOOL, \
              ingot_binary_formula, complex_equality, primitive)
#define ORDERING(name, how)                                                                 \
    POINTWISE(OVERLOADS(name), ARGS(OPERAND, OPERAND), ON_REALS, MIXES | TO_BOOL, ordering, \
              .variant = (how))
#define BITWISE(name, primitive)                                                                 \
    POINTWISE(OVERLOADS(name) " " name ".Scalar_Tensor", ARGS(OPERAND, OPERAND), ON_BITS, MIXES, \
              ingot_binary_formula, .variant = (primitive))
#define CONNECTIVE(name, primitive)                                                       \
    POINTWISE(FORMS(name), ARGS(OPERAND, OPERAND), ON_REALS, MIXES | TO_BOOL, connective, \
              .variant = (primitive))
#define TENSOR_FORMS(name) name ".Tensor " name "_.Tensor " name ".Tensor_out"

const ingot_row ingot_logic_rows[] = {
    EQUALITY("eq", INGOT_EQ),
    EQUALITY("ne", INGOT_NE),
    ORDERING("lt", INGOT_LT),
    ORDERING("le", INGOT_LE),
    ORDERING("gt", INGOT_LT | SWAPPED_ORDER),
    ORDERING("ge", INGOT_LE | SWAPPED_ORDER),
    BITWISE("bitwise_and", INGOT_AND),
    BITWISE("bitwise_or", INGOT_OR),
    BITWISE("bitwise_xor", INGOT_XOR),
    CONNECTIVE("logical_and", INGOT_AND),
    CONNECTIVE("logical_or", INGOT_OR),
    CONNECTIVE("logical_xor", INGOT_XOR),
    POINTWISE(FORMS("logical_not"), ARGS(TENSOR), ON_REALS, TO_BOOL | CASTS_OUT, logical_not),
    POINTWISE("isnan", ARGS(TENSOR), ON_REALS, TO_BOOL, nan_test),
    POINTWISE("isinf", ARGS(TENSOR), ON_FLOATS, TO_BOOL, infinity_test),
    POINTWISE("isposinf isposinf.out", ARGS(TENSOR), ON_FLOATS, TO_BOOL, infinity_test,
              .variant = 1),
    POINTWISE("isneginf isneginf.out", ARGS(TENSOR), ON_FLOATS, TO_BOOL, infinity_test,
              .variant = -1),
    POINTWISE("signbit signbit.out", ARGS(TENSOR), ON_NUMBERS, TO_BOOL, sign_bit),
    POINTWISE("maximum maximum.out " TENSOR_FORMS("clamp_min"), ARGS(OPERAND, OPERAND), ON_REALS,
              MIXES, extreme, .variant = INGOT_MAX),
    POINTWISE("minimum minimum.out " TENSOR_FORMS("clamp_max"), ARGS(OPERAND, OPERAND), ON_REALS,
              MIXES, extreme, .variant = INGOT_MIN),
    POINTWISE("fmax fmax.out", ARGS(OPERAND, OPERAND), ON_REALS, MIXES, extreme_number,
              .variant = INGOT_MAX),
    POINTWISE("fmin fmin.out", ARGS(OPERAND, OPERAND), ON_REALS, MIXES, extreme_number,
              .variant = INGOT_MIN),
    POINTWISE(FORMS("clamp_min"), ARGS(TENSOR, PROMOTED_NUMBER), ON_NUMBERS, PROMOTES, extreme,
              .variant = INGOT_MAX),
    POINTWISE(FORMS("clamp_max"), ARGS(TENSOR, PROMOTED_NUMBER), ON_NUMBERS, PROMOTES, extreme,
              .variant = INGOT_MIN),
    POINTWISE(FORMS("clamp"), ARGS(TENSOR, OPTIONAL(PROMOTED_NUMBER), OPTIONAL(PROMOTED_NUMBER)),
              ON_NUMBERS, PROMOTES, clamped),
    POINTWISE(TENSOR_FORMS("clamp"), ARGS(TENSOR, OPTIONAL(TENSOR), OPTIONAL(TENSOR)), ON_NUMBERS,
              MIXES, clamped),
    POINTWISE("where.self where.self_out", ARGS(MASK, OPERAND, OPERAND), ON_ALL, PROMOTES, NULL,
              selection),
    {BINARY_FORMS("masked_fill"), ARGS(TENSOR, MASK, OPERAND), .lower = lower_masked_fill},
    {0},
};
