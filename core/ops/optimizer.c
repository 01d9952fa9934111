/* optimizer.c: the fused steps of Adam, AdamW and SGD, as one node for each parameter. */
#include <math.h>

#include "ops/access.h"

/* Every step starts with these lists, and ends with GradScaler's two optional tensors. */
enum { PARAMETERS, GRADIENTS };

static int scale_arg(const ingot_call *c)
{
    return c->count - 2;
}

/* A number, or the one element of a tensor, which is computed now: the step's coefficients need
 * float64, which a GPU may lack. */
static double host_value(ingot_call *c, const ingot_arg *arg)
{
    if (arg->kind == INGOT_ARG_NUMBER)
        return arg->number.real;
    const ingot_tensor *tensor = &arg->tensor;
    if (!ingot_require(c, arg->kind == INGOT_ARG_TENSOR && ingot_numel(tensor) == 1 &&
                              ingot_dtype_in(tensor->dtype, ON_WIDE_FLOATS)))
        return 0;
    const void *data = ingot_peek(&c->builder, tensor);
    if (!data)
        return 0;
    return tensor->dtype == INGOT_F32 ? *(const float *)data : *(const double *)data;
}

static bool skips_step(ingot_call *c)
{
    const ingot_arg *found_inf = &c->args[c->count - 1];
    return found_inf->kind == INGOT_ARG_TENSOR &&
           ingot_require(c, found_inf->tensor.dtype == INGOT_F32) && host_value(c, found_inf) == 1;
}

static const ingot_tensor *item(const ingot_call *c, int list, int index)
{
    return &c->args[list].list[index].tensor;
}

/* The first `used` lists must hold tensors like the parameters. The next ones, up to `lists`, must
 * be empty. */
static bool require_lists(ingot_call *c, int used, int lists)
{
    int count = c->args[PARAMETERS].count;
    for (int list = 0; list < lists; list++) {
        if (!ingot_require(c, c->args[list].count == (list < used ? count : 0)))
            return false;
        for (int i = 0; i < c->args[list].count; i++)
            if (!ingot_require(c, c->args[list].list[i].kind == INGOT_ARG_TENSOR &&
                                      item(c, list, i)->dtype == item(c, PARAMETERS, i)->dtype &&
                                      ingot_same_shape(item(c, list, i), item(c, PARAMETERS, i))))
                return false;
    }
    return true;
}

/* Opens the node of one parameter, and gives the direction to descend along. */
static ingot_value open_step(ingot_call *c, int index, bool maximize)
{
    const ingot_tensor *gradient = item(c, GRADIENTS, index);
    const ingot_tensor *scale = ingot_optional(c, scale_arg(c));
    ingot_compute_in(c, gradient->dtype);
    ingot_open(c, gradient, 0);
    ingot_value grad = load(c, gradient);
    if (scale) {
        ingot_require(c, scale->dtype == INGOT_F32 && ingot_numel(scale) == 1);
        ingot_tensor single = ingot_squeeze(scale, INGOT_ALL_DIMS);
        grad = divide(c, grad, cast(c, load(c, &single), ingot_value_type(c->dtype)));
        store(c, gradient, grad);
    }
    if (maximize)
        grad = neg(c, grad);
    return grad;
}

static ingot_value add_scaled(ingot_call *c, ingot_value x, double factor, ingot_value y)
{
    return add(c, x, mul(c, parameter(c, factor), y));
}

enum { MEANS = GRADIENTS + 1, SQUARES, PEAKS, STEPS, RATE, BETA1, BETA2, DECAY, EPSILON, AMSGRAD };

/* The variant tells that weight decay is decoupled from the gradient, as in AdamW. */
static void adam_step(ingot_call *c, int index, double rate, double step)
{
    double beta1 = ingot_real(c, BETA1);
    double beta2 = ingot_real(c, BETA2);
    double decay = ingot_real(c, DECAY);
    ingot_value grad = open_step(c, index, ingot_integer(c, AMSGRAD + 1));
    ingot_value value = load(c, item(c, PARAMETERS, index));
    if (decay != 0 && c->row->variant)
        value = mul(c, value, parameter(c, 1 - rate * decay));
    else if (decay != 0)
        grad = add_scaled(c, grad, decay, value);

    ingot_value mean = lerp(c, load(c, item(c, MEANS, index)), grad, parameter(c, 1 - beta1));
    ingot_value squares = add(c, mul(c, load(c, item(c, SQUARES, index)), parameter(c, beta2)),
                              mul(c, mul(c, parameter(c, 1 - beta2), grad), grad));
    store(c, item(c, MEANS, index), mean);
    store(c, item(c, SQUARES, index), squares);
    if (ingot_integer(c, AMSGRAD)) {
        squares = maximum(c, load(c, item(c, PEAKS, index)), squares);
        store(c, item(c, PEAKS, index), squares);
    }
    ingot_value spread =
        divide(c, apply(c, INGOT_SQRT, squares), parameter(c, sqrt(1 - pow(beta2, step))));
    ingot_value move = mul(c, parameter(c, rate / (1 - pow(beta1, step))), mean);
    store(c, item(c, PARAMETERS, index),
          sub(c, value, divide(c, move, add(c, spread, option(c, EPSILON)))));
    ingot_close(c);
}

static void lower_adam(ingot_call *c)
{
    const ingot_arg *steps = &c->args[STEPS];
    if (!require_lists(c, ingot_integer(c, AMSGRAD) ? STEPS : PEAKS, STEPS) ||
        !ingot_require(c, steps->count == c->args[PARAMETERS].count) || skips_step(c))
        return;
    double rate = host_value(c, &c->args[RATE]);
    for (int i = 0; i < steps->count; i++)
        adam_step(c, i, rate, host_value(c, &steps->list[i]));
}

static void lower_sgd(ingot_call *c)
{
    enum { VELOCITIES = 2, WEIGHT_DECAY, MOMENTUM, LR, DAMPENING, NESTEROV, MAXIMIZE, IS_FIRST };
    double momentum = ingot_real(c, MOMENTUM);
    if (!require_lists(c, VELOCITIES + (momentum != 0), VELOCITIES + 1) || skips_step(c))
        return;
    double rate = host_value(c, &c->args[LR]);
    for (int i = 0; i < c->args[PARAMETERS].count; i++) {
        ingot_value grad = open_step(c, i, ingot_integer(c, MAXIMIZE));
        ingot_value value = load(c, item(c, PARAMETERS, i));
        if (ingot_real(c, WEIGHT_DECAY) != 0)
            grad = add_scaled(c, grad, ingot_real(c, WEIGHT_DECAY), value);
        ingot_value velocity = grad;
        if (momentum != 0 && !ingot_integer(c, IS_FIRST))
            velocity =
                add_scaled(c, mul(c, load(c, item(c, VELOCITIES, i)), parameter(c, momentum)),
                           1 - ingot_real(c, DAMPENING), grad);
        if (momentum != 0)
            store(c, item(c, VELOCITIES, i), velocity);
        if (momentum != 0 && ingot_integer(c, NESTEROV))
            velocity = add_scaled(c, grad, momentum, velocity);
        store(c, item(c, PARAMETERS, i), add_scaled(c, value, -rate, velocity));
        ingot_close(c);
    }
}

#define ADAM(name, decoupled)                                                                    \
    {name " " name ".tensor_lr",                                                                 \
     ARGS(TENSOR_LIST, TENSOR_LIST, TENSOR_LIST, TENSOR_LIST, TENSOR_LIST, TENSOR_LIST, OPERAND, \
          REAL, REAL, REAL, REAL, INTEGER, INTEGER, OPTIONAL(TENSOR), OPTIONAL(TENSOR)),         \
     lower_adam, ON_FLOATS, .variant = (decoupled)}

const ingot_row ingot_optimizer_rows[] = {
    ADAM("_fused_adam_", false),
    ADAM("_fused_adamw_", true),
    {"_fused_sgd_ _fused_sgd_.tensor_lr",
     ARGS(TENSOR_LIST, TENSOR_LIST, TENSOR_LIST, REAL, REAL, OPERAND, REAL, INTEGER, INTEGER,
          INTEGER, OPTIONAL(TENSOR), OPTIONAL(TENSOR)),
     lower_sgd, .dtypes = ON_FLOATS},
    {0},
};
