/* max_of_lines.c: max pooling along one dimension, as a loop. Where nobody wants the positions,
 * stock has a kernel that is far quicker than the one for planes, and the planner drops them too.
 */
#include <math.h>

#include "ops/range.h"
#include "ops/resample.h"

enum { MOST_UNROLLED_TAPS = 12 };

typedef struct {
    ingot_value value, tap; /* the tap is an i32 */
} winner;

/* The source, with -inf wherever a window overhangs. */
static ingot_tensor padded(ingot_call *c, const ingot_resample *r)
{
    const ingot_resample_axis *axis = &r->axes[1];
    int dim = r->source.rank - 1;
    int64_t end = axis->padding + axis->input;
    ingot_tensor shape = r->source;
    shape.sizes[dim] = ingot_greatest(end, (axis->output - 1) * axis->stride + axis->kernel);
    if (shape.sizes[dim] == axis->input)
        return r->source;
    ingot_tensor meta = ingot_meta(c, c->dtype, shape.rank, shape.sizes);
    ingot_tensor line = ingot_temporary(c, &meta);
    if (!ingot_builder_ok(&c->builder))
        return r->source;
    ingot_open(c, &line, 0);
    store(c, &line, constant(c, -HUGE_VAL));
    ingot_close(c);
    ingot_tensor middle = ingot_narrow(&line, dim, axis->padding, axis->input);
    ingot_copy(c, &middle, &r->source);
    return line;
}

static ingot_value tap_number(ingot_call *c, int64_t tap)
{
    return ingot_const(&c->builder, INGOT_I32, (double)tap);
}

/* In both of these, the first of the greatest wins, or else the last NaN. */

static winner unroll(ingot_call *c, const ingot_tensor *windows)
{
    int dim = windows->rank - 1;
    winner best = {INGOT_NO_VALUE, INGOT_NO_VALUE};
    for (int64_t tap = 0; tap < windows->sizes[dim]; tap++) {
        ingot_tensor view = ingot_narrow(windows, dim, tap, 1);
        winner next = {load(c, &view), tap_number(c, tap)};
        if (tap > 0) {
            ingot_value wins = either(c, less(c, best.value, next.value), is_nan(c, next.value));
            next = (winner){maximum(c, best.value, next.value), where(c, wins, next.tap, best.tap)};
        }
        best = next;
    }
    return best;
}

static winner reduce(ingot_call *c, const ingot_tensor *windows)
{
    ingot_value x = load(c, windows);
    ingot_value greatest = fold(c, INGOT_MAX, x);
    ingot_value tap = cast(c, position(c, windows->rank - 1), INGOT_I32);
    ingot_value none = tap_number(c, INT32_MAX);
    ingot_value one = tap_number(c, 1);

    /* A fold may give either zero. The first one's sign comes from the same pass, as a low bit. */
    ingot_value bits = ingot_reinterpret(&c->builder, cast(c, x, INGOT_F32));
    ingot_value sign = ingot_binary(&c->builder, INGOT_SHIFT, bits, tap_number(c, 31));
    ingot_value zero =
        fold(c, INGOT_MIN, where(c, is_zero(c, x), add(c, add(c, tap, tap), sign), none));
    zero = where(c, equal(c, both(c, zero, one), one), constant(c, -0.0), constant(c, 0));

    /* A NaN counts as the complement of its tap, so the last is the least. */
    ingot_value key = where(c, equal(c, x, greatest), tap, none);
    key = fold(c, INGOT_MIN, where(c, is_nan(c, x), apply(c, INGOT_NOT, tap), key));
    return (winner){where(c, is_zero(c, greatest), zero, greatest),
                    maximum(c, key, apply(c, INGOT_NOT, key))};
}

void ingot_record_max_of_lines(ingot_call *c, const ingot_resample *r)
{
    const ingot_resample_axis *axis = &r->axes[1];
    int dim = r->source.rank - 1;
    unsigned taps = 1U << (dim + 1);
    ingot_tensor meta = ingot_resample_result(c, r, &r->source);
    ingot_tensor values = ingot_output(c, &meta);
    meta.dtype = INGOT_I64;
    ingot_tensor positions = ingot_output(c, &meta);
    if (!ingot_require(c, axis->kernel < INT32_MAX / 2))
        return;
    values = ingot_unsqueeze(&values, taps);
    positions = ingot_unsqueeze(&positions, taps);

    ingot_tensor line = padded(c, r);
    ingot_tensor windows = ingot_unsqueeze(&line, taps);
    windows.sizes[dim] = axis->output;
    windows.strides[dim] *= axis->stride;
    windows.sizes[dim + 1] = axis->kernel;
    windows.strides[dim + 1] = line.strides[dim];

    bool is_short = axis->kernel <= MOST_UNROLLED_TAPS;
    ingot_open(c, is_short ? &values : &windows, taps);
    winner best = is_short ? unroll(c, &windows) : reduce(c, &windows);
    ingot_value start = mul(c, position(c, dim), index_parameter(c, axis->stride));
    ingot_value place = add(c, start, cast(c, best.tap, INGOT_I64));
    /* Padding wins only where the line's first element ties with it. */
    if (axis->padding)
        place = maximum(c, sub(c, place, index_parameter(c, axis->padding)),
                        ingot_const(&c->builder, INGOT_I64, 0));
    store(c, &values, best.value);
    store(c, &positions, place);
    ingot_close(c);
    ingot_promise_indices(c, &positions, axis->input);
}
