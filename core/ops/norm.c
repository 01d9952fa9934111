/* norm.c: batch, layer and group normalisation, forward and backward. */
#include <math.h>

#include "ops/moments.h"

/* A normalisation. Every tensor is viewed so that it broadcasts to `input`, and one that is absent
 * or not asked for has no buffer. */
typedef struct {
    enum { BATCH_NORM, LAYER_NORM, GROUP_NORM } kind;
    ingot_tensor input, weight, bias, mean, rstd;
    unsigned dims;       /* the statistics are taken over these */
    unsigned shared;     /* the weight and bias broadcast along these */
    ingot_dtype precise; /* the dtype of the weight, the bias and the statistics */
} norm;

static int64_t row_length(const norm *n)
{
    return ingot_volume(n->input.rank, n->input.sizes, n->dims);
}

/* The tensor arguments from `first` on must agree on the input's dtype, or on float32 for a half.
 */
static bool choose_dtypes(ingot_call *c, norm *n, int first)
{
    ingot_dtype dtype = n->input.dtype;
    unsigned seen = 0;
    for (int i = first; i < c->count; i++)
        if (ingot_optional(c, i))
            seen |= 1U << c->args[i].tensor.dtype;
    n->precise = seen == 1U << INGOT_F32 && ingot_dtype_in(dtype, ON_HALVES) ? INGOT_F32 : dtype;
    return ingot_compute_in(c, dtype) &&
           ingot_require(c, !(seen & ~(1U << n->precise)) && ingot_numel(&n->input) > 0);
}

/* Argument `index`, which must have the input's shape without `dims`. */
static ingot_tensor spread_arg(ingot_call *c, const norm *n, int index, unsigned dims)
{
    const ingot_tensor *tensor = ingot_optional(c, index);
    ingot_tensor shape = ingot_squeeze(&n->input, dims);
    if (!tensor || !ingot_require(c, ingot_same_shape(tensor, &shape)))
        return (ingot_tensor){0};
    return ingot_unsqueeze(tensor, dims);
}

/* The next result, with the input's shape without `dims`. */
static ingot_tensor spread_output(ingot_call *c, const norm *n, unsigned dims, bool keepdim)
{
    return ingot_fold_output(c, &(ingot_fold){&n->input, dims, keepdim, 0}, n->precise);
}

static ingot_value inverse_deviation(ingot_call *c, ingot_value variance, int epsilon)
{
    return reciprocal(c, apply(c, INGOT_SQRT, add(c, variance, option(c, epsilon))));
}

static ingot_value weighted(ingot_call *c, const norm *n, ingot_value x)
{
    return n->weight.buffer ? mul(c, x, load(c, &n->weight)) : x;
}

/* Without a bias PyTorch adds 0, which turns -0 into 0. */
static void store_normalised(ingot_call *c, const norm *n, const ingot_tensor *out,
                             ingot_value deviation, ingot_value rstd)
{
    ingot_value bias = n->bias.buffer ? load(c, &n->bias) : constant(c, 0);
    /* A row's one weight goes into rstd first: by running statistics, deviation * rstd has no
     * bound, and the weight may bring it back into range. */
    if (n->weight.buffer && n->kind != BATCH_NORM)
        store(c, out, multiply_add(c, mul(c, deviation, rstd), load(c, &n->weight), bias));
    else
        store(c, out, multiply_add(c, deviation, weighted(c, n, rstd), bias));
}

/* A short row spends much of its time waiting for divisions, so this multiplies. */
static ingot_value per_element(ingot_call *c, const norm *n, ingot_value x)
{
    return mul(c, x, parameter(c, 1 / (double)row_length(n)));
}

static ingot_value rstd_of(ingot_call *c, const norm *n, const ingot_moments *moments)
{
    if (moments->unit == INGOT_NO_VALUE)
        return inverse_deviation(c, per_element(c, n, moments->squares), c->count - 1);
    double length = (double)row_length(n);
    ingot_value variance = ingot_variance(c, moments, length);
    return where(c, is_infinite(c, variance),
                 reciprocal(c, ingot_standard_deviation(c, moments, length)),
                 inverse_deviation(c, variance, c->count - 1));
}

/* Opens a node that normalises by the rows' own statistics, with the last argument as epsilon. */
static ingot_moments open_forward(ingot_call *c, const norm *n, const ingot_tensor *out,
                                  ingot_range range)
{
    ingot_open(c, &n->input, n->dims);
    ingot_value x = load(c, &n->input);
    ingot_moments moments = ingot_moments_of(c, x, row_length(n), range);
    ingot_value mean = moments.mean;
    ingot_value rstd = rstd_of(c, n, &moments);
    /* A row whose squares overflowed has an rstd of 0, and so normalises to zeros. Its mean is left
     * in, since the difference could overflow too, and infinity times 0 is NaN. */
    ingot_value overflowed = equal(c, moments.squares, constant(c, HUGE_VAL));
    store_normalised(c, n, out, sub(c, x, unless(c, overflowed, mean)), rstd);
    /* Except in batch norm, PyTorch updates a running mean, which turns an infinity into NaN. */
    store(c, &n->mean, n->kind == BATCH_NORM ? mean : add(c, mean, sub(c, mean, mean)));
    store(c, &n->rstd, rstd);
    return moments;
}

/* What open_forward subtracts from a row, by statistics that were stored earlier. */
static ingot_value stored_centre(ingot_call *c, const norm *n, ingot_value rstd)
{
    ingot_value mean = load(c, &n->mean);
    return unless(c, both(c, is_zero(c, rstd), is_finite(c, mean)), mean);
}

static ingot_value standardised(ingot_call *c, const norm *n, ingot_value rstd)
{
    return mul(c, sub(c, load(c, &n->input), stored_centre(c, n, rstd)), rstd);
}

/* The part of a gradient that only moves the row's mean and variance:
 * level + slope * (input - centre). */
typedef struct {
    ingot_value level, slope, centre;
} trend;

static trend trend_of(ingot_call *c, const norm *n, ingot_value grad, ingot_value rstd)
{
    ingot_value stretch = total(c, mul(c, grad, standardised(c, n, rstd)));
    return (trend){average(c, grad, row_length(n)), mul(c, per_element(c, n, stretch), rstd),
                   stored_centre(c, n, rstd)};
}

/* PyTorch's layer and group norms centre their sums, not the terms. That is less accurate, so it is
 * followed only for an infinite gradient, where it decides between NaN and an infinity. */
static trend uncentred_if_infinite(ingot_call *c, const norm *n, ingot_value grad, trend t)
{
    ingot_value infinite = is_infinite(c, t.level);
    ingot_value slope =
        sub(c, total(c, mul(c, grad, load(c, &n->input))), mul(c, t.level, t.centre));
    return (trend){where(c, infinite, sub(c, t.level, mul(c, slope, t.centre)), t.level),
                   where(c, infinite, slope, t.slope), unless(c, infinite, t.centre)};
}

static ingot_value without_trend(ingot_call *c, const norm *n, ingot_value grad, trend t)
{
    return multiply_add(c, sub(c, load(c, &n->input), t.centre), neg(c, t.slope),
                        sub(c, grad, t.level));
}

typedef struct {
    ingot_tensor output, input, weight, bias;
} gradients;

static ingot_value weight_gradient(ingot_call *c, const norm *n, ingot_value grad)
{
    ingot_value sum = total(c, mul(c, grad, standardised(c, n, load(c, &n->rstd))));
    if (n->kind != GROUP_NORM)
        return sum;
    /* Here too PyTorch centres sums, which may turn an infinity into NaN. */
    ingot_value uncentred = total(
        c, multiply_add(c, grad, load(c, &n->input), neg(c, mul(c, grad, load(c, &n->mean)))));
    return where(c, both(c, is_infinite(c, sum), is_nan(c, uncentred)), uncentred, sum);
}

/* For a weight that varies within rows. */
static void record_backward(ingot_call *c, const norm *n, const gradients *grads)
{
    if (grads->input.buffer) {
        ingot_open(c, &n->input, n->dims);
        ingot_value rstd = load(c, &n->rstd);
        ingot_value grad = weighted(c, n, load(c, &grads->output));
        trend t = uncentred_if_infinite(c, n, grad, trend_of(c, n, grad, rstd));
        store(c, &grads->input, mul(c, without_trend(c, n, grad, t), rstd));
        ingot_close(c);
    }
    if (grads->weight.buffer || grads->bias.buffer) {
        ingot_open(c, &n->input, n->shared);
        ingot_value grad = load(c, &grads->output);
        if (grads->weight.buffer)
            store(c, &grads->weight, weight_gradient(c, n, grad));
        if (grads->bias.buffer)
            store(c, &grads->bias, total(c, grad));
        ingot_close(c);
    }
}

/* A backward op starts with the gradient of its output and its input, which must be alike. */
static bool require_like_input(ingot_call *c)
{
    const ingot_tensor *grad = &c->args[0].tensor;
    const ingot_tensor *input = &c->args[1].tensor;
    return ingot_require(c, grad->dtype == input->dtype && ingot_same_shape(grad, input));
}

static ingot_tensor output_like(ingot_call *c, const ingot_tensor *input, ingot_format format)
{
    ingot_tensor meta = ingot_like(input, input->dtype, format);
    return ingot_output(c, &meta);
}

/* Batch normalisation */

static bool describe_batch(ingot_call *c, norm *n, int input)
{
    *n = (norm){.kind = BATCH_NORM, .input = c->args[input].tensor};
    n->dims = n->shared = ingot_first_dims(n->input.rank) & ~2U;
    return ingot_require(c, n->input.rank >= 2) && choose_dtypes(c, n, input + 1);
}

static bool is_in_some_format(const ingot_tensor *tensor)
{
    return ingot_is_in_format(tensor, INGOT_CONTIGUOUS) ||
           ingot_is_in_format(tensor, ingot_channels_last_for(tensor->rank));
}

/* PyTorch has a kernel for packed arguments and one for the rest, which choose differently. */
static ingot_format batch_format(const ingot_tensor *input, bool packed)
{
    if (!packed || !is_in_some_format(input))
        return ingot_suggest_format(input);
    return ingot_is_in_format(input, INGOT_CONTIGUOUS) ? INGOT_CONTIGUOUS
                                                       : ingot_channels_last_for(input->rank);
}

static void update_running(ingot_call *c, const ingot_tensor *running, ingot_value batch,
                           double momentum)
{
    store(c, running,
          add(c, mul(c, parameter(c, momentum), batch),
              mul(c, parameter(c, 1 - momentum), load(c, running))));
}

static void lower_batch_norm(ingot_call *c)
{
    enum { INPUT, WEIGHT, BIAS, RUNNING_MEAN, RUNNING_VAR, TRAINING, MOMENTUM, EPSILON };
    norm n;
    if (!describe_batch(c, &n, INPUT))
        return;
    n.weight = spread_arg(c, &n, WEIGHT, n.dims);
    n.bias = spread_arg(c, &n, BIAS, n.dims);
    ingot_tensor means = spread_arg(c, &n, RUNNING_MEAN, n.dims);
    ingot_tensor variances = spread_arg(c, &n, RUNNING_VAR, n.dims);
    bool training = ingot_integer(c, TRAINING);
    if (!ingot_require(c, means.buffer ? variances.buffer != NULL : training && !variances.buffer))
        return;
    bool packed = true;
    for (int i = WEIGHT; i <= RUNNING_VAR; i++)
        packed &= !ingot_given(c, i) || is_in_some_format(&c->args[i].tensor);
    ingot_tensor out = output_like(c, &n.input, batch_format(&n.input, packed));

    if (training) {
        n.mean = spread_output(c, &n, n.dims, false);
        n.rstd = spread_output(c, &n, n.dims, false);
        /* PyTorch's kernel for an input in no memory format squares in float64. */
        bool is_wide = c->dtype == INGOT_F32 && !is_in_some_format(&n.input);
        ingot_moments moments =
            open_forward(c, &n, &out, is_wide ? INGOT_RANGE_WIDE : INGOT_RANGE_FULL);
        if (means.buffer) {
            double freedom = (double)(row_length(&n) - 1);
            double momentum = ingot_real(c, MOMENTUM);
            update_running(c, &means, moments.mean, momentum);
            update_running(c, &variances, ingot_variance(c, &moments, freedom), momentum);
        }
    } else {
        ingot_tensor nothing = ingot_contiguous(n.precise, 1, &(int64_t){0});
        ingot_output(c, &nothing);
        ingot_output(c, &nothing);
        ingot_open(c, &n.input, 0);
        ingot_value rstd = inverse_deviation(c, load(c, &variances), EPSILON);
        n.mean = means;
        store_normalised(c, &n, &out, sub(c, load(c, &n.input), stored_centre(c, &n, rstd)), rstd);
    }
    ingot_close(c);
}

static void lower_batch_norm_backward(ingot_call *c)
{
    enum { GRAD, INPUT, WEIGHT, RUNNING_MEAN, RUNNING_VAR, MEAN, RSTD, TRAINING, EPSILON };
    norm n;
    if (!describe_batch(c, &n, INPUT) || !require_like_input(c))
        return;
    bool training = ingot_integer(c, TRAINING);
    n.weight = spread_arg(c, &n, WEIGHT, n.dims);
    n.mean = spread_arg(c, &n, training ? MEAN : RUNNING_MEAN, n.dims);
    ingot_tensor spread = spread_arg(c, &n, training ? RSTD : RUNNING_VAR, n.dims);
    if (!ingot_require(c, n.mean.buffer && spread.buffer))
        return;

    gradients grads = {.output = c->args[GRAD].tensor};
    bool packed = is_in_some_format(&grads.output) &&
                  ingot_suggest_format(&grads.output) == ingot_suggest_format(&n.input);
    if (ingot_wants_output(c, 0))
        grads.input = output_like(c, &n.input, batch_format(&n.input, packed));
    if (ingot_wants_output(c, 1))
        grads.weight = spread_output(c, &n, n.dims, false);
    if (ingot_wants_output(c, 2))
        grads.bias = spread_output(c, &n, n.dims, false);

    ingot_open(c, &n.input, n.dims);
    ingot_value grad = load(c, &grads.output);
    ingot_value rstd = load(c, &spread);
    if (!training)
        rstd = inverse_deviation(c, rstd, EPSILON);
    if (grads.input.buffer) {
        ingot_value rest =
            training ? without_trend(c, &n, grad, trend_of(c, &n, grad, rstd)) : grad;
        store(c, &grads.input, weighted(c, &n, mul(c, rest, rstd)));
    }
    if (grads.weight.buffer && training) {
        store(c, &grads.weight, total(c, mul(c, grad, standardised(c, &n, rstd))));
    } else if (grads.weight.buffer) {
        /* Running statistics do not bound deviation * rstd, which could overflow where the
         * gradient is 0. */
        ingot_value deviation = sub(c, load(c, &n.input), load(c, &n.mean));
        store(c, &grads.weight, mul(c, total(c, mul(c, grad, deviation)), rstd));
    }
    if (grads.bias.buffer)
        store(c, &grads.bias, total(c, grad));
    ingot_close(c);
}

/* Layer normalisation */

/* The normalised shape follows the input. */
static bool describe_layer(ingot_call *c, norm *n, int input, int weight)
{
    const ingot_arg *shape = &c->args[input + 1];
    *n = (norm){.kind = LAYER_NORM, .input = c->args[input].tensor};
    if (!ingot_require(c, shape->count >= 1 && shape->count <= n->input.rank))
        return false;
    n->shared = ingot_first_dims(n->input.rank - shape->count);
    n->dims = ingot_first_dims(n->input.rank) & ~n->shared;
    ingot_tensor row = ingot_squeeze(&n->input, n->shared);
    n->weight = spread_arg(c, n, weight, n->shared);
    n->bias = spread_arg(c, n, weight + 1, n->shared);
    return ingot_require(c, ingot_has_shape(&row, shape->count, shape->ints)) &&
           choose_dtypes(c, n, input + 1);
}

static void lower_layer_norm(ingot_call *c)
{
    enum { INPUT, SHAPE, WEIGHT };
    norm n;
    if (!describe_layer(c, &n, INPUT, WEIGHT))
        return;
    ingot_tensor out = output_like(c, &n.input, INGOT_CONTIGUOUS);
    n.mean = spread_output(c, &n, n.dims, true);
    n.rstd = spread_output(c, &n, n.dims, true);
    open_forward(c, &n, &out, INGOT_RANGE_PLAIN);
    ingot_close(c);
}

static void lower_layer_norm_backward(ingot_call *c)
{
    enum { GRAD, INPUT, SHAPE, MEAN, RSTD, WEIGHT };
    norm n;
    if (!describe_layer(c, &n, INPUT, WEIGHT) || !require_like_input(c))
        return;
    n.mean = c->args[MEAN].tensor;
    n.rstd = c->args[RSTD].tensor;
    ingot_tensor rows = ingot_squeeze(&n.input, n.dims);
    rows = ingot_unsqueeze(&rows, n.dims);
    ingot_require(c, ingot_same_shape(&n.mean, &rows) && ingot_same_shape(&n.rstd, &rows));

    gradients grads = {.output = c->args[GRAD].tensor};
    if (ingot_wants_output(c, 0))
        grads.input = output_like(c, &n.input, INGOT_CONTIGUOUS);
    if (ingot_wants_output(c, 1) && ingot_require(c, n.weight.buffer))
        grads.weight = spread_output(c, &n, n.shared, false);
    if (ingot_wants_output(c, 2) && ingot_require(c, n.bias.buffer))
        grads.bias = spread_output(c, &n, n.shared, false);
    record_backward(c, &n, &grads);
}

/* Group normalisation, over [sample, group, channel of the group, position] */

enum { SAMPLE, GROUP, CHANNEL, POSITION, GROUPED_RANK };

/* Views a contiguous tensor as the grouped input without `dims`. */
static ingot_tensor regroup(ingot_call *c, const norm *n, const ingot_tensor *tensor, unsigned dims)
{
    if (!tensor)
        return (ingot_tensor){0};
    ingot_tensor shape = ingot_squeeze(&n->input, dims);
    ingot_tensor view = ingot_contiguous(tensor->dtype, shape.rank, shape.sizes);
    ingot_require(c, ingot_is_in_format(tensor, INGOT_CONTIGUOUS) &&
                         ingot_numel(tensor) == ingot_numel(&view));
    view.buffer = tensor->buffer;
    view.offset = tensor->offset;
    return ingot_unsqueeze(&view, dims);
}

static ingot_tensor grouped_output(ingot_call *c, const norm *n, const ingot_tensor *shape,
                                   ingot_dtype dtype, unsigned dims)
{
    ingot_tensor meta = ingot_like(shape, dtype, INGOT_CONTIGUOUS);
    ingot_tensor out = ingot_output(c, &meta);
    return regroup(c, n, &out, dims);
}

/* From `counts` on, the arguments are the numbers of samples, channels, positions and groups. */
static bool describe_groups(ingot_call *c, norm *n, int input, int weight, int counts)
{
    const ingot_tensor *x = &c->args[input].tensor;
    int64_t channels = ingot_integer(c, counts + 1);
    int64_t groups = ingot_integer(c, counts + 3);
    if (!ingot_require(c, x->rank >= 2 && x->sizes[1] == channels && groups > 0 &&
                              channels % groups == 0 && x->sizes[0] == ingot_integer(c, counts) &&
                              ingot_suggest_format(x) == INGOT_CONTIGUOUS))
        return false;
    int64_t sizes[] = {x->sizes[0], groups, channels / groups, ingot_integer(c, counts + 2)};
    *n = (norm){.kind = GROUP_NORM,
                .input = ingot_meta(c, x->dtype, GROUPED_RANK, sizes),
                .dims = 1U << CHANNEL | 1U << POSITION,
                .shared = 1U << SAMPLE | 1U << POSITION};
    n->input = regroup(c, n, x, 0);
    n->weight = regroup(c, n, ingot_optional(c, weight), n->shared);
    return choose_dtypes(c, n, input + 1);
}

static void lower_group_norm(ingot_call *c)
{
    enum { INPUT, WEIGHT, BIAS, COUNTS };
    norm n;
    if (!describe_groups(c, &n, INPUT, WEIGHT, COUNTS))
        return;
    n.bias = regroup(c, &n, ingot_optional(c, BIAS), n.shared);
    ingot_tensor out = grouped_output(c, &n, &c->args[INPUT].tensor, c->dtype, 0);
    n.mean = spread_output(c, &n, n.dims, false);
    n.rstd = spread_output(c, &n, n.dims, false);
    open_forward(c, &n, &out, INGOT_RANGE_PLAIN);
    ingot_close(c);
}

static void lower_group_norm_backward(ingot_call *c)
{
    enum { GRAD, INPUT, MEAN, RSTD, WEIGHT, COUNTS };
    norm n;
    if (!describe_groups(c, &n, INPUT, WEIGHT, COUNTS) || !require_like_input(c))
        return;
    n.mean = spread_arg(c, &n, MEAN, n.dims);
    n.rstd = spread_arg(c, &n, RSTD, n.dims);
    const ingot_tensor *weight = ingot_optional(c, WEIGHT);
    gradients grads = {.output = regroup(c, &n, &c->args[GRAD].tensor, 0)};
    if (ingot_wants_output(c, 0))
        grads.input = grouped_output(c, &n, &c->args[INPUT].tensor, c->dtype, 0);
    if (ingot_wants_output(c, 1) && ingot_require(c, weight))
        grads.weight = grouped_output(c, &n, weight, n.precise, n.shared);
    if (ingot_wants_output(c, 2) && ingot_require(c, weight))
        grads.bias = grouped_output(c, &n, weight, n.precise, n.shared);
    record_backward(c, &n, &grads);
}

#define NORM(name, signature, lowering) {name, signature, lowering, .dtypes = ON_FLOATS}

const ingot_row ingot_norm_rows[] = {
    NORM("native_batch_norm",
         ARGS(TENSOR, OPTIONAL(TENSOR), OPTIONAL(TENSOR), OPTIONAL(TENSOR), OPTIONAL(TENSOR),
              INTEGER, REAL, REAL),
         lower_batch_norm),
    NORM("native_batch_norm_backward",
         ARGS(TENSOR, TENSOR, OPTIONAL(TENSOR), OPTIONAL(TENSOR), OPTIONAL(TENSOR),
              OPTIONAL(TENSOR), OPTIONAL(TENSOR), INTEGER, REAL, INTEGERS),
         lower_batch_norm_backward),
    NORM("native_layer_norm", ARGS(TENSOR, INTEGERS, OPTIONAL(TENSOR), OPTIONAL(TENSOR), REAL),
         lower_layer_norm),
    NORM("native_layer_norm_backward",
         ARGS(TENSOR, TENSOR, INTEGERS, TENSOR, TENSOR, OPTIONAL(TENSOR), OPTIONAL(TENSOR),
              INTEGERS),
         lower_layer_norm_backward),
    NORM("native_group_norm",
         ARGS(TENSOR, OPTIONAL(TENSOR), OPTIONAL(TENSOR), INTEGER, INTEGER, INTEGER, INTEGER, REAL),
         lower_group_norm),
    NORM("native_group_norm_backward",
         ARGS(TENSOR, TENSOR, TENSOR, TENSOR, OPTIONAL(TENSOR), INTEGER, INTEGER, INTEGER, INTEGER,
              INTEGERS),
         lower_group_norm_backward),
    {0},
};
