/* extremum.c: the largest and smallest elements, and where they are. */
#include "ops/fold.h"
#include "ops/range.h"

/* An empty row has no extreme, and PyTorch says so even where there are no rows. */
static bool prepare(ingot_call *c, ingot_fold *rows)
{
    *rows = ingot_fold_of(c);
    return ingot_compute_in(c, rows->input->dtype) &&
           ingot_require(c, ingot_numel(rows->input) > 0);
}

static ingot_value extreme(ingot_call *c, ingot_opcode primitive, ingot_value x)
{
    return fold(c, extreme_primitive(c, primitive), x);
}

/* Whether `x` is the row's extreme. A NaN always is. */
static ingot_value is_extreme(ingot_call *c, ingot_value x, ingot_value best)
{
    ingot_value hit = equal(c, x, best);
    return ingot_is_float(c->dtype) ? either(c, hit, is_nan(c, x)) : hit;
}

/* The first position where `hit` holds, or else the row's length. It is an i32 where that fits,
 * which reduces faster. */
static ingot_value first_position(ingot_call *c, const ingot_fold *rows, ingot_value hit)
{
    ingot_dtype type = rows->count <= INT32_MAX ? INGOT_I32 : INGOT_I64;
    ingot_value position = cast(c, ingot_fold_position(c, rows), type);
    return fold(c, INGOT_MIN,
                where(c, hit, position, ingot_param_int(&c->builder, type, rows->count)));
}

/* `best` with the sign of the element at `position`, the first to equal it, since 0 equals -0.
 */
static ingot_value first_extreme(ingot_call *c, const ingot_fold *rows, ingot_value x,
                                 ingot_value best, ingot_value position)
{
    if (!ingot_is_float(c->dtype))
        return best;
    ingot_value negative =
        first_position(c, rows, both(c, is_extreme(c, x, best), has_sign_bit(c, x)));
    ingot_value size = apply(c, INGOT_ABS, best);
    return where(c, equal(c, negative, position), neg(c, size), size);
}

/* The host folds those in lanes of their own width, and a kernel in lanes of 32 bits. */
static bool is_long_run_of_narrow_integers(const ingot_fold *rows)
{
    enum { LONG_RUN = 512 };
    const ingot_tensor *input = rows->input;
    ingot_tensor row = ingot_squeeze(input, ~rows->dims);
    return ingot_is_integer(input->dtype) && ingot_dtype_size(input->dtype) < 4 &&
           rows->count >= LONG_RUN && ingot_is_in_format(&row, INGOT_CONTIGUOUS);
}

static void find_extreme(ingot_call *c, bool gives_value, bool gives_position)
{
    ingot_fold rows;
    if (!prepare(c, &rows))
        return;
    ingot_tensor values = gives_value ? ingot_fold_output(c, &rows, c->dtype) : *rows.input;
    ingot_tensor positions = gives_position ? ingot_fold_output(c, &rows, INGOT_I64) : *rows.input;
    ingot_open_fold(c, &rows);
    ingot_value x = load(c, rows.input);
    ingot_value best = extreme(c, row_primitive(c), x);
    if (gives_position) {
        ingot_value position = first_position(c, &rows, is_extreme(c, x, best));
        store(c, &positions, cast(c, position, INGOT_I64));
        if (gives_value)
            best = first_extreme(c, &rows, x, best, position);
    }
    if (gives_value)
        store(c, &values, best);
    ingot_close(c);
    if (gives_position)
        ingot_promise_indices(c, &positions, rows.count);
    else if (is_long_run_of_narrow_integers(&rows))
        ingot_prefer_host(c);
}

static void lower_value(ingot_call *c)
{
    find_extreme(c, true, false);
}

static void lower_position(ingot_call *c)
{
    find_extreme(c, false, true);
}

static void lower_value_and_position(ingot_call *c)
{
    find_extreme(c, true, true);
}

static void lower_range(ingot_call *c)
{
    ingot_fold rows;
    if (!prepare(c, &rows))
        return;
    ingot_tensor lows = ingot_fold_output(c, &rows, c->dtype);
    ingot_tensor highs = ingot_fold_output(c, &rows, c->dtype);
    ingot_open_fold(c, &rows);
    ingot_value x = load(c, rows.input);
    ingot_value low = extreme(c, INGOT_MIN, x);
    ingot_value high = extreme(c, INGOT_MAX, x);
    /* Only along a dimension does PyTorch go through the elements in order. */
    if (ingot_find_arg(c, DIM) && ingot_is_float(c->dtype)) {
        low = first_extreme(c, &rows, x, low, first_position(c, &rows, is_extreme(c, x, low)));
        high = first_extreme(c, &rows, x, high, first_position(c, &rows, is_extreme(c, x, high)));
    }
    store(c, &lows, low);
    store(c, &highs, high);
    ingot_close(c);
    if (is_long_run_of_narrow_integers(&rows))
        ingot_prefer_host(c);
}

const ingot_row ingot_extremum_rows[] = {
    {"max", ARGS(TENSOR), lower_value, ON_REALS, .variant = INGOT_MAX},
    {"min", ARGS(TENSOR), lower_value, ON_REALS, .variant = INGOT_MIN},
    {"amax amax.out", ARGS(TENSOR, DIMS, KEEPDIM), lower_value, ON_REALS, .variant = INGOT_MAX},
    {"amin amin.out", ARGS(TENSOR, DIMS, KEEPDIM), lower_value, ON_REALS, .variant = INGOT_MIN},
    {"argmax argmax.out", ARGS(TENSOR, OPTIONAL(DIM), KEEPDIM), lower_position, ON_NUMBERS,
     .variant = INGOT_MAX},
    {"argmin argmin.out", ARGS(TENSOR, OPTIONAL(DIM), KEEPDIM), lower_position, ON_NUMBERS,
     .variant = INGOT_MIN},
    {"max.dim", ARGS(TENSOR, DIM, KEEPDIM), lower_value_and_position, ON_REALS,
     .variant = INGOT_MAX},
    {"min.dim", ARGS(TENSOR, DIM, KEEPDIM), lower_value_and_position, ON_REALS,
     .variant = INGOT_MIN},
    {"aminmax", ARGS(TENSOR, OPTIONAL(DIM), KEEPDIM), lower_range, .dtypes = ON_REALS},
    {0},
};
