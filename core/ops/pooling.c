/* pooling.c: pooling and its derivatives. A maximum over small windows of a plane is a loop, and
 * every maximum's derivative is a scatter. The rest are routines. */
#include "ops/convolution.h"
#include "ops/indexing.h"
#include "ops/resample.h"

/* Argument numbers, counted from the input. */
enum { INPUT, KERNEL, STRIDE, PADDING };
enum { DILATION = PADDING + 1, MAX_CEIL_MODE };
enum { AVERAGE_CEIL_MODE = PADDING + 1, COUNTS_PADDING, DIVISOR };

/* A window is unrolled, so that the kernel's vectors run across windows. */
enum { MAX_SIDE = 3 };

static bool count_windows(ingot_resample_axis *axis, bool rounds_up)
{
    int64_t slack = axis->input + 2 * axis->padding - axis->dilation * (axis->kernel - 1) - 1;
    int64_t last = slack / axis->stride;
    if (rounds_up && slack % axis->stride &&
        (last + 1) * axis->stride < axis->input + axis->padding)
        last++;
    axis->output = last + 1;
    return slack >= 0 && axis->padding <= axis->kernel / 2;
}

static bool read_windows(ingot_call *c, const ingot_arg *args, ingot_resample *r)
{
    int64_t kernel[INGOT_RESAMPLE_AXES];
    int64_t stride[INGOT_RESAMPLE_AXES];
    int64_t padding[INGOT_RESAMPLE_AXES];
    int64_t dilation[] = {1, 1, 1};
    bool is_max = r->method == INGOT_RESAMPLE_MAX;
    if (!ingot_read_setting(&args[KERNEL], r->rank, 1, kernel) ||
        !ingot_read_setting(&args[args[STRIDE].count ? STRIDE : KERNEL], r->rank, 1, stride) ||
        !ingot_read_setting(&args[PADDING], r->rank, 0, padding) ||
        (is_max && !ingot_read_setting(&args[DILATION], r->rank, 1, dilation)))
        return ingot_require(c, false);
    for (int d = 0; d < r->rank; d++) {
        ingot_resample_axis *axis = &r->axes[d];
        *axis = (ingot_resample_axis){axis->input, .kernel = kernel[d], .stride = stride[d],
                                      .dilation = dilation[d], .padding = padding[d]};
        ingot_require(
            c,
            count_windows(axis, args[is_max ? MAX_CEIL_MODE : AVERAGE_CEIL_MODE].number.integer));
        ingot_require(c, is_max || r->rank == 2 || axis->kernel <= axis->input);
    }
    if (!is_max) {
        bool overrides = args[DIVISOR].kind != INGOT_ARG_NONE;
        r->counts_padding = args[COUNTS_PADDING].number.integer;
        r->divisor = overrides ? args[DIVISOR].number.integer : 0;
        ingot_require(c, !overrides || (r->divisor > 0 && r->divisor <= INT32_MAX));
    }
    return ingot_builder_ok(&c->builder);
}

static const ingot_arg *from_input(const ingot_call *c)
{
    return c->args + ((c->row->variant & IS_BACKWARD) != 0);
}

static bool describe(ingot_call *c, ingot_resample *r)
{
    const ingot_arg *args = from_input(c);
    if (!ingot_begin_resample(c, &args[INPUT].tensor, r))
        return false;
    if (r->method <= INGOT_RESAMPLE_MAX)
        return read_windows(c, args, r);
    if (!r->is_backward && !ingot_require(c, args[1].count == r->rank))
        return false;
    const int64_t *sizes =
        r->is_backward ? r->source.sizes + r->source.rank - r->rank : args[1].ints;
    for (int d = 0; d < r->rank; d++)
        r->axes[d].output = sizes[d];
    return true;
}

static void lower_pooling(ingot_call *c)
{
    ingot_resample r;
    if (describe(c, &r))
        ingot_record_resample(c, &r, &from_input(c)->tensor);
}

static bool overhangs(const ingot_resample *r)
{
    bool found = false;
    for (const ingot_resample_axis *axis = r->axes; axis < r->axes + r->rank; axis++)
        found |=
            axis->padding > 0 || (axis->output - 1) * axis->stride + axis->kernel > axis->input;
    return found;
}

/* Where the windows' taps lie along one dimension. One past an edge repeats the edge, which changes
 * neither the maximum nor its position. */
typedef struct {
    ingot_value positions[MAX_SIDE];
    ingot_value offsets[MAX_SIDE]; /* only where windows overhang */
} taps;

static taps taps_along(ingot_call *c, const ingot_resample *r, int d)
{
    taps line = {0};
    const ingot_resample_axis *axis = &r->axes[d];
    int dim = r->source.rank - 2 + d;
    ingot_value start = mul(c, position(c, dim), index_parameter(c, axis->stride));
    ingot_value zero = ingot_const(&c->builder, INGOT_I64, 0);
    ingot_value edge = index_parameter(c, axis->input - 1);
    for (int i = 0; i < axis->kernel; i++) {
        ingot_value shift = ingot_const(&c->builder, INGOT_I64, (double)(i - axis->padding));
        line.positions[i] = add(c, start, shift);
        if (overhangs(r)) {
            line.positions[i] = clamp(c, line.positions[i], zero, edge);
            line.offsets[i] =
                ingot_index(&c->builder, line.positions[i], axis->input, r->source.strides[dim]);
        }
    }
    return line;
}

static ingot_value read_tap(ingot_call *c, const ingot_resample *r, const taps *lines,
                            const int *tap)
{
    bool gathers = overhangs(r);
    ingot_tensor view = r->source;
    for (int d = 0, dim = view.rank - 2; d < 2; d++, dim++) {
        view.sizes[dim] = r->axes[d].output;
        view.offset += gathers ? 0 : tap[d] * view.strides[dim];
        view.strides[dim] *= gathers ? 0 : r->axes[d].stride;
    }
    if (!gathers)
        return load(c, &view);
    return ingot_gather(&c->builder, &view,
                        add(c, lines[0].offsets[tap[0]], lines[1].offsets[tap[1]]));
}

static void unroll_max(ingot_call *c, const ingot_resample *r)
{
    ingot_tensor meta = ingot_resample_result(c, r, &r->source);
    ingot_tensor values = ingot_output(c, &meta);
    meta.dtype = INGOT_I64;
    ingot_tensor positions = ingot_output(c, &meta);

    ingot_open(c, &meta, 0);
    taps lines[2];
    for (int d = 0; d < 2; d++)
        lines[d] = taps_along(c, r, d);
    ingot_value width = index_parameter(c, r->axes[1].input);
    ingot_value best = INGOT_NO_VALUE;
    ingot_value best_position = INGOT_NO_VALUE;
    for (int row = 0; row < r->axes[0].kernel; row++) {
        ingot_value row_start = mul(c, lines[0].positions[row], width);
        for (int column = 0; column < r->axes[1].kernel; column++) {
            ingot_value x = read_tap(c, r, lines, (int[]){row, column});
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
    ingot_promise_indices(c, &positions, r->axes[0].input * r->axes[1].input);
}

static void lower_max_of_planes(ingot_call *c)
{
    ingot_resample r;
    if (!describe(c, &r))
        return;
    bool is_small = true;
    for (int d = 0; d < 2; d++)
        is_small &= r.axes[d].kernel <= MAX_SIDE && r.axes[d].dilation == 1;
    const ingot_resample_axis *lines = &r.axes[0];
    if (lines->input == 1 && lines->kernel == 1 && r.axes[1].dilation == 1)
        ingot_record_max_of_lines(c, &r);
    else if (is_small)
        unroll_max(c, &r);
    else
        ingot_record_resample(c, &r, &c->args[INPUT].tensor);
}

static void lower_max_backward(ingot_call *c)
{
    ingot_resample r;
    const ingot_tensor *grad = &c->args[0].tensor;
    const ingot_tensor *positions = &c->args[c->count - 1].tensor;
    if (!describe(c, &r))
        return;
    ingot_tensor meta = ingot_resample_result(c, &r, &from_input(c)->tensor);
    int first = grad->rank - r.rank;
    unsigned pooled = ingot_first_dims(r.rank) << first;
    int64_t area = ingot_volume(meta.rank, meta.sizes, pooled);
    /* That kernel of PyTorch's ignores the strides of the positions. */
    ingot_require(c, r.method == INGOT_RESAMPLE_MAX || r.rank == 2 ||
                         ingot_is_in_format(positions, INGOT_CONTIGUOUS));
    if (!ingot_require(c, positions->dtype == INGOT_I64 && ingot_same_shape(positions, grad)) ||
        !ingot_require_range(c, positions, 0, area, NULL))
        return;
    ingot_tensor out = ingot_output(c, &meta);
    ingot_tensor planes = out;
    for (int dim = first; dim < out.rank; dim++) {
        planes.sizes[dim] = grad->sizes[dim];
        planes.strides[dim] = 0;
    }
    ingot_zero(c, &out);
    ingot_open(c, grad, pooled);
    ingot_value offset =
        ingot_index(&c->builder, load(c, positions), area, out.strides[out.rank - 1]);
    ingot_scatter(&c->builder, &planes, offset, load(c, grad), true);
    ingot_close(c);
}

#define MAX_SETTINGS INTEGERS, INTEGERS, INTEGERS, INTEGERS, INTEGER
#define AVERAGE_SETTINGS INTEGERS, INTEGERS, INTEGERS, INTEGER, INTEGER, OPTIONAL(INTEGER)

// clang-format off
#define MAX_POOL(name, rank, lower)                                                                \
    {name, ARGS(TENSOR, MAX_SETTINGS), lower, ON_FLOATS, RESAMPLES(MAX, rank, KEEPS_FORMAT)},      \
    {name "_backward", ARGS(TENSOR, TENSOR, MAX_SETTINGS, TENSOR), lower_max_backward, ON_FLOATS,  \
     RESAMPLES(MAX, rank, KEEPS_FORMAT | IS_BACKWARD)}
#define AVERAGE_POOL(name, rank, dtypes, traits)                                                   \
    {name, ARGS(TENSOR, AVERAGE_SETTINGS), lower_pooling, dtypes,                                  \
     RESAMPLES(AVERAGE, rank, traits)},                                                            \
    {name "_backward", ARGS(TENSOR, TENSOR, AVERAGE_SETTINGS), lower_pooling, dtypes,              \
     RESAMPLES(AVERAGE, rank, (traits) | IS_BACKWARD)}
#define ADAPTIVE_POOL(name, method, rank, traits, lower_backward, ...)                             \
    {name, ARGS(TENSOR, INTEGERS), lower_pooling, ON_FLOATS, RESAMPLES(method, rank, traits)},     \
    {name "_backward", ARGS(TENSOR, __VA_ARGS__), lower_backward, ON_FLOATS,                       \
     RESAMPLES(method, rank, (traits) | IS_BACKWARD)}
// clang-format on

const ingot_row ingot_pooling_rows[] = {
    MAX_POOL("max_pool2d_with_indices", 2, lower_max_of_planes),
    MAX_POOL("max_pool3d_with_indices", 3, lower_pooling),
    AVERAGE_POOL("avg_pool2d", 2, ON_FLOATS, KEEPS_FORMAT),
    AVERAGE_POOL("avg_pool3d", 3, ON_WIDE_FLOATS, 0),
    ADAPTIVE_POOL("_adaptive_avg_pool2d", ADAPTIVE_AVERAGE, 2, KEEPS_FORMAT, lower_pooling, TENSOR),
    ADAPTIVE_POOL("_adaptive_avg_pool3d", ADAPTIVE_AVERAGE, 3, 0, lower_pooling, TENSOR),
    ADAPTIVE_POOL("adaptive_max_pool2d", ADAPTIVE_MAX, 2, KEEPS_FORMAT, lower_max_backward, TENSOR,
                  TENSOR),
    ADAPTIVE_POOL("adaptive_max_pool3d", ADAPTIVE_MAX, 3, 0, lower_max_backward, TENSOR, TENSOR),
    {0},
};
