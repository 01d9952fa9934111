/* padding.c: padding that reflects or repeats the edges, and its derivative. */
#include "ops/resample.h"

static void lower_padding(ingot_call *c)
{
    const ingot_tensor *input = &c->args[c->count - 2].tensor;
    const ingot_arg *widths = &c->args[c->count - 1];
    ingot_resample r;
    if (!ingot_begin_resample(c, input, &r) || !ingot_require(c, widths->count == 2 * r.rank))
        return;
    for (int w = 0; w < widths->count; w++) {
        ingot_resample_axis *axis = &r.axes[r.rank - 1 - w / 2];
        int64_t width = widths->ints[w];
        int64_t too_wide = r.method == INGOT_RESAMPLE_REFLECT ? axis->input : INT32_MAX;
        if (!ingot_require(c, width >= 0 && width < too_wide))
            return;
        if (w % 2)
            axis->output = axis->padding + axis->input + width;
        else
            axis->padding = width;
    }
    ingot_record_resample(c, &r, input);
}

// clang-format off
#define PADDING(name, method, rank)                                                                \
    {name, ARGS(TENSOR, INTEGERS), lower_padding, ON_NUMBERS,                                      \
     RESAMPLES(method, rank, KEEPS_FORMAT)},                                                       \
    {name "_backward", ARGS(TENSOR, TENSOR, INTEGERS), lower_padding, ON_FLOATS,                   \
     RESAMPLES(method, rank, KEEPS_FORMAT | IS_BACKWARD)}
// clang-format on

const ingot_row ingot_padding_rows[] = {
    PADDING("reflection_pad1d", REFLECT, 1),
    PADDING("reflection_pad2d", REFLECT, 2),
    PADDING("reflection_pad3d", REFLECT, 3),
    PADDING("replication_pad1d", REPLICATE, 1),
    PADDING("replication_pad2d", REPLICATE, 2),
    PADDING("replication_pad3d", REPLICATE, 3),
    {0},
};
