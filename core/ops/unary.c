/* unary.c: mathematical functions of one operand. */
#include "ops/pointwise.h"
#include "ops/promotion.h"

static ingot_value primitive(ingot_call *c, const ingot_value *in)
{
    return apply(c, row_primitive(c), in[0]);
}

static ingot_value rounding(ingot_call *c, const ingot_value *in)
{
    return ingot_is_float(c->dtype) ? primitive(c, in) : in[0];
}

static ingot_value fraction(ingot_call *c, const ingot_value *in)
{
    return sub(c, in[0], apply(c, INGOT_TRUNC, in[0]));
}

static ingot_value sign(ingot_call *c, const ingot_value *in)
{
    if (c->dtype == INGOT_BOOL)
        return in[0];
    ingot_value above = where(c, is_positive(c, in[0]), constant(c, 1), constant(c, 0));
    return where(c, is_negative(c, in[0]), constant(c, -1), above);
}

static ingot_value inverse(ingot_call *c, const ingot_value *in)
{
    return reciprocal(c, in[0]);
}

static ingot_value inverse_root(ingot_call *c, const ingot_value *in)
{
    return reciprocal(c, apply(c, INGOT_SQRT, in[0]));
}

static ingot_value logistic(ingot_call *c, const ingot_value *in)
{
    return sigmoid(c, in[0]);
}

static ingot_value replacement(ingot_call *c, int index, double usual)
{
    return ingot_given(c, index) ? rounded_option(c, index) : constant(c, usual);
}

static ingot_value nan_to_num(ingot_call *c, const ingot_value *in)
{
    double greatest = ingot_greatest_finite(c->dtype);
    ingot_value x = in[0];
    ingot_value bound =
        where(c, is_positive(c, x), replacement(c, 2, greatest), replacement(c, 3, -greatest));
    return where(c, is_nan(c, x), replacement(c, 1, 0), where(c, is_infinite(c, x), bound, x));
}

static ingot_pair complex_neg(ingot_call *c, const ingot_pair *in)
{
    return (ingot_pair){neg(c, in[0].real), neg(c, in[0].imag)};
}

static ingot_pair conjugate(ingot_call *c, const ingot_pair *in)
{
    return (ingot_pair){in[0].real, neg(c, in[0].imag)};
}

static ingot_pair complex_abs(ingot_call *c, const ingot_pair *in)
{
    return real_pair(magnitude(c, in[0]));
}

static ingot_pair complex_sign(ingot_call *c, const ingot_pair *in)
{
    ingot_value length = magnitude(c, in[0]);
    ingot_value origin = is_zero(c, length);
    return (ingot_pair){unless(c, origin, divide(c, in[0].real, length)),
                        unless(c, origin, divide(c, in[0].imag, length))};
}

#define FUNCTION(name, ...) \
    POINTWISE(FORMS(name), ARGS(TENSOR), ON_FLOATS, TO_FLOAT | CASTS_OUT, __VA_ARGS__)
#define ROUNDING(name, how) \
    POINTWISE(FORMS(name), ARGS(TENSOR), ON_NUMBERS, 0, rounding, .variant = (how))

const ingot_row ingot_unary_rows[] = {
    FUNCTION("sqrt", primitive, .variant = INGOT_SQRT),
    FUNCTION("exp", primitive, .variant = INGOT_EXP),
    FUNCTION("expm1", primitive, .variant = INGOT_EXPM1),
    FUNCTION("log", primitive, .variant = INGOT_LOG),
    FUNCTION("log1p", primitive, .variant = INGOT_LOG1P),
    FUNCTION("tanh", primitive, .variant = INGOT_TANH),
    FUNCTION("erf", primitive, .variant = INGOT_ERF),
    FUNCTION("sin", primitive, .variant = INGOT_SIN),
    FUNCTION("cos", primitive, .variant = INGOT_COS),
    FUNCTION("lgamma", primitive, .variant = INGOT_LGAMMA),
    FUNCTION("digamma", primitive, .variant = INGOT_DIGAMMA),
    FUNCTION("reciprocal", inverse),
    FUNCTION("rsqrt", inverse_root),
    FUNCTION("sigmoid", logistic),
    ROUNDING("floor", INGOT_FLOOR),
    ROUNDING("ceil", INGOT_CEIL),
    ROUNDING("trunc", INGOT_TRUNC),
    ROUNDING("round", INGOT_ROUND),
    POINTWISE(FORMS("frac"), ARGS(TENSOR), ON_FLOATS, 0, fraction),
    POINTWISE(FORMS("neg"), ARGS(TENSOR), ON_NUMBERS | ON_COMPLEX, 0, primitive, complex_neg,
              INGOT_NEG),
    POINTWISE(FORMS("abs"), ARGS(TENSOR), ON_NUMBERS | ON_COMPLEX, TO_REAL, primitive, complex_abs,
              INGOT_ABS),
    POINTWISE(FORMS("sign"), ARGS(TENSOR), ON_REALS, 0, sign),
    POINTWISE(FORMS("sgn"), ARGS(TENSOR), ON_ALL, 0, sign, complex_sign),
    POINTWISE(FORMS("bitwise_not"), ARGS(TENSOR), ON_BITS, 0, primitive, .variant = INGOT_NOT),
    POINTWISE(FORMS("nan_to_num"), ARGS(TENSOR, OPTIONAL(REAL), OPTIONAL(REAL), OPTIONAL(REAL)),
              ON_FLOATS, LIKE_FIRST, nan_to_num),
    POINTWISE("_conj_physical conj_physical_ conj_physical.out", ARGS(TENSOR), ON_COMPLEX,
              LIKE_FIRST, NULL, conjugate),
    {0},
};
