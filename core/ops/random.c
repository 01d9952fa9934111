/* random.c: draws from a counter-based generator, which fuse like any other loop.
 *
 * In the place of its generator, each op takes a key of 64 bits that no other call has. An
 * element's bits are its position in row-major order, encrypted under that key. So they depend
 * neither on the layout nor on who computes them, or how often. */
#include "ops/random.h"

#include <float.h>
#include <math.h>

#include "ops/promotion.h"
#include "ops/range.h"

#define KEY INTEGER

static ingot_value word(ingot_call *c, ingot_dtype type, int64_t value)
{
    return ingot_const(&c->builder, type, (double)value);
}

static ingot_value shifted(ingot_call *c, ingot_value bits, int count)
{
    return ingot_binary(&c->builder, INGOT_SHIFT, bits, word(c, INGOT_I64, count));
}

/* An i32 of up to 31 bits. */
static ingot_value lowest(ingot_call *c, ingot_value bits, int count)
{
    return both(c, cast(c, bits, INGOT_I32), word(c, INGOT_I32, (INT64_C(1) << count) - 1));
}

/* The bits of each element's first or second block. */
static ingot_value block(ingot_call *c, const ingot_tensor *shape, bool is_second)
{
    ingot_tensor order = ingot_contiguous(INGOT_I64, shape->rank, shape->sizes);
    ingot_value counter = ingot_iota(&c->builder, order.strides);
    if (is_second)
        counter = apply(c, INGOT_NOT, counter);
    return ingot_binary(&c->builder, INGOT_THREEFRY, counter,
                        index_parameter(c, ingot_integer(c, c->count - 1)));
}

/* In [0, 1), and evenly spaced. */
static ingot_value unit(ingot_call *c, ingot_value bits)
{
    if (c->dtype == INGOT_F64)
        return scaled(c, 0x1p-53, cast(c, shifted(c, bits, 64 - DBL_MANT_DIG), INGOT_F64));
    return scaled(c, 0x1p-24, cast(c, lowest(c, bits, FLT_MANT_DIG), INGOT_F32));
}

/* Exponential, above 0. A float32 takes more bits than it holds, for the sake of the tail. */
static ingot_value standard_exponential(ingot_call *c, ingot_value bits)
{
    bool is_wide = c->dtype == INGOT_F64;
    ingot_value whole =
        is_wide ? cast(c, shifted(c, bits, 1), INGOT_F64) : cast(c, lowest(c, bits, 31), INGOT_F32);
    ingot_value share = scaled(c, is_wide ? 0x1p-63 : 0x1p-31, add(c, whole, constant(c, 0.5)));
    ingot_value below_one = constant(c, 1 - (is_wide ? 0x1p-53 : 0x1p-24));
    return neg(c, apply(c, INGOT_LOG, minimum(c, share, below_one)));
}

ingot_value ingot_draw_unit(ingot_call *c, const ingot_tensor *shape)
{
    return unit(c, block(c, shape, false));
}

ingot_value ingot_draw_exponential(ingot_call *c, const ingot_tensor *shape)
{
    return standard_exponential(c, block(c, shape, false));
}

/* By Box and Muller's method. */
static ingot_value standard_normal(ingot_call *c, const ingot_tensor *shape)
{
    ingot_value bits = block(c, shape, false);
    ingot_value radius = apply(c, INGOT_SQRT, scaled(c, 2, standard_exponential(c, bits)));
    ingot_value more = c->dtype == INGOT_F64 ? block(c, shape, true) : shifted(c, bits, 32);
    return mul(c, radius, apply(c, INGOT_COS, scaled(c, 2 * M_PI, unit(c, more))));
}

/* Opens the node of an op that fills its first argument. */
static bool open_in_place(ingot_call *c, ingot_tensor *out)
{
    *out = ingot_output(c, &c->args[0].tensor);
    ingot_open(c, out, 0);
    return ingot_compute_in(c, out->dtype);
}

static void store_and_close(ingot_call *c, const ingot_tensor *out, ingot_value value)
{
    store(c, out, value);
    ingot_close(c);
}

static void lower_uniform(ingot_call *c)
{
    enum { FROM = 1, TO };
    ingot_tensor out;
    double span = ingot_real(c, TO) - ingot_real(c, FROM);
    if (!open_in_place(c, &out) ||
        !ingot_require(c, span >= 0 && span <= ingot_greatest_finite(c->dtype)))
        return;
    ingot_value from = rounded_option(c, FROM);
    ingot_value to = rounded_option(c, TO);
    ingot_value distance = mul(c, ingot_draw_unit(c, &out), sub(c, to, from));
    ingot_value x = cast(c, add(c, from, distance), c->dtype);
    store_and_close(c, &out, where(c, less(c, x, to), x, from)); /* it may have rounded up */
}

static void lower_exponential(ingot_call *c)
{
    ingot_tensor out;
    if (!open_in_place(c, &out) || !ingot_require(c, ingot_real(c, 1) > 0))
        return;
    ingot_value x = ingot_draw_exponential(c, &out);
    store_and_close(c, &out, divide(c, x, option(c, 1)));
}

/* The mean and the deviation are the arguments before the key, and any tensor gives the shape. */
static void lower_normal(ingot_call *c)
{
    const ingot_arg *mean = &c->args[c->count - 3];
    const ingot_arg *deviation = &c->args[c->count - 2];
    ingot_tensor shape = ingot_find_arg(c, TENSOR)->tensor;
    if (!ingot_compute_in(c, shape.dtype))
        return;
    if (deviation->kind == INGOT_ARG_NUMBER)
        ingot_require(c, deviation->number.real >= 0);
    else if (ingot_require(c, deviation->tensor.dtype == c->dtype &&
                                  ingot_broadcast(&shape, &deviation->tensor)))
        ingot_require_non_negative(c, &deviation->tensor);
    ingot_tensor meta = ingot_meta(c, c->dtype, shape.rank, shape.sizes);
    ingot_tensor out = ingot_output(c, &meta);
    ingot_dtype type = ingot_value_type(c->dtype);
    ingot_open(c, &meta, 0);
    ingot_value x = standard_normal(c, &meta);
    x = mul(c, x, ingot_read_arg(c, deviation, type).real);
    store_and_close(c, &out, add(c, x, ingot_read_arg(c, mean, type).real));
}

static void lower_bernoulli(ingot_call *c)
{
    ingot_tensor out;
    double p = ingot_real(c, 1);
    if (!open_in_place(c, &out) || !ingot_require(c, p >= 0 && p <= 1))
        return;
    ingot_value bits = lowest(c, block(c, &out, false), 31);
    ingot_value last = ingot_param_int(&c->builder, INGOT_I32, llround(p * 0x1p31) - 1);
    store_and_close(c, &out, at_most(c, bits, last));
}

/* The probabilities are the argument before the key. */
static void lower_bernoulli_each(ingot_call *c)
{
    const ingot_tensor *p = &c->args[c->count - 2].tensor;
    ingot_tensor out = ingot_output(c, &c->args[0].tensor);
    if (!ingot_compute_in(c, p->dtype) || !ingot_require(c, ingot_broadcasts_to(p, &out)) ||
        !ingot_require_probabilities(c, p))
        return;
    ingot_open(c, &out, 0);
    ingot_value x = ingot_draw_unit(c, &out);
    store_and_close(c, &out, less(c, x, load(c, p)));
}

/* The upper 64 bits of an unsigned product, which spreads `bits` over [0, count) with no division.
 */
static ingot_value scale_down(ingot_call *c, ingot_value bits, uint64_t count)
{
    ingot_value mask = word(c, INGOT_I64, UINT32_MAX);
    ingot_value low = both(c, bits, mask);
    ingot_value high = shifted(c, bits, 32);
    ingot_value count_low = index_parameter(c, (int64_t)(count & UINT32_MAX));
    ingot_value count_high = index_parameter(c, (int64_t)(count >> 32));
    ingot_value first = shifted(c, mul(c, low, count_low), 32);
    first = add(c, first, mul(c, high, count_low));
    ingot_value second = both(c, first, mask);
    second = add(c, second, mul(c, low, count_high));
    first = shifted(c, first, 32);
    first = add(c, first, shifted(c, second, 32));
    return add(c, first, mul(c, high, count_high));
}

/* The variant is the number of bounds: none, `to`, or `from` and an optional `to`. */
static void lower_integers(ingot_call *c)
{
    /* Between these, the dtype holds every integer. */
    static const int64_t greatest[] = {[INGOT_BOOL] = 1,
                                       [INGOT_U8] = UINT8_MAX,
                                       [INGOT_I8] = INT8_MAX,
                                       [INGOT_I16] = INT16_MAX,
                                       [INGOT_I32] = INT32_MAX,
                                       [INGOT_I64] = INT64_MAX,
                                       [INGOT_F16] = 1 << 11,
                                       [INGOT_BF16] = 1 << 8,
                                       [INGOT_F32] = 1 << FLT_MANT_DIG,
                                       [INGOT_F64] = INT64_C(1) << DBL_MANT_DIG};
    ingot_tensor out;
    if (!open_in_place(c, &out))
        return;
    int64_t last = greatest[c->dtype];
    int64_t least = c->dtype <= INGOT_U8 ? 0 : -last - ingot_is_integer(c->dtype);
    int bounds = c->row->variant;
    int64_t from = bounds == 2 ? ingot_integer(c, 1) : 0;
    if (bounds && ingot_given(c, bounds)) {
        int64_t to = ingot_integer(c, bounds);
        if (!ingot_require(c, from < to && to - 1 <= last))
            return;
        last = to - 1;
    } else {
        ingot_require(c, from < last && from != INT64_MIN); /* which stands for all 64 bits */
    }
    ingot_require(c, from >= least);
    ingot_value x = scale_down(c, block(c, &out, false), (uint64_t)last - (uint64_t)from + 1);
    store_and_close(c, &out, add(c, x, index_parameter(c, from)));
}

const ingot_row ingot_random_rows[] = {
    {"uniform_", ARGS(TENSOR, REAL, REAL, KEY), lower_uniform, .dtypes = ON_FLOATS},
    {"exponential_", ARGS(TENSOR, REAL, KEY), lower_exponential, .dtypes = ON_FLOATS},
    {"normal_", ARGS(TENSOR, REAL, REAL, KEY), lower_normal, .dtypes = ON_FLOATS},
    {"normal.Tensor_float normal.Tensor_float_out", ARGS(TENSOR, REAL, KEY), lower_normal,
     .dtypes = ON_FLOATS},
    {"normal.float_Tensor normal.float_Tensor_out", ARGS(REAL, TENSOR, KEY), lower_normal,
     .dtypes = ON_FLOATS},
    {"normal.Tensor_Tensor normal.Tensor_Tensor_out", ARGS(TENSOR, TENSOR, KEY), lower_normal,
     .dtypes = ON_FLOATS},
    {"bernoulli_.float", ARGS(TENSOR, REAL, KEY), lower_bernoulli, .dtypes = ON_REALS},
    {"bernoulli_.Tensor", ARGS(TENSOR, TENSOR, KEY), lower_bernoulli_each, ON_FLOATS,
     .traits = MAY_ALIAS},
    {"bernoulli.out", ARGS(TENSOR, KEY), lower_bernoulli_each, ON_FLOATS, .traits = MAY_ALIAS},
    {"random_", ARGS(TENSOR, KEY), lower_integers, ON_REALS, .variant = 0},
    {"random_.to", ARGS(TENSOR, INTEGER, KEY), lower_integers, ON_REALS, .variant = 1},
    {"random_.from", ARGS(TENSOR, INTEGER, OPTIONAL(INTEGER), KEY), lower_integers, ON_REALS,
     .variant = 2},
    {"multinomial", ARGS(TENSOR, INTEGER, INTEGER, OPERAND), ingot_lower_multinomial,
     .dtypes = ON_FLOATS},
    {0},
};
