/* pooling.c: max pooling over small windows of a plane, and its derivative. */
#include "ops/convolution.h"
#include "ops/indexing.h"

/* Argument numbers, counted from the input. */
enum { INPUT, KERNEL, STRIDE, PADDING, DILATION, CEIL_MODE };

/* A window is unrolled, so that the kernel's vectors run across windows. */
enum { MAX_SIDE = 3 };

typedef struct {
    const ingot_tensor *input;
    ingot_tensor output; /* a meta tensor */
    ingot_format format;
    int first; /* the first of the two pooled dimensions */
    int64_t kernel[2], stride[2], padding[2];
    bool overhangs; /* some window reaches past an edge */
} pooling;

static bool describe(ingot_call *c, const ingot_arg *args, pooling *p)
{
    const ingot_tensor *input = &args[INPUT].tensor;
    *p = (pooling){input, *input, .first = input->rank - 2};
    int64_t dilation[2];
    if (!ingot_compute_in(c, input->dtype) ||
        !ingot_require(c, (input->rank == 3 || input->rank == 4) && ingot_numel(input) > 0) ||
        !ingot_require(c, ingot_read_setting(&args[KERNEL], 2, 1, p->kernel) &&
                              ingot_read_setting(&args[args[STRIDE].count ? STRIDE : KERNEL], 2, 1,
                                                 p->stride) &&
                              ingot_read_setting(&args[PADDING], 2, 0, p->padding) &&
                              ingot_read_setting(&args[DILATION], 2, 1, dilation)))
        return false;
    for (int d = 0; d < 2; d++) {
        int64_t size = input->sizes[p->first + d];
        int64_t slack = size + 2 * p->padding[d] - p->kernel[d];
        if (!ingot_require(c, slack >= 0 && dilation[d] == 1 && p->padding[d] <= p->kernel[d] / 2))
            return false;
        int64_t last = slack / p->stride[d];
        if (args[CEIL_MODE].number.integer && slack % p->stride[d] &&
            (last + 1) * p->stride[d] < size + p->padding[d])
            last++;
        p->output.sizes[p->first + d] = last + 1;
        p->overhangs |= p->padding[d] > 0 || last * p->stride[d] + p->kernel[d] > size;
    }
    p->format = input->rank == 4 ? ingot_suggest_format(input) : INGOT_CONTIGUOUS;
    p->output = ingot_like(&p->output, input->dtype, p->format);
    return true;
}

/* Where the windows' taps lie along one dimension. One past an edge repeats the edge, which changes
 * neither the maximum nor its position. */
typedef struct {
    ingot_value positions[MAX_SIDE];
    ingot_value offsets[MAX_SIDE]; /* only where windows overhang */
} taps;

static taps taps_along(ingot_call *c, const pooling *p, int d)
{
    taps line = {0};
    int dim = p->first + d;
    int64_t size = p->input->sizes[dim];
    ingot_value start = mul(c, position(c, dim), index_parameter(c, p->stride[d]));
    ingot_value zero = ingot_const(&c->builder, INGOT_I64, 0);
    ingot_value edge = index_parameter(c, size - 1);
    for (int i = 0; i < p->kernel[d]; i++) {
        ingot_value shift = ingot_const(&c->builder, INGOT_I64, (double)(i - p->padding[d]));
        line.positions[i] = add(c, start, shift);
        if (p->overhangs) {
            line.positions[i] = clamp(c, line.positions[i], zero, edge);
            line.offsets[i] =
                ingot_index(&c->builder, line.positions[i], size, p->input->strides[dim]);
        }
    }
    return line;
}

static ingot_value read_tap(ingot_call *c, const pooling *p, const taps *lines, const int *tap)
{
    ingot_tensor view = *p->input;
    for (int d = 0; d < 2; d++) {
        int dim = p->first + d;
        view.sizes[dim] = p->output.sizes[dim];
        view.strides[dim] *= p->overhangs ? 0 : p->stride[d];
        view.offset += p->overhangs ? 0 : tap[d] * p->input->strides[dim];
    }
    if (!p->overhangs)
        return load(c, &view);
    return ingot_gather(&c->builder, &view,
                        add(c, lines[0].offsets[tap[0]], lines[1].offsets[tap[1]]));
}

static void lower_max_pool(ingot_call *c)
{
    pooling p;
    if (!describe(c, c->args, &p) ||
        !ingot_require(c, p.kernel[0] <= MAX_SIDE && p.kernel[1] <= MAX_SIDE))
        return;
    ingot_tensor meta = ingot_like(&p.output, INGOT_I64, p.format);
    ingot_tensor values = ingot_output(c, &p.output);
    ingot_tensor positions = ingot_output(c, &meta);

    ingot_open(c, &meta, 0);
    taps lines[2];
    for (int d = 0; d < 2; d++)
        lines[d] = taps_along(c, &p, d);
    ingot_value width = index_parameter(c, p.input->sizes[p.first + 1]);
    ingot_value best = INGOT_NO_VALUE;
    ingot_value best_position = INGOT_NO_VALUE;
    for (int row = 0; row < p.kernel[0]; row++) {
        ingot_value row_start = mul(c, lines[0].positions[row], width);
        for (int column = 0; column < p.kernel[1]; column++) {
            ingot_value x = read_tap(c, &p, lines, (int[]){row, column});
            ingot_value position = add(c, row_start, lines[1].positions[column]);
            if (row > 0 || column > 0) {
                ingot_value wins = either(c, less(c, best, x), is_nan(c, x));
                x = where(c, wins, x, best);
                position = where(c, wins, position, best_position);
            }
            best = x;
            best_position = position;
        }
    }
    store(c, &values, best);
    store(c, &positions, best_position);
    ingot_close(c);
    ingot_promise_indices(c, &positions, p.input->sizes[p.first] * p.input->sizes[p.first + 1]);
}

static void lower_max_pool_backward(ingot_call *c)
{
    pooling p;
    const ingot_tensor *grad = &c->args[0].tensor;
    const ingot_tensor *positions = &c->args[c->count - 1].tensor;
    if (!describe(c, c->args + 1, &p) ||
        !ingot_require(c, grad->dtype == c->dtype && ingot_same_shape(grad, &p.output) &&
                              positions->dtype == INGOT_I64 && ingot_same_shape(positions, grad)))
        return;
    int64_t area = p.input->sizes[p.first] * p.input->sizes[p.first + 1];
    if (!ingot_require_range(c, positions, 0, area, NULL))
        return;
    ingot_tensor meta = ingot_like(p.input, c->dtype, p.format);
    ingot_tensor out = ingot_output(c, &meta);
    ingot_tensor planes = out;
    for (int dim = p.first; dim < out.rank; dim++) {
        planes.sizes[dim] = grad->sizes[dim];
        planes.strides[dim] = 0;
    }
    ingot_zero(c, &out);
    ingot_open(c, grad, 3U << p.first);
    ingot_value offset =
        ingot_index(&c->builder, load(c, positions), area, out.strides[p.first + 1]);
    ingot_scatter(&c->builder, &planes, offset, load(c, grad), true);
    ingot_close(c);
}

const ingot_row ingot_pooling_rows[] = {
    {"max_pool2d_with_indices", ARGS(TENSOR, INTEGERS, INTEGERS, INTEGERS, INTEGERS, INTEGER),
     lower_max_pool, .dtypes = ON_FLOATS},
    {"max_pool2d_with_indices_backward",
     ARGS(TENSOR, TENSOR, INTEGERS, INTEGERS, INTEGERS, INTEGERS, INTEGER, TENSOR),
     lower_max_pool_backward, .dtypes = ON_FLOATS},
    {0},
};
