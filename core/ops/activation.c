/* activation.c: activation functions and their derivatives, whose first operand is the gradient. */
#include <math.h>
#include <string.h>

#include "ops/pointwise.h"

static ingot_value relu(ingot_call *c, const ingot_value *in)
{
    return maximum(c, in[0], constant(c, 0));
}

static ingot_value threshold(ingot_call *c, const ingot_value *in)
{
    return where(c, at_most(c, in[0], option(c, 1)), option(c, 2), in[0]);
}

static ingot_value threshold_backward(ingot_call *c, const ingot_value *in)
{
    return unless(c, at_most(c, in[1], option(c, 2)), in[0]);
}

static ingot_value leaky_relu(ingot_call *c, const ingot_value *in)
{
    return where(c, is_positive(c, in[0]), in[0], mul(c, in[0], option(c, 1)));
}

static ingot_value leaky_relu_backward(ingot_call *c, const ingot_value *in)
{
    bool given_result = ingot_integer(c, 3);
    ingot_require(c, !given_result || ingot_real(c, 2) >= 0);
    return where(c, is_positive(c, in[1]), in[0], mul(c, in[0], option(c, 2)));
}

static ingot_value prelu(ingot_call *c, const ingot_value *in)
{
    return where(c, is_positive(c, in[0]), in[0], mul(c, in[0], in[1]));
}

/* The weight's gradient has the input's shape, and autograd sums it. */
static void lower_prelu_backward(ingot_call *c)
{
    const ingot_tensor *grad = &c->args[0].tensor;
    const ingot_tensor *self = &c->args[1].tensor;
    const ingot_tensor *weight = &c->args[2].tensor;
    ingot_tensor meta;
    if (!ingot_meta_pointwise(c, &meta))
        return;
    ingot_follow_inputs(&meta, (const ingot_tensor *[]){self, weight, grad}, 3);
    ingot_tensor to_input = ingot_output(c, &meta);
    ingot_tensor to_weight = ingot_output(c, &meta);
    ingot_open(c, &meta, 0);
    ingot_value x = load(c, self);
    ingot_value slope = load(c, grad);
    store(c, &to_input, where(c, is_positive(c, x), slope, mul(c, load(c, weight), slope)));
    store(c, &to_weight, unless(c, is_positive(c, x), mul(c, x, slope)));
    ingot_close(c);
}

static ingot_value hardtanh(ingot_call *c, const ingot_value *in)
{
    return clamp(c, in[0], option(c, 1), option(c, 2));
}

/* Here and for the shrinks, a NaN passes no gradient, as in PyTorch's vector loops. */
static ingot_value hardtanh_backward(ingot_call *c, const ingot_value *in)
{
    ingot_value sloped = both(c, less(c, option(c, 2), in[1]), less(c, in[1], option(c, 3)));
    return where(c, sloped, in[0], constant(c, 0));
}

/* Whether |x| is within the op's last argument, lambd. */
static ingot_value is_small(ingot_call *c, ingot_value x)
{
    ingot_require(c, ingot_real(c, c->count - 1) >= 0);
    return at_most(c, apply(c, INGOT_ABS, x), option(c, c->count - 1));
}

static ingot_value hardshrink(ingot_call *c, const ingot_value *in)
{
    return unless(c, is_small(c, in[0]), in[0]);
}

static ingot_value softshrink(ingot_call *c, const ingot_value *in)
{
    return unless(c, is_small(c, in[0]), sub(c, in[0], with_sign(c, option(c, 1), in[0])));
}

static ingot_value shrink_backward(ingot_call *c, const ingot_value *in)
{
    return unless(c, either(c, is_small(c, in[1]), is_nan(c, in[1])), in[0]);
}

static ingot_value relu6_of_shifted(ingot_call *c, ingot_value x)
{
    return clamp(c, add(c, x, constant(c, 3)), constant(c, 0), constant(c, 6));
}

static ingot_value hardsigmoid(ingot_call *c, const ingot_value *in)
{
    return divide(c, relu6_of_shifted(c, in[0]), constant(c, 6));
}

static ingot_value hardsigmoid_backward(ingot_call *c, const ingot_value *in)
{
    ingot_value sloped = less(c, apply(c, INGOT_ABS, in[1]), constant(c, 3));
    return where(c, sloped, scaled(c, 1.0 / 6, in[0]), constant(c, 0));
}

static ingot_value hardswish(ingot_call *c, const ingot_value *in)
{
    return divide(c, mul(c, in[0], relu6_of_shifted(c, in[0])), constant(c, 6));
}

static ingot_value hardswish_backward(ingot_call *c, const ingot_value *in)
{
    ingot_value slope = add(c, divide(c, in[1], constant(c, 3)), constant(c, 0.5));
    ingot_value above = where(c, at_most(c, constant(c, 3), in[1]), in[0], mul(c, in[0], slope));
    return unless(c, at_most(c, in[1], constant(c, -3)), above);
}

static ingot_value elu(ingot_call *c, const ingot_value *in)
{
    ingot_value scale = option(c, 2);
    ingot_value decay = apply(c, INGOT_EXPM1, mul(c, in[0], option(c, 3)));
    return where(c, is_negative(c, in[0]), mul(c, decay, mul(c, option(c, 1), scale)),
                 mul(c, in[0], scale));
}

static ingot_value elu_backward(ingot_call *c, const ingot_value *in)
{
    bool given_result = ingot_integer(c, 4);
    ingot_require(c, !given_result || ingot_real(c, 1) >= 0);
    ingot_value scale = option(c, 2);
    ingot_value rate = option(c, 3);
    ingot_value depth = mul(c, option(c, 1), scale);
    ingot_value height = given_result ? add(c, in[1], depth)
                                      : mul(c, depth, apply(c, INGOT_EXP, mul(c, in[1], rate)));
    return where(c, is_positive(c, in[1]), mul(c, in[0], scale),
                 mul(c, mul(c, in[0], rate), height));
}

static ingot_value log_one_plus_exp(ingot_call *c, ingot_value x)
{
    return apply(c, INGOT_LOG1P, apply(c, INGOT_EXP, x));
}

/* Multiplies or divides by softplus's beta, argument number `beta`. That is nearly always 1, and is
 * then skipped. */
static ingot_value apply_beta(ingot_call *c, ingot_opcode primitive, ingot_value x, int beta)
{
    return ingot_real(c, beta) == 1 ? x : ingot_binary(&c->builder, primitive, x, option(c, beta));
}

static ingot_value softplus(ingot_call *c, const ingot_value *in)
{
    ingot_value x = apply_beta(c, INGOT_MUL, in[0], 1);
    ingot_value smooth = apply_beta(c, INGOT_DIV, log_one_plus_exp(c, x), 1);
    return where(c, less(c, option(c, 2), x), in[0], smooth);
}

static ingot_value softplus_backward(ingot_call *c, const ingot_value *in)
{
    ingot_value x = apply_beta(c, INGOT_MUL, in[1], 2);
    ingot_value growth = apply(c, INGOT_EXP, x);
    ingot_value smooth = divide(c, mul(c, in[0], growth), one_plus(c, growth));
    return where(c, less(c, option(c, 3), x), in[0], smooth);
}

static ingot_value sigmoid_backward(ingot_call *c, const ingot_value *in)
{
    return mul(c, mul(c, in[0], one_minus(c, in[1])), in[1]);
}

static ingot_value tanh_backward(ingot_call *c, const ingot_value *in)
{
    return mul(c, in[0], one_minus(c, square(c, in[1])));
}

static ingot_value silu(ingot_call *c, const ingot_value *in)
{
    return divide(c, in[0], one_plus(c, apply(c, INGOT_EXP, neg(c, in[0]))));
}

static ingot_value silu_backward(ingot_call *c, const ingot_value *in)
{
    ingot_value gate = sigmoid(c, in[1]);
    return mul(c, mul(c, in[0], gate), one_plus(c, mul(c, in[1], one_minus(c, gate))));
}

static ingot_value mish(ingot_call *c, const ingot_value *in)
{
    return mul(c, in[0], apply(c, INGOT_TANH, log_one_plus_exp(c, in[0])));
}

static ingot_value mish_backward(ingot_call *c, const ingot_value *in)
{
    ingot_value gate = apply(c, INGOT_TANH, log_one_plus_exp(c, in[1]));
    ingot_value bend = mul(c, mul(c, in[1], sigmoid(c, in[1])), one_minus(c, square(c, gate)));
    return mul(c, in[0], add(c, gate, bend));
}

/* GELU is x * (1 + s(x)) / 2, where s is erf(x / sqrt 2), or tanh of a cubic that is close to it.
 */
#define GELU_RATE (M_SQRT2 * M_2_SQRTPI / 2)
#define GELU_CUBIC 0.044715

static bool approximates(ingot_call *c)
{
    const char *method = c->args[c->count - 1].string;
    bool by_tanh = strcmp(method, "tanh") == 0;
    ingot_require(c, by_tanh || strcmp(method, "none") == 0);
    return by_tanh;
}

static ingot_value gelu_step(ingot_call *c, ingot_value x)
{
    if (!approximates(c))
        return apply(c, INGOT_ERF, scaled(c, M_SQRT1_2, x));
    ingot_value cubic = add(c, x, scaled(c, GELU_CUBIC, mul(c, square(c, x), x)));
    return apply(c, INGOT_TANH, scaled(c, GELU_RATE, cubic));
}

static ingot_value gelu(ingot_call *c, const ingot_value *in)
{
    return mul(c, scaled(c, 0.5, in[0]), one_plus(c, gelu_step(c, in[0])));
}

static ingot_value gelu_backward(ingot_call *c, const ingot_value *in)
{
    ingot_value x = in[1];
    ingot_value step = gelu_step(c, x);
    ingot_value bell = approximates(c) ? mul(c, one_minus(c, square(c, step)),
                                             one_plus(c, scaled(c, 3 * GELU_CUBIC, square(c, x))))
                                       : apply(c, INGOT_EXP, scaled(c, -0.5, square(c, x)));
    ingot_value slope =
        add(c, scaled(c, 0.5, one_plus(c, step)), mul(c, x, scaled(c, GELU_RATE / 2, bell)));
    return mul(c, in[0], slope);
}

/* The second result, exp(-|x|), is what the backward op is given. */
static void lower_log_sigmoid(ingot_call *c)
{
    const ingot_tensor *self = &c->args[0].tensor;
    if (!ingot_compute_in(c, self->dtype))
        return;
    ingot_tensor meta = ingot_like(self, self->dtype, INGOT_CONTIGUOUS);
    ingot_tensor out = ingot_output(c, &meta);
    ingot_tensor saved = ingot_output(c, &meta);
    ingot_open(c, &meta, 0);
    ingot_value x = load(c, self);
    ingot_value decay = apply(c, INGOT_EXP, neg(c, apply(c, INGOT_ABS, x)));
    store(c, &out, sub(c, minimum(c, x, constant(c, 0)), apply(c, INGOT_LOG1P, decay)));
    store(c, &saved, decay);
    ingot_close(c);
}

static ingot_value log_sigmoid_backward(ingot_call *c, const ingot_value *in)
{
    ingot_value share = divide(c, in[2], one_plus(c, in[2]));
    return mul(c, where(c, is_negative(c, in[1]), one_minus(c, share), share), in[0]);
}

static ingot_value dropout_backward(ingot_call *c, const ingot_value *in)
{
    return mul(c, mul(c, in[0], in[1]), option(c, 2));
}

/* Splits a tensor in two along the call's dimension. */
static bool halve(ingot_call *c, const ingot_tensor *tensor, ingot_tensor *halves)
{
    int dim = ingot_dim(c, ingot_integer(c, c->count - 1), tensor->rank);
    if (!ingot_require(c, tensor->rank > 0 && tensor->sizes[dim] % 2 == 0))
        return false;
    int64_t length = tensor->sizes[dim] / 2;
    halves[0] = ingot_narrow(tensor, dim, 0, length);
    halves[1] = ingot_narrow(tensor, dim, length, length);
    return true;
}

static void lower_glu(ingot_call *c)
{
    ingot_tensor in[2];
    if (!ingot_compute_in(c, c->args[0].tensor.dtype) || !halve(c, &c->args[0].tensor, in))
        return;
    ingot_tensor meta = ingot_contiguous(c->dtype, in->rank, in->sizes);
    ingot_follow_inputs(&meta, (const ingot_tensor *[]){&in[0], &in[1]}, 2);
    ingot_tensor out = ingot_output(c, &meta);
    ingot_open(c, &meta, 0);
    store(c, &out, mul(c, load(c, &in[0]), sigmoid(c, load(c, &in[1]))));
    ingot_close(c);
}

static void lower_glu_backward(ingot_call *c)
{
    const ingot_tensor *grad = &c->args[0].tensor;
    const ingot_tensor *self = &c->args[1].tensor;
    ingot_tensor meta = ingot_like(self, self->dtype, INGOT_CONTIGUOUS);
    ingot_tensor whole = ingot_output(c, &meta);
    ingot_tensor in[2];
    ingot_tensor out[2];
    if (!ingot_compute_in(c, self->dtype) || !halve(c, self, in) || !halve(c, &whole, out) ||
        !ingot_require(c, grad->dtype == self->dtype && ingot_same_shape(grad, in)))
        return;
    for (int half = 0; half < 2; half++) {
        ingot_open(c, grad, 0);
        ingot_value gate = cast(c, sigmoid(c, load(c, &in[1])), c->dtype);
        ingot_value slope = half ? mul(c, mul(c, one_minus(c, gate), gate), load(c, &in[0])) : gate;
        store(c, &out[half], mul(c, slope, load(c, grad)));
        ingot_close(c);
    }
}

const ingot_row ingot_activation_rows[] = {
    POINTWISE("relu relu_", ARGS(TENSOR), ON_NUMBERS, 0, relu),
    POINTWISE(FORMS("threshold"), ARGS(TENSOR, REAL, REAL), ON_NUMBERS, 0, threshold),
    POINTWISE(BACKWARD("threshold"), ARGS(TENSOR, TENSOR, REAL), ON_NUMBERS, SWAPPED,
              threshold_backward),
    POINTWISE(FORMS("leaky_relu"), ARGS(TENSOR, REAL), ON_FLOATS, 0, leaky_relu),
    POINTWISE(BACKWARD("leaky_relu"), ARGS(TENSOR, TENSOR, REAL, INTEGER), ON_FLOATS, SWAPPED,
              leaky_relu_backward),
    POINTWISE("_prelu_kernel", ARGS(TENSOR, TENSOR), ON_FLOATS, LIKE_FIRST | UNBROADCAST, prelu),
    {"_prelu_kernel_backward", ARGS(TENSOR, TENSOR, TENSOR), lower_prelu_backward,
     .dtypes = ON_FLOATS},
    POINTWISE(FORMS("hardtanh"), ARGS(TENSOR, REAL, REAL), ON_FLOATS, LIKE_FIRST, hardtanh),
    POINTWISE(BACKWARD("hardtanh"), ARGS(TENSOR, TENSOR, REAL, REAL), ON_FLOATS, 0,
              hardtanh_backward),
    POINTWISE("hardshrink hardshrink.out", ARGS(TENSOR, REAL), ON_WIDE_FLOATS, 0, hardshrink),
    POINTWISE("softshrink softshrink.out", ARGS(TENSOR, REAL), ON_WIDE_FLOATS, 0, softshrink),
    POINTWISE("hardshrink_backward softshrink_backward", ARGS(TENSOR, TENSOR, REAL), ON_WIDE_FLOATS,
              0, shrink_backward),
    POINTWISE(FORMS("hardsigmoid"), ARGS(TENSOR), ON_FLOATS, 0, hardsigmoid),
    POINTWISE(BACKWARD("hardsigmoid"), ARGS(TENSOR, TENSOR), ON_FLOATS, 0, hardsigmoid_backward),
    POINTWISE(FORMS("hardswish"), ARGS(TENSOR), ON_FLOATS, 0, hardswish),
    POINTWISE("hardswish_backward", ARGS(TENSOR, TENSOR), ON_FLOATS, 0, hardswish_backward),
    POINTWISE(FORMS("elu"), ARGS(TENSOR, REAL, REAL, REAL), ON_FLOATS, 0, elu),
    POINTWISE(BACKWARD("elu"), ARGS(TENSOR, REAL, REAL, REAL, INTEGER, TENSOR), ON_FLOATS, 0,
              elu_backward),
    POINTWISE("softplus softplus.out", ARGS(TENSOR, REAL, REAL), ON_FLOATS, 0, softplus),
    POINTWISE(BACKWARD("softplus"), ARGS(TENSOR, TENSOR, REAL, REAL), ON_FLOATS, 0,
              softplus_backward),
    POINTWISE(BACKWARD("sigmoid"), ARGS(TENSOR, TENSOR), ON_FLOATS, 0, sigmoid_backward),
    POINTWISE(BACKWARD("tanh"), ARGS(TENSOR, TENSOR), ON_FLOATS, 0, tanh_backward),
    POINTWISE(FORMS("silu"), ARGS(TENSOR), ON_FLOATS, 0, silu),
    POINTWISE(BACKWARD("silu"), ARGS(TENSOR, TENSOR), ON_FLOATS, 0, silu_backward),
    POINTWISE(FORMS("mish"), ARGS(TENSOR), ON_FLOATS, 0, mish),
    POINTWISE("mish_backward", ARGS(TENSOR, TENSOR), ON_FLOATS, 0, mish_backward),
    POINTWISE(FORMS("gelu"), ARGS(TENSOR, STRING), ON_FLOATS, 0, gelu),
    POINTWISE(BACKWARD("gelu"), ARGS(TENSOR, TENSOR, STRING), ON_FLOATS, 0, gelu_backward),
    {"log_sigmoid_forward", ARGS(TENSOR), lower_log_sigmoid, .dtypes = ON_FLOATS},
    POINTWISE(BACKWARD("log_sigmoid"), ARGS(TENSOR, TENSOR, TENSOR), ON_FLOATS,
              LIKE_FIRST | UNBROADCAST, log_sigmoid_backward),
    POINTWISE("native_dropout_backward", ARGS(TENSOR, TENSOR, REAL), ON_FLOATS, PROMOTES,
              dropout_backward),
    {"glu glu.out", ARGS(TENSOR, DIM), lower_glu, .dtypes = ON_FLOATS},
    {BACKWARD("glu"), ARGS(TENSOR, TENSOR, DIM), lower_glu_backward, .dtypes = ON_FLOATS},
    {0},
};
