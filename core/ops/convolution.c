/* convolution.c: checks convolutions and their derivatives, and records each as one node. */
#include "ops/convolution.h"

#include "nodes/layout.h"
#include "ops/op.h"

/* Counted from the input. */
enum { INPUT, WEIGHT, BIAS, STRIDE, PADDING, DILATION, TRANSPOSED, OUTPUT_PADDING, GROUPS };

/* Keeps the arithmetic on sizes from overflowing. */
enum { MAX_SETTING = 1 << 20, MAX_SIZE = 1 << 30 };

bool ingot_read_setting(const ingot_arg *arg, int rank, int64_t least, int64_t *out)
{
    if (arg->count != 1 && arg->count != rank)
        return false;
    for (int d = 0; d < rank; d++) {
        out[d] = arg->ints[arg->count == 1 ? 0 : d];
        if (out[d] < least || out[d] > MAX_SETTING)
            return false;
    }
    return true;
}

/* Not positive if the settings make no sense. */
static int64_t output_size(const ingot_convolution *conv, int d)
{
    int64_t size = conv->input.sizes[2 + d];
    int64_t taps = conv->weight.sizes[2 + d];
    int64_t extra = conv->output_padding[d];
    if (size > MAX_SIZE || taps > MAX_SIZE || extra >= (conv->transposed ? conv->stride[d] : 1))
        return 0;
    int64_t reach = conv->dilation[d] * (taps - 1) + 1;
    if (conv->transposed)
        return (size - 1) * conv->stride[d] - 2 * conv->padding[d] + reach + extra;
    int64_t slack = size + 2 * conv->padding[d] - reach;
    return slack < 0 ? 0 : slack / conv->stride[d] + 1;
}

/* PyTorch runs one dimension as two, by inserting a dimension of size 1. */
static bool has_channels_last(const ingot_tensor *tensor)
{
    ingot_tensor view = *tensor;
    if (tensor->rank == 3) {
        view = ingot_unsqueeze(tensor, 1U << 2);
        view.strides[2] = view.sizes[3] * view.strides[3];
    }
    return ingot_suggest_format(&view) != INGOT_CONTIGUOUS;
}

/* Of every result. Outside two dimensions, whether channels stay last depends on the kernel that
 * PyTorch picks, so such a call is declined. */
static ingot_format format_of(const ingot_convolution *conv)
{
    bool made_contiguous =
        conv->spatial_rank == 1 && !ingot_is_in_format(&conv->input, INGOT_CONTIGUOUS);
    bool channels_last =
        has_channels_last(&conv->weight) || (!made_contiguous && has_channels_last(&conv->input));
    return channels_last ? INGOT_CHANNELS_LAST : INGOT_CONTIGUOUS;
}

static bool describe(ingot_call *c, const ingot_arg *args, ingot_convolution *conv)
{
    const ingot_tensor *input = &args[INPUT].tensor;
    const ingot_tensor *weight = &args[WEIGHT].tensor;
    int rank = input->rank - 2;
    int64_t groups = args[GROUPS].number.integer;
    *conv = (ingot_convolution){*input, *weight, .spatial_rank = rank, .groups = groups,
                                .transposed = args[TRANSPOSED].number.integer};
    if (!ingot_compute_in(c, input->dtype) ||
        !ingot_require(c, rank >= 1 && rank <= INGOT_MAX_SPATIAL_RANK &&
                              weight->rank == input->rank && weight->dtype == input->dtype &&
                              ingot_numel(input) > 0 && ingot_numel(weight) > 0) ||
        !ingot_require(
            c, ingot_read_setting(&args[STRIDE], rank, 1, conv->stride) &&
                   ingot_read_setting(&args[PADDING], rank, 0, conv->padding) &&
                   ingot_read_setting(&args[DILATION], rank, 1, conv->dilation) &&
                   ingot_read_setting(&args[OUTPUT_PADDING], rank, 0, conv->output_padding)) ||
        !ingot_require(c, groups > 0 && weight->sizes[0] % groups == 0 &&
                              (rank == 2 || format_of(conv) == INGOT_CONTIGUOUS)))
        return false;

    int64_t channels[] = {weight->sizes[0], weight->sizes[1] * groups};
    int64_t sizes[INGOT_MAX_RANK] = {input->sizes[0], channels[conv->transposed]};
    for (int d = 0; d < rank; d++) {
        sizes[2 + d] = output_size(conv, d);
        ingot_require(c, sizes[2 + d] > 0);
    }
    conv->output = ingot_meta(c, input->dtype, input->rank, sizes);
    if (!ingot_require(c, input->sizes[1] == channels[!conv->transposed]))
        return false;
    conv->output = ingot_like(&conv->output, input->dtype, format_of(conv));
    return true;
}

static void lower_convolution(ingot_call *c)
{
    ingot_convolution conv;
    const ingot_tensor *bias = ingot_optional(c, BIAS);
    if (!describe(c, c->args, &conv) ||
        !ingot_require(c, !bias || (bias->dtype == c->dtype &&
                                    ingot_has_shape(bias, 1, &conv.output.sizes[1]))))
        return;
    conv.output = ingot_output(c, &conv.output);
    if (bias)
        conv.bias = *bias;
    ingot_record_call(c, INGOT_KIND_CONVOLUTION, &conv, sizeof conv);
}

static void lower_convolution_backward(ingot_call *c)
{
    ingot_convolution conv;
    const ingot_tensor *grad = &c->args[0].tensor;
    if (!describe(c, c->args + 1, &conv) ||
        !ingot_require(c, grad->dtype == c->dtype && ingot_same_shape(grad, &conv.output)))
        return;
    ingot_tensor metas[] = {ingot_like(&conv.input, c->dtype, format_of(&conv)),
                            ingot_like(&conv.weight, c->dtype, format_of(&conv)),
                            ingot_contiguous(c->dtype, 1, &conv.output.sizes[1])};
    ingot_tensor *results[] = {&conv.of_input, &conv.of_weight, &conv.of_bias};
    for (int i = 0; i < 3; i++)
        if (ingot_wants_output(c, i))
            *results[i] = ingot_output(c, &metas[i]);
    conv.output = *grad;
    ingot_record_call(c, INGOT_KIND_CONVOLUTION_BACKWARD, &conv, sizeof conv);
}

const ingot_row ingot_convolution_rows[] = {
    {"convolution",
     ARGS(TENSOR, TENSOR, OPTIONAL(TENSOR), INTEGERS, INTEGERS, INTEGERS, INTEGER, INTEGERS,
          INTEGER),
     lower_convolution, .dtypes = ON_FLOATS},
    {"convolution_backward",
     ARGS(TENSOR, TENSOR, TENSOR, OPTIONAL(INTEGERS), INTEGERS, INTEGERS, INTEGERS, INTEGER,
          INTEGERS, INTEGER, INTEGERS),
     lower_convolution_backward, .dtypes = ON_FLOATS},
    {0},
};
