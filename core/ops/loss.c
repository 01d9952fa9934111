/* loss.c: loss functions and their derivatives. */
#include "ops/fold.h"
#include "ops/indexing.h"
#include "ops/pointwise.h"

/* Numbered as at::Reduction. */
typedef enum { UNREDUCED, MEAN, SUM } reduction;

/* A loss's first integer argument is its reduction. */
static reduction reduction_of(ingot_call *c)
{
    int64_t number = ingot_find_arg(c, INTEGER)->number.integer;
    return ingot_require(c, number >= UNREDUCED && number <= SUM) ? (reduction)number : UNREDUCED;
}

static void lower_pointwise_loss(ingot_call *c)
{
    reduction how = reduction_of(c);
    ingot_tensor points;
    if (how == UNREDUCED) {
        ingot_lower_pointwise(c);
    } else if (ingot_meta_pointwise(c, &points)) {
        ingot_fold all = {&points, ingot_first_dims(points.rank), false, ingot_numel(&points)};
        ingot_tensor out = ingot_fold_output(c, &all, c->dtype);
        ingot_open_fold(c, &all);
        ingot_value loss = cast(c, ingot_evaluate_pointwise(c).real, c->dtype);
        store(c, &out, how == MEAN ? average(c, loss, all.count) : total(c, loss));
        ingot_close(c);
    }
}

/* The incoming gradient times `factor` and `slope`. A backward op's operands are the gradient, the
 * input and the target. */
static ingot_value chain_rule(ingot_call *c, const ingot_value *in, double factor,
                              ingot_value slope)
{
    if (reduction_of(c) == MEAN)
        factor /= (double)ingot_numel(&c->args[1].tensor);
    return mul(c, mul(c, parameter(c, factor), slope), in[0]);
}

static ingot_value squared_error(ingot_call *c, const ingot_value *in)
{
    return square(c, sub(c, in[0], in[1]));
}

static ingot_value squared_error_backward(ingot_call *c, const ingot_value *in)
{
    return chain_rule(c, in, 2, sub(c, in[1], in[2]));
}

/* Where a loss turns from quadratic to linear: the last argument. */
static ingot_value threshold_of(ingot_call *c)
{
    ingot_require(c, ingot_real(c, c->count - 1) > 0);
    return option(c, c->count - 1);
}

/* Huber's loss is the smooth L1 loss times the threshold. The variant is true for smooth L1. */
static ingot_value robust_error(ingot_call *c, const ingot_value *in)
{
    ingot_value edge = threshold_of(c);
    ingot_value error = apply(c, INGOT_ABS, sub(c, in[0], in[1]));
    ingot_value near = mul(c, scaled(c, 0.5, error), error);
    ingot_value far = sub(c, error, scaled(c, 0.5, edge));
    if (c->row->variant)
        return where(c, less(c, error, edge), divide(c, near, edge), far);
    return where(c, less(c, error, edge), near, mul(c, edge, far));
}

static ingot_value robust_error_backward(ingot_call *c, const ingot_value *in)
{
    ingot_value edge = threshold_of(c);
    ingot_value slope = clamp(c, sub(c, in[1], in[2]), neg(c, edge), edge);
    if (c->row->variant)
        slope = divide(c, slope, edge);
    return chain_rule(c, in, 1, slope);
}

static bool require_probabilities(ingot_call *c, const ingot_tensor *tensor)
{
    return ingot_require(c,
                         ingot_is_in_format(tensor, INGOT_CONTIGUOUS) && ingot_numel(tensor) > 0) &&
           ingot_require_probabilities(c, tensor);
}

/* From `first` on, the arguments are the input, a target of its shape, and a weight. */
static bool require_binary_task(ingot_call *c, int first)
{
    const ingot_tensor *input = &c->args[first].tensor;
    const ingot_tensor *target = &c->args[first + 1].tensor;
    const ingot_tensor *weight = ingot_optional(c, first + 2);
    return ingot_compute_in(c, input->dtype) &&
           ingot_require(c, target->dtype == c->dtype && ingot_same_shape(target, input) &&
                                (!weight || ingot_broadcasts_to(weight, input)));
}

static ingot_value weighted_by(ingot_call *c, ingot_value x, ingot_value weight)
{
    return weight == INGOT_NO_VALUE ? x : mul(c, x, weight);
}

static ingot_value binary_entropy(ingot_call *c, const ingot_value *in)
{
    ingot_value lowest = constant(c, -100);
    ingot_value if_true = maximum(c, apply(c, INGOT_LOG, in[0]), lowest);
    ingot_value if_false = maximum(c, apply(c, INGOT_LOG1P, neg(c, in[0])), lowest);
    ingot_value miss = mul(c, sub(c, in[1], constant(c, 1)), if_false);
    return weighted_by(c, sub(c, miss, mul(c, in[1], if_true)), in[2]);
}

static void lower_binary_entropy(ingot_call *c)
{
    if (require_binary_task(c, 0) && require_probabilities(c, &c->args[0].tensor) &&
        require_probabilities(c, &c->args[1].tensor))
        lower_pointwise_loss(c);
}

static ingot_value binary_entropy_backward(ingot_call *c, const ingot_value *in)
{
    ingot_value spread = maximum(c, mul(c, one_minus(c, in[1]), in[1]), constant(c, 1e-12));
    ingot_value slope = divide(c, mul(c, in[0], sub(c, in[1], in[2])), spread);
    slope = weighted_by(c, slope, in[3]);
    double count = (double)ingot_numel(&c->args[1].tensor);
    return reduction_of(c) == MEAN ? divide(c, slope, parameter(c, count)) : slope;
}

static void lower_binary_entropy_backward(ingot_call *c)
{
    const ingot_tensor *grad = &c->args[0].tensor;
    const ingot_tensor *input = &c->args[1].tensor;
    ingot_tensor meta;
    if (!require_binary_task(c, 1) || !ingot_meta_pointwise(c, &meta) ||
        !ingot_require(c, grad->rank == 0 || ingot_same_shape(grad, input)))
        return;
    meta = ingot_like(input, c->dtype, INGOT_PRESERVE);
    ingot_tensor out = ingot_output(c, &meta);
    ingot_open(c, &meta, 0);
    ingot_write(c, &out, ingot_evaluate_pointwise(c));
    ingot_close(c);
}

/* The arguments of nll_loss, as [sample, class, ...] or broadcasting to it. The variant is the
 * rank. */
enum { CLASS = 1 };

typedef struct {
    const ingot_tensor *scores;
    ingot_tensor weights; /* without a buffer if there are none */
    ingot_tensor targets;
    int64_t ignored;
    reduction how;
} classification;

static bool describe_classes(ingot_call *c, int first, classification *out)
{
    const ingot_tensor *scores = &c->args[first].tensor;
    const ingot_tensor *targets = &c->args[first + 1].tensor;
    const ingot_tensor *weights = ingot_optional(c, first + 2);
    ingot_tensor samples = ingot_squeeze(scores, 1U << CLASS);
    if (!ingot_compute_in(c, scores->dtype) ||
        !ingot_require(c, scores->rank == c->row->variant && targets->dtype == INGOT_I64 &&
                              ingot_same_shape(targets, &samples)) ||
        !ingot_require(c, !weights || (weights->dtype == scores->dtype &&
                                       ingot_has_shape(weights, 1, &scores->sizes[1]))))
        return false;
    *out = (classification){scores, .targets = ingot_unsqueeze(targets, 1U << CLASS),
                            .ignored = ingot_integer(c, first + 4), .how = reduction_of(c)};
    if (weights)
        out->weights = ingot_along(weights, CLASS, scores->rank);
    return ingot_require_range(c, targets, 0, scores->sizes[1], &out->ignored);
}

/* The entry of each sample's class. */
static ingot_value pick_class(ingot_call *c, const ingot_tensor *tensor, ingot_value target)
{
    ingot_tensor first = ingot_narrow(tensor, CLASS, 0, 1);
    first.strides[CLASS] = 0;
    return ingot_gather(
        &c->builder, &first,
        ingot_index(&c->builder, target, tensor->sizes[CLASS], tensor->strides[CLASS]));
}

static void lower_nll_loss(ingot_call *c)
{
    classification task;
    if (!describe_classes(c, 0, &task))
        return;
    ingot_fold all = {&task.targets, ingot_first_dims(task.targets.rank), false, 0};
    ingot_fold each = {&task.targets, 1U << CLASS, false, 0};
    ingot_tensor out = ingot_fold_output(c, task.how == UNREDUCED ? &each : &all, c->dtype);
    ingot_tensor total_weight = ingot_fold_output(c, &all, c->dtype);
    if (task.how == UNREDUCED)
        ingot_zero(c, &total_weight);

    ingot_open(c, &task.targets, task.how == UNREDUCED ? 0 : all.dims);
    ingot_value target = load(c, &task.targets);
    ingot_value ignored = equal(c, target, index_parameter(c, task.ignored));
    ingot_value weight = constant(c, 1);
    if (task.weights.buffer)
        weight = pick_class(c, &task.weights, target);
    ingot_value loss =
        unless(c, ignored, mul(c, neg(c, pick_class(c, task.scores, target)), weight));
    if (task.how != UNREDUCED) {
        weight = total(c, unless(c, ignored, weight));
        loss = total(c, loss);
        store(c, &total_weight, weight);
    }
    if (task.how == MEAN)
        loss = divide(c, loss, weight);
    store(c, &out, loss);
    ingot_close(c);
}

/* A comparison at every point, rather than a scatter, fuses with the softmax's derivative. */
static void lower_nll_loss_backward(ingot_call *c)
{
    classification task;
    if (!describe_classes(c, 1, &task))
        return;
    const ingot_tensor *grad = &c->args[0].tensor;
    const ingot_tensor *total_weight = &c->args[c->count - 1].tensor;
    bool fits =
        task.how == UNREDUCED ? ingot_same_shape(grad, &c->args[2].tensor) : grad->rank == 0;
    if (!ingot_require(c, fits && grad->dtype == c->dtype && total_weight->dtype == c->dtype &&
                              total_weight->rank == 0))
        return;
    /* Beyond two dimensions, PyTorch refuses most other layouts. */
    ingot_require(c, task.scores->rank == 2 || ingot_is_in_format(task.scores, INGOT_CONTIGUOUS));
    ingot_tensor grads = grad->rank ? ingot_unsqueeze(grad, 1U << CLASS) : *grad;
    ingot_tensor meta = ingot_like(task.scores, c->dtype, INGOT_CONTIGUOUS);
    ingot_tensor out = ingot_output(c, &meta);

    ingot_open(c, &meta, 0);
    ingot_value slope = neg(c, load(c, &grads));
    if (task.how == MEAN)
        slope = divide(c, slope, load(c, total_weight));
    if (task.weights.buffer)
        slope = mul(c, load(c, &task.weights), slope);
    ingot_value target = load(c, &task.targets);
    slope = unless(c, equal(c, target, index_parameter(c, task.ignored)), slope);
    store(c, &out, unless(c, differs(c, target, position(c, CLASS)), slope));
    ingot_close(c);
}

#define LOSS(name, signature, ...) \
    {name, signature, lower_pointwise_loss, ON_FLOATS, .formula = __VA_ARGS__}

const ingot_row ingot_loss_rows[] = {
    LOSS("mse_loss", ARGS(TENSOR, TENSOR, INTEGER), squared_error),
    LOSS("smooth_l1_loss", ARGS(TENSOR, TENSOR, INTEGER, REAL), robust_error, .variant = true),
    LOSS("huber_loss", ARGS(TENSOR, TENSOR, INTEGER, REAL), robust_error, .traits = LIKE_FIRST),
    POINTWISE("mse_loss_backward", ARGS(TENSOR, TENSOR, TENSOR, INTEGER), ON_FLOATS, CONTIGUOUS,
              squared_error_backward),
    POINTWISE("smooth_l1_loss_backward", ARGS(TENSOR, TENSOR, TENSOR, INTEGER, REAL), ON_FLOATS,
              CONTIGUOUS, robust_error_backward, .variant = true),
    POINTWISE("huber_loss_backward", ARGS(TENSOR, TENSOR, TENSOR, INTEGER, REAL), ON_FLOATS,
              CONTIGUOUS, robust_error_backward),
    {"binary_cross_entropy", ARGS(TENSOR, TENSOR, OPTIONAL(TENSOR), INTEGER), lower_binary_entropy,
     ON_WIDE_FLOATS, LIKE_FIRST, .formula = binary_entropy},
    {"binary_cross_entropy_backward", ARGS(TENSOR, TENSOR, TENSOR, OPTIONAL(TENSOR), INTEGER),
     lower_binary_entropy_backward, ON_WIDE_FLOATS, .formula = binary_entropy_backward},
    {"nll_loss_forward", ARGS(TENSOR, TENSOR, OPTIONAL(TENSOR), INTEGER, INTEGER), lower_nll_loss,
     ON_FLOATS, .variant = 2},
    {"nll_loss_backward", ARGS(TENSOR, TENSOR, TENSOR, OPTIONAL(TENSOR), INTEGER, INTEGER, TENSOR),
     lower_nll_loss_backward, ON_FLOATS, .variant = 2},
    {"nll_loss2d_forward", ARGS(TENSOR, TENSOR, OPTIONAL(TENSOR), INTEGER, INTEGER), lower_nll_loss,
     ON_FLOATS, .variant = 4},
    {"nll_loss2d_backward",
     ARGS(TENSOR, TENSOR, TENSOR, OPTIONAL(TENSOR), INTEGER, INTEGER, TENSOR),
     lower_nll_loss_backward, ON_FLOATS, .variant = 4},
    {0},
};
