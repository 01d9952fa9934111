/* resample.h: finds one element of a resampling, for the host and for kernels alike. A derivative
 * looks for the outputs that took its input, so nothing is scattered.
 *
 * Whoever includes this defines `coordinate`, which is signed, `real` and `source_memory`, and
 * READ, SCALE_OF, ROUNDED_TO_DTYPE and, for sizes `s`, METHOD, RANK and IS_BACKWARD. */

typedef const PRIVATE ingot_resample_sizes *resample_sizes;
typedef const PRIVATE ingot_axis_sizes *axis_sizes;

/* The inputs of one output, along one axis; or the outputs that may have taken one input. */
typedef struct {
    coordinate first, count, step, divisor;
    real fraction; /* how far the output lies beyond an input */
} reach;

typedef struct {
    coordinate at, divisor;
    real weight;
    bool is_taken;
} tap;

/* `place` is a maximum's index, or where a copy's source is. */
typedef struct {
    real value;
    position place;
} resampled;

FUNCTION coordinate within(coordinate x, coordinate low, coordinate high)
{
    return x < low ? low : x > high ? high : x;
}

/* Rounds down, and stays on an axis of `size` but for one place before it. */
FUNCTION coordinate place_before(real x, coordinate size)
{
    return x < 0 ? -1 : x < (real)size ? within((coordinate)x, 0, size - 1) : size - 1;
}

FUNCTION reach window_of(resample_sizes s, axis_sizes a, coordinate out)
{
    const coordinate size = (coordinate)a->input, padding = (coordinate)a->padding;
    reach r = {out * (coordinate)a->stride - padding, 0, 1, 1, 0};
    if (METHOD >= INGOT_RESAMPLE_ADAPTIVE_AVERAGE) {
        r.first = out * size / (coordinate)a->output;
        r.count = r.divisor = ((out + 1) * size - 1) / (coordinate)a->output + 1 - r.first;
        return r;
    }
    if (METHOD == INGOT_RESAMPLE_MAX)
        r.step = (coordinate)a->dilation;
    const coordinate end = r.first + ((coordinate)a->window - 1) * r.step + 1;
    const coordinate padded_count = within(end, 0, size + padding) - r.first;
    if (r.first < 0)
        r.first += (r.step - 1 - r.first) / r.step * r.step;
    r.count = (within(end, 0, size) - r.first + r.step - 1) / r.step;
    r.divisor = s->counts_padding ? padded_count : r.count;
    return r;
}

/* Where an output's middle lies, if its own place counts from `shift`. */
FUNCTION real scaled_place(resample_sizes s, axis_sizes a, coordinate out, real shift)
{
    return ROUNDED_TO_DTYPE(SCALE_OF(a) * ROUNDED_TO_DTYPE(ROUNDED_TO_DTYPE((real)out) + shift));
}

FUNCTION real output_shift(resample_sizes s)
{
    return METHOD == INGOT_RESAMPLE_NEAREST || s->aligns_corners ? 0.0F : 0.5F;
}

FUNCTION real input_shift(resample_sizes s)
{
    return METHOD < INGOT_RESAMPLE_NEAREST ? output_shift(s) : 0.0F;
}

FUNCTION reach inputs_of(resample_sizes s, axis_sizes a, coordinate out)
{
    if (METHOD <= INGOT_RESAMPLE_ADAPTIVE_MAX)
        return window_of(s, a, out);
    const coordinate size = (coordinate)a->input;
    reach r = {out - (coordinate)a->padding, INGOT_RESAMPLE_TAPS(METHOD), 1, 1, 0};
    if (METHOD == INGOT_RESAMPLE_REFLECT)
        r.first = r.first < 0 ? -r.first : r.first < size ? r.first : 2 * (size - 1) - r.first;
    if (METHOD >= INGOT_RESAMPLE_REFLECT)
        return r;
    real place = ROUNDED_TO_DTYPE(scaled_place(s, a, out, output_shift(s)) - input_shift(s));
    if (METHOD == INGOT_RESAMPLE_LINEAR && (place < 0 || a->input == a->output)) {
        place = place < 0 ? 0.0F : (real)out;
        r.step = a->input == a->output ? 0 : 1;
    }
    r.first = place_before(place, size);
    r.fraction = place - (real)r.first < 1 ? place - (real)r.first : 1.0F;
    r.first -= METHOD == INGOT_RESAMPLE_CUBIC ? 1 : 0;
    return r;
}

FUNCTION reach outputs_near(resample_sizes s, axis_sizes a, coordinate in)
{
    const coordinate size = (coordinate)a->input, outputs = (coordinate)a->output;
    const coordinate padded = in + (coordinate)a->padding, taps = INGOT_RESAMPLE_TAPS(METHOD);
    coordinate first = 0, last = outputs - 1;
    if (METHOD == INGOT_RESAMPLE_AVERAGE) {
        if (padded >= (coordinate)a->window)
            first = (padded - (coordinate)a->window) / (coordinate)a->stride + 1;
        last = within(padded / (coordinate)a->stride, 0, last);
    } else if (METHOD == INGOT_RESAMPLE_ADAPTIVE_AVERAGE) {
        first = in * outputs / size;
        last = ((in + 1) * outputs - 1) / size;
    } else if (METHOD == INGOT_RESAMPLE_REFLECT) {
        last = 2;
    } else if (METHOD == INGOT_RESAMPLE_REPLICATE) {
        first = in > 0 ? padded : first;
        last = in < size - 1 ? padded : last;
    } else if (SCALE_OF(a) > 0) {
        const coordinate low = in - taps / 2, high = in + (taps + 1) / 2;
        const real from = ((real)low + input_shift(s)) / SCALE_OF(a) - output_shift(s);
        const real to = ((real)high + input_shift(s)) / SCALE_OF(a) - output_shift(s);
        const real slack = 0x1p-10F + to * 0x1p-20F;
        first = low > 0 ? place_before(from - slack, outputs) + 1 : first;
        last = high < size ? place_before(to + slack, outputs) : last;
    }
    const reach r = {first, (last + 1 - first) * taps, 1, 1, 0};
    return r;
}

/* By Keys' kernel, with PyTorch's constant. */
FUNCTION real cubic_weight(real distance, bool is_near)
{
    const real slope = -0.75F;
    if (is_near)
        return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
    return ((slope * distance - 5 * slope) * distance + 8 * slope) * distance - 4 * slope;
}

FUNCTION tap forward_tap(resample_sizes s, axis_sizes a, reach r, coordinate number)
{
    tap t = {within(r.first + number * r.step, 0, (coordinate)a->input - 1), 1, 1, true};
    if (METHOD == INGOT_RESAMPLE_LINEAR)
        t.weight = number ? r.fraction : 1 - r.fraction;
    if (METHOD == INGOT_RESAMPLE_CUBIC)
        t.weight = cubic_weight(number < 2 ? r.fraction + (real)(1 - number)
                                           : (real)(number - 1) - r.fraction,
                                number == 1 || number == 2);
    return t;
}

FUNCTION tap backward_tap(resample_sizes s, axis_sizes a, reach near, coordinate in,
                          coordinate number)
{
    const coordinate taps = INGOT_RESAMPLE_TAPS(METHOD), last = (coordinate)a->input - 1;
    tap t = {near.first + number / taps, 1, 1, true};
    if (METHOD == INGOT_RESAMPLE_REFLECT) {
        t.at = (coordinate)a->padding + (number == 0 ? -in : number == 1 ? in : 2 * last - in);
        t.is_taken = t.at >= 0 && t.at < (coordinate)a->output &&
                     (number == 1 || in != (number == 0 ? 0 : last));
        return t;
    }
    const reach r = inputs_of(s, a, t.at);
    t.divisor = r.divisor;
    if (METHOD > INGOT_RESAMPLE_ADAPTIVE_MAX) {
        const tap forward = forward_tap(s, a, r, number % taps);
        t.weight = forward.weight;
        t.is_taken = forward.at == in;
    }
    return t;
}

FUNCTION reach reach_along(resample_sizes s, axis_sizes a, bool is_used, coordinate here)
{
    const reach single = {0, 1, 1, 1, 0};
    if (!is_used)
        return single;
    return IS_BACKWARD ? outputs_near(s, a, here) : inputs_of(s, a, here);
}

FUNCTION tap tap_along(resample_sizes s, axis_sizes a, bool is_used, reach r, coordinate here,
                       coordinate number)
{
    const tap single = {0, 1, 1, true};
    if (!is_used)
        return single;
    return IS_BACKWARD ? backward_tap(s, a, r, here, number) : forward_tap(s, a, r, number);
}

/* Takes the fastest-changing coordinate off an element's number. */
FUNCTION coordinate take_coordinate(PRIVATE position *number, position size)
{
    const position taken = *number % size;
    *number /= size;
    return (coordinate)taken;
}

FUNCTION position flat_place(resample_sizes s, coordinate z, coordinate y, coordinate x)
{
    return ((position)z * s->y.input + (position)y) * s->x.input + (position)x;
}

/* Of the target, in the order of its memory. */
FUNCTION resampled resample(resample_sizes s, source_memory source, position start, position number)
{
    if (s->has_channels_last)
        start += (position)take_coordinate(&number, s->channels) * s->channel_stride;
    const coordinate x = take_coordinate(&number, IS_BACKWARD ? s->x.input : s->x.output);
    const coordinate y =
        RANK > 1 ? take_coordinate(&number, IS_BACKWARD ? s->y.input : s->y.output) : 0;
    const coordinate z =
        RANK > 2 ? take_coordinate(&number, IS_BACKWARD ? s->z.input : s->z.output) : 0;
    if (!s->has_channels_last)
        start += (position)take_coordinate(&number, s->channels) * s->channel_stride;
    start += number * s->image_stride;

    const bool is_max = METHOD == INGOT_RESAMPLE_MAX || METHOD == INGOT_RESAMPLE_ADAPTIVE_MAX;
    const bool is_average = METHOD <= INGOT_RESAMPLE_ADAPTIVE_MAX && !is_max;
    const reach xs = reach_along(s, &s->x, true, x), ys = reach_along(s, &s->y, RANK > 1, y);
    const reach zs = reach_along(s, &s->z, RANK > 2, z);
    resampled found = {is_max ? -INFINITY : 0.0F, flat_place(s, zs.first, ys.first, xs.first)};
    for (coordinate k = 0; k < zs.count; k++) {
        const tap tz = tap_along(s, &s->z, RANK > 2, zs, z, k);
        for (coordinate j = 0; tz.is_taken && j < ys.count; j++) {
            const tap ty = tap_along(s, &s->y, RANK > 1, ys, y, j);
            const position line =
                start + (position)tz.at * s->z.source_stride + (position)ty.at * s->y.source_stride;
            for (coordinate i = 0; ty.is_taken && i < xs.count; i++) {
                const tap tx = tap_along(s, &s->x, true, xs, x, i);
                const position at = line + (position)tx.at * s->x.source_stride;
                if (METHOD >= INGOT_RESAMPLE_NEAREST && !IS_BACKWARD) {
                    found.place = at;
                } else if (is_max) {
                    const real value = READ(source, at);
                    if (value > found.value || value != value) {
                        found.value = value;
                        found.place = flat_place(s, tz.at, ty.at, tx.at);
                    }
                } else if (is_average && IS_BACKWARD) {
                    found.value +=
                        READ(source, at) /
                        (s->divisor ? (real)s->divisor
                                    : (real)tz.divisor * (real)ty.divisor * (real)tx.divisor);
                } else if (tx.is_taken) {
                    found.value += tz.weight * ty.weight * tx.weight * READ(source, at);
                }
            }
        }
    }
    if (is_average && !IS_BACKWARD)
        found.value /=
            s->divisor ? (real)s->divisor : (real)zs.divisor * (real)ys.divisor * (real)xs.divisor;
    return found;
}
