/* arithmetic.c: sums, products, quotients and powers, element by element. */
#include <string.h>

#include "ops/pointwise.h"

enum { ALPHA = 2, ROUNDING_MODE = 2, VALUE = 3 };

/* Tells whether alpha changes anything. PyTorch refuses one of a higher category than the result.
 */
static bool has_alpha(ingot_call *c)
{
    const ingot_number *alpha = &c->args[ALPHA].number;
    bool scales = alpha->real != 1 || ingot_is_complex(alpha->dtype);
    if (c->dtype == INGOT_BOOL)
        ingot_require(c, !scales && ingot_dtype_in(alpha->dtype, ON_BITS));
    else
        ingot_require(c, alpha->dtype != INGOT_BOOL &&
                             (ingot_is_integer(alpha->dtype) || !ingot_is_integer(c->dtype)));
    return scales;
}

/* With SWAPPED, as in rsub, the operands trade places. */
static int leading_operand(const ingot_call *c)
{
    return (c->row->traits & SWAPPED) != 0;
}

/* PyTorch subtracts by adding -alpha times the operand. It negates alpha in its own type, so a
 * whole 0, and the imaginary part of a real number, stay +0. */
static ingot_pair signed_alpha(ingot_call *c)
{
    const ingot_number *given = &c->args[ALPHA].number;
    ingot_pair alpha = ingot_read_number(c, given, c->dtype);
    if (row_primitive(c) == INGOT_ADD || (ingot_is_integer(given->dtype) && given->integer == 0))
        return alpha;
    alpha.real = neg(c, alpha.real);
    if (has_imag(alpha) && ingot_is_complex(given->dtype))
        alpha.imag = neg(c, alpha.imag);
    return alpha;
}

static ingot_value sum(ingot_call *c, const ingot_value *in)
{
    ingot_value x = in[leading_operand(c)];
    ingot_value y = in[!leading_operand(c)];
    if (has_alpha(c))
        return multiply_add(c, signed_alpha(c).real, y, x);
    return ingot_binary(&c->builder, c->dtype == INGOT_BOOL ? INGOT_OR : row_primitive(c), x, y);
}

/* Even an alpha of 1 multiplies, as in PyTorch: an infinite part makes the other one NaN. */
static ingot_pair complex_sum(ingot_call *c, const ingot_pair *in)
{
    ingot_pair x = in[leading_operand(c)];
    ingot_pair alpha = {constant(c, row_primitive(c) == INGOT_ADD ? 1 : -1), constant(c, 0)};
    if (has_alpha(c))
        alpha = signed_alpha(c);
    ingot_pair y = complex_mul(c, alpha, in[!leading_operand(c)]);
    return (ingot_pair){add(c, x.real, y.real), add(c, x.imag, y.imag)};
}

static ingot_value product(ingot_call *c, const ingot_value *in)
{
    return c->dtype == INGOT_BOOL ? both(c, in[0], in[1]) : mul(c, in[0], in[1]);
}

static ingot_pair complex_product(ingot_call *c, const ingot_pair *in)
{
    return complex_mul(c, in[0], in[1]);
}

/* Smith's method: dividing through by the divisor's larger part avoids overflow. */
static ingot_pair complex_quotient(ingot_call *c, const ingot_pair *in)
{
    ingot_pair x = in[0];
    ingot_pair y = in[1];
    ingot_value wide = at_most(c, apply(c, INGOT_ABS, y.imag), apply(c, INGOT_ABS, y.real));
    ingot_value large = where(c, wide, y.real, y.imag);
    ingot_value small = where(c, wide, y.imag, y.real);
    ingot_value ratio = divide(c, small, large);
    ingot_value scale = reciprocal(c, add(c, large, mul(c, small, ratio)));
    ingot_value first = where(c, wide, x.real, x.imag);
    ingot_value second = where(c, wide, x.imag, x.real);
    ingot_value real = mul(c, add(c, first, mul(c, second, ratio)), scale);
    ingot_value turned = mul(c, first, ratio);
    ingot_value imag =
        mul(c, where(c, wide, sub(c, second, turned), sub(c, turned, second)), scale);
    ingot_value by_zero = both(c, wide, is_zero(c, large));
    return (ingot_pair){where(c, by_zero, divide(c, x.real, constant(c, 0)), real),
                        where(c, by_zero, divide(c, x.imag, constant(c, 0)), imag)};
}

/* An integer division by zero raises, and a kernel cannot. */
static void require_safe_divisor(ingot_call *c)
{
    const ingot_arg *divisor = &c->args[1];
    ingot_require(c, ingot_is_float(c->dtype) ||
                         (divisor->kind == INGOT_ARG_NUMBER && divisor->number.integer != 0));
}

static ingot_value truncated_remainder(ingot_call *c, const ingot_value *in)
{
    require_safe_divisor(c);
    return modulo(c, in[0], in[1]);
}

/* Whether truncating and flooring disagree, given the truncated remainder. */
static ingot_value rounds_up(ingot_call *c, ingot_value rest, ingot_value divisor)
{
    return both(c, differs(c, rest, constant(c, 0)),
                differs(c, is_negative(c, rest), is_negative(c, divisor)));
}

static ingot_value floored_remainder(ingot_call *c, const ingot_value *in)
{
    ingot_value rest = truncated_remainder(c, in);
    return where(c, rounds_up(c, rest, in[1]), add(c, rest, in[1]), rest);
}

static ingot_value floored_integer_quotient(ingot_call *c, const ingot_value *in)
{
    require_safe_divisor(c);
    ingot_value whole = divide(c, in[0], in[1]);
    ingot_value rest = sub(c, in[0], mul(c, whole, in[1]));
    return where(c, rounds_up(c, rest, in[1]), sub(c, whole, constant(c, 1)), whole);
}

/* As Python's //, which for floats is not floor(x / y). */
static ingot_value floored_quotient(ingot_call *c, const ingot_value *in)
{
    if (!ingot_is_float(c->dtype))
        return floored_integer_quotient(c, in);
    ingot_value rest = truncated_remainder(c, in);
    ingot_value whole = divide(c, sub(c, in[0], rest), in[1]);
    whole = where(c, rounds_up(c, rest, in[1]), sub(c, whole, constant(c, 1)), whole);
    ingot_value plain = divide(c, in[0], in[1]);
    ingot_value below = apply(c, INGOT_FLOOR, whole);
    ingot_value nearest =
        where(c, less(c, constant(c, 0.5), sub(c, whole, below)), one_plus(c, below), below);
    nearest = where(c, is_zero(c, whole), with_sign(c, constant(c, 0), plain), nearest);
    return where(c, is_zero(c, in[1]), plain, nearest);
}

static ingot_value rounded_quotient(ingot_call *c, const ingot_value *in)
{
    if (!ingot_given(c, ROUNDING_MODE)) {
        ingot_require(c, ingot_is_float(c->dtype));
        return divide(c, in[0], in[1]);
    }
    const char *mode = c->args[ROUNDING_MODE].string;
    if (strcmp(mode, "floor") == 0)
        return floored_quotient(c, in);
    ingot_require(c, strcmp(mode, "trunc") == 0);
    require_safe_divisor(c);
    ingot_value quotient = divide(c, in[0], in[1]);
    return ingot_is_float(c->dtype) ? apply(c, INGOT_TRUNC, quotient) : quotient;
}

static ingot_value power_of_number(ingot_call *c, const ingot_value *in)
{
    double exponent = ingot_real(c, 1);
    ingot_value x = in[0];
    if (exponent == 0)
        return constant(c, 1);
    if (exponent == 1)
        return x;
    if (exponent == 2)
        return square(c, x);
    if (exponent == 3)
        return mul(c, square(c, x), x);
    ingot_require(c, ingot_is_float(c->dtype));
    if (exponent == -1)
        return reciprocal(c, x);
    if (exponent == -2)
        return reciprocal(c, square(c, x));
    /* A root and a power differ at -inf, and for float16 PyTorch takes the power. */
    if (exponent == 0.5 && c->dtype != INGOT_F16)
        return apply(c, INGOT_SQRT, x);
    if (exponent == -0.5 && c->dtype != INGOT_F16)
        return reciprocal(c, apply(c, INGOT_SQRT, x));
    return power(c, x, in[1]);
}

static ingot_value add_product(ingot_call *c, const ingot_value *in)
{
    return multiply_add(c, mul(c, option(c, VALUE), in[1]), in[2], in[0]);
}

static ingot_value add_quotient(ingot_call *c, const ingot_value *in)
{
    ingot_require(c, ingot_is_float(c->args[2].tensor.dtype));
    return add(c, in[0], divide(c, mul(c, option(c, VALUE), in[1]), in[2]));
}

static ingot_value lerp_by_number(ingot_call *c, const ingot_value *in)
{
    return lerp(c, in[0], in[1], option(c, 2));
}

static ingot_value lerp_by_tensor(ingot_call *c, const ingot_value *in)
{
    return lerp(c, in[0], in[1], in[2]);
}

static ingot_value x_log_y(ingot_call *c, const ingot_value *in)
{
    ingot_value term = mul(c, in[0], apply(c, row_primitive(c), in[1]));
    return where(c, is_nan(c, in[1]), in[1], unless(c, is_zero(c, in[0]), term));
}

static ingot_value log_add_exp(ingot_call *c, const ingot_value *in)
{
    ingot_value gap = apply(c, INGOT_ABS, sub(c, in[0], in[1]));
    ingot_value rise = apply(c, INGOT_LOG1P, apply(c, INGOT_EXP, neg(c, gap)));
    ingot_value same_infinity = both(c, is_infinite(c, in[0]), equal(c, in[0], in[1]));
    return where(c, same_infinity, in[0], add(c, maximum(c, in[0], in[1]), rise));
}

static ingot_pair from_parts(ingot_call *c, const ingot_pair *in)
{
    (void)c;
    return (ingot_pair){in[0].real, in[1].real};
}

static ingot_pair from_polar(ingot_call *c, const ingot_pair *in)
{
    return (ingot_pair){mul(c, in[0].real, apply(c, INGOT_COS, in[1].real)),
                        mul(c, in[0].real, apply(c, INGOT_SIN, in[1].real))};
}

#define OPERATOR(name) BINARY_FORMS(name) " " name ".out"

/* PyTorch's rounded divisions of half types round their intermediate values, unlike its others. */
enum { ON_DIVISIBLE = ON_INTEGERS | ON_WIDE_FLOATS };

const ingot_row ingot_arithmetic_rows[] = {
    POINTWISE(OPERATOR("add"), ARGS(OPERAND, OPERAND, NUMBER), ON_ALL, MIXES, sum, complex_sum,
              INGOT_ADD),
    POINTWISE(OPERATOR("sub"), ARGS(OPERAND, OPERAND, NUMBER), ON_ALL, MIXES | NO_BOOL, sum,
              complex_sum, INGOT_SUB),
    POINTWISE("rsub.Tensor rsub.Scalar", ARGS(OPERAND, OPERAND, NUMBER), ON_ALL,
              MIXES | NO_BOOL | SWAPPED, sum, complex_sum, INGOT_SUB),
    POINTWISE(OPERATOR("mul"), ARGS(OPERAND, OPERAND), ON_ALL, MIXES | WIDE_SCALAR, product,
              complex_product),
    POINTWISE(OPERATOR("div"), ARGS(OPERAND, OPERAND), ON_INEXACT, MIXES | TO_FLOAT | WIDE_SCALAR,
              ingot_binary_formula, complex_quotient, INGOT_DIV),
    POINTWISE("div.Tensor_mode div_.Tensor_mode div.Scalar_mode div_.Scalar_mode div.out_mode",
              ARGS(OPERAND, OPERAND, OPTIONAL(STRING)), ON_DIVISIBLE, MIXES, rounded_quotient),
    POINTWISE("floor_divide floor_divide_.Tensor floor_divide.Scalar floor_divide_.Scalar "
              "floor_divide.out",
              ARGS(OPERAND, OPERAND), ON_DIVISIBLE, MIXES, floored_quotient),
    POINTWISE(OVERLOADS("remainder") " remainder.Scalar_Tensor", ARGS(OPERAND, OPERAND), ON_NUMBERS,
              MIXES, floored_remainder),
    POINTWISE(OVERLOADS("fmod"), ARGS(OPERAND, OPERAND), ON_NUMBERS, MIXES, truncated_remainder),
    POINTWISE("pow.Tensor_Tensor pow_.Tensor pow.Tensor_Tensor_out", ARGS(OPERAND, OPERAND),
              ON_FLOATS, MIXES, ingot_binary_formula, .variant = INGOT_POW),
    POINTWISE("pow.Tensor_Scalar pow_.Scalar pow.Tensor_Scalar_out", ARGS(TENSOR, PROMOTED_NUMBER),
              ON_NUMBERS, PROMOTES, power_of_number),
    POINTWISE("pow.Scalar pow.Scalar_out", ARGS(PROMOTED_NUMBER, TENSOR), ON_FLOATS,
              PROMOTES | CONTIGUOUS, ingot_binary_formula, .variant = INGOT_POW),
    POINTWISE(OPERATOR("copysign") " copysign.Scalar_out", ARGS(OPERAND, OPERAND), ON_FLOATS,
              MIXES | TO_FLOAT, ingot_binary_formula, .variant = INGOT_COPYSIGN),
    POINTWISE(FORMS("addcmul"), ARGS(TENSOR, TENSOR, OPERAND, NUMBER), ON_NUMBERS, MIXES,
              add_product),
    POINTWISE(FORMS("addcdiv"), ARGS(TENSOR, TENSOR, TENSOR, NUMBER), ON_FLOATS, MIXES,
              add_quotient),
    POINTWISE("lerp.Scalar lerp_.Scalar lerp.Scalar_out", ARGS(TENSOR, TENSOR, NUMBER), ON_FLOATS,
              0, lerp_by_number),
    POINTWISE("lerp.Tensor lerp_.Tensor lerp.Tensor_out", ARGS(TENSOR, TENSOR, OPERAND), ON_FLOATS,
              0, lerp_by_tensor),
    POINTWISE("xlogy.Tensor xlogy_.Tensor xlogy.OutTensor xlogy.Scalar_Self xlogy.Scalar_Other "
              "xlogy_.Scalar_Other",
              ARGS(OPERAND, OPERAND), ON_FLOATS, MIXES | TO_FLOAT, x_log_y, .variant = INGOT_LOG),
    POINTWISE("special_xlog1py special_xlog1py.out", ARGS(OPERAND, OPERAND), ON_FLOATS,
              MIXES | TO_FLOAT, x_log_y, .variant = INGOT_LOG1P),
    POINTWISE("logaddexp logaddexp.out", ARGS(OPERAND, OPERAND), ON_FLOATS, MIXES, log_add_exp),
    POINTWISE("complex complex.out", ARGS(TENSOR, TENSOR), ON_WIDE_FLOATS, TO_COMPLEX, NULL,
              from_parts),
    POINTWISE("polar polar.out", ARGS(TENSOR, TENSOR), ON_WIDE_FLOATS, TO_COMPLEX, NULL,
              from_polar),
    {0},
};
