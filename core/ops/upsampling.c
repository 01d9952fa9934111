/* upsampling.c: the ops behind `interpolate`, without antialiasing, and their derivatives. */
#include "ops/resample.h"

enum { SOURCE, OUTPUT_SIZES, INPUT_SIZES };

/* In the precision that PyTorch computes it in. */
static double scale_of(const ingot_call *c, const ingot_resample *r, int d)
{
    const ingot_resample_axis *axis = &r->axes[d];
    int given = c->count - r->rank + d;
    double inputs = (double)(axis->input - r->aligns_corners);
    double outputs = (double)(axis->output - r->aligns_corners);
    if (r->method == INGOT_RESAMPLE_LINEAR && inputs == outputs)
        return 1;
    if (!r->aligns_corners && ingot_given(c, given) && ingot_real(c, given) > 0)
        return 1 / ingot_real(c, given);
    if (outputs == 0)
        return 0;
    return c->dtype == INGOT_F64 ? inputs / outputs : (float)inputs / (float)outputs;
}

/* A derivative is told only the sizes. */
static ingot_tensor forward_input(ingot_call *c)
{
    const ingot_arg *sizes = &c->args[INPUT_SIZES];
    if (!(c->row->variant & IS_BACKWARD))
        return c->args[SOURCE].tensor;
    return ingot_meta(c, c->args[SOURCE].tensor.dtype, sizes->count, sizes->ints);
}

static void lower_upsampling(ingot_call *c)
{
    const ingot_tensor input = forward_input(c);
    const ingot_arg *sizes = &c->args[OUTPUT_SIZES];
    const ingot_arg *aligns_corners = ingot_find_arg(c, INTEGER);
    ingot_resample r;
    if (!ingot_begin_resample(c, &input, &r) ||
        !ingot_require(c, input.rank == r.rank + 2 && sizes->count == r.rank))
        return;
    r.aligns_corners = aligns_corners && aligns_corners->number.integer;
    bool keeps_sizes = true;
    for (int d = 0; d < r.rank && ingot_require(c, sizes->ints[d] > 0); d++) {
        r.axes[d].output = sizes->ints[d];
        r.axes[d].scale = scale_of(c, &r, d);
        ingot_require(c, r.axes[d].scale < INT32_MAX);
        keeps_sizes &= r.axes[d].output == r.axes[d].input;
    }
    /* PyTorch then passes the gradient on as it is, whatever the scales. */
    if (keeps_sizes && r.is_backward && r.method == INGOT_RESAMPLE_CUBIC) {
        r.method = INGOT_RESAMPLE_NEAREST;
        r.axes[0].scale = r.axes[1].scale = 1;
    }
    ingot_record_resample(c, &r, &c->args[SOURCE].tensor);
}

#define SCALES_1 OPTIONAL(REAL)
#define SCALES_2 SCALES_1, SCALES_1
#define SCALES_3 SCALES_2, SCALES_1

// clang-format off
#define UPSAMPLING(name, method, rank, backward_traits, ...)                                       \
    {name, ARGS(TENSOR, INTEGERS, __VA_ARGS__), lower_upsampling, ON_FLOATS,                       \
     RESAMPLES(method, rank, KEEPS_FORMAT)},                                                       \
    {name "_backward", ARGS(TENSOR, INTEGERS, INTEGERS, __VA_ARGS__), lower_upsampling, ON_FLOATS, \
     RESAMPLES(method, rank, (backward_traits) | IS_BACKWARD)}
// clang-format on

const ingot_row ingot_upsampling_rows[] = {
    UPSAMPLING("upsample_nearest1d", NEAREST, 1, 0, SCALES_1),
    UPSAMPLING("upsample_nearest2d", NEAREST, 2, KEEPS_FORMAT, SCALES_2),
    UPSAMPLING("upsample_nearest3d", NEAREST, 3, 0, SCALES_3),
    UPSAMPLING("_upsample_nearest_exact1d", NEAREST_EXACT, 1, 0, SCALES_1),
    UPSAMPLING("_upsample_nearest_exact2d", NEAREST_EXACT, 2, KEEPS_FORMAT, SCALES_2),
    UPSAMPLING("_upsample_nearest_exact3d", NEAREST_EXACT, 3, 0, SCALES_3),
    UPSAMPLING("upsample_linear1d", LINEAR, 1, 0, INTEGER, SCALES_1),
    UPSAMPLING("upsample_bilinear2d", LINEAR, 2, KEEPS_FORMAT, INTEGER, SCALES_2),
    UPSAMPLING("upsample_trilinear3d", LINEAR, 3, KEEPS_FORMAT, INTEGER, SCALES_3),
    UPSAMPLING("upsample_bicubic2d", CUBIC, 2, 0, INTEGER, SCALES_2),
    {0},
};
