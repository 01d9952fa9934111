/* reduction.c: sums, products, statistics and norms over dimensions. */
#include <math.h>

#include "ops/moments.h"
#include "ops/promotion.h"

static ingot_value sum(ingot_call *c, const ingot_value *in)
{
    return total(c, in[0]);
}

static ingot_pair complex_sum(ingot_call *c, const ingot_pair *in)
{
    return (ingot_pair){total(c, in[0].real), total(c, in[0].imag)};
}

/* Applies the row's formula to the input, converted to `dtype`. */
static void reduce_in(ingot_call *c, ingot_dtype dtype)
{
    ingot_fold fold = ingot_fold_of(c);
    if (!ingot_compute_in(c, ingot_dtype_arg(c, dtype)))
        return;
    ingot_tensor out = ingot_fold_output(c, &fold, c->dtype);
    if (fold.count == 0 && c->row->formula == sum) {
        ingot_zero(c, &out);
        return;
    }
    ingot_open_fold(c, &fold);
    ingot_pair x = ingot_read(c, fold.input, c->dtype);
    ingot_write(c, &out,
                has_imag(x) ? c->row->complex_formula(c, &x)
                            : real_pair(c->row->formula(c, &x.real)));
    ingot_close(c);
}

static void lower_reduction(ingot_call *c)
{
    reduce_in(c, c->args[0].tensor.dtype);
}

static void lower_widening_reduction(ingot_call *c)
{
    ingot_dtype dtype = c->args[0].tensor.dtype;
    reduce_in(c, ingot_dtype_in(dtype, ON_BITS) ? INGOT_I64 : dtype);
}

static ingot_value sum_of_numbers(ingot_call *c, const ingot_value *in)
{
    return total(c, unless(c, is_nan(c, in[0]), in[0]));
}

static ingot_value product(ingot_call *c, const ingot_value *in)
{
    return fold(c, INGOT_MUL, in[0]);
}

/* In another order than the host's, one part of a product of floats may overflow while another is
 * 0, which gives NaN. Guarding against that costs ten times as much as the host's kernel. */
static void lower_product(ingot_call *c)
{
    ingot_dtype dtype = ingot_dtype_arg(c, c->args[0].tensor.dtype);
    ingot_fold fold = ingot_fold_of(c);
    if (!ingot_is_float(dtype) || fold.count <= 2) {
        lower_widening_reduction(c);
    } else if (ingot_require(c, c->form == INGOT_FUNCTIONAL) && ingot_compute_in(c, dtype)) {
        ingot_fold_output(c, &fold, dtype);
        ingot_record_call(c, INGOT_KIND_HOST_OP, NULL, 0);
    }
}

static ingot_value mean(ingot_call *c, const ingot_value *in)
{
    return average(c, in[0], ingot_fold_of(c).count);
}

/* PyTorch divides by a complex count, so a part that is not finite makes the other one NaN. */
static ingot_pair complex_mean(ingot_call *c, const ingot_pair *in)
{
    ingot_pair parts = {mean(c, &in[0].real), mean(c, &in[0].imag)};
    return complex_mul(c, parts, (ingot_pair){constant(c, 1), constant(c, 0)});
}

static ingot_value log_sum_exp(ingot_call *c, const ingot_value *in)
{
    ingot_require(c, c->args[1].count > 0);
    ingot_value peak = fold(c, INGOT_MAX, in[0]);
    peak = unless(c, is_infinite(c, peak), peak);
    return add(c, apply(c, INGOT_LOG, total(c, apply(c, INGOT_EXP, sub(c, in[0], peak)))), peak);
}

/* The variant is INGOT_AND for all, INGOT_OR for any, and INGOT_ADD for count_nonzero. */
static void lower_truth(ingot_call *c)
{
    ingot_fold rows = ingot_fold_of(c);
    const ingot_arg *dims = ingot_find_arg(c, DIMS);
    bool counts = row_primitive(c) == INGOT_ADD;
    /* To all and any, an empty list means no dimensions. */
    if (!ingot_compute_in(c, rows.input->dtype) ||
        !ingot_require(c, counts || !dims || dims->count > 0))
        return;
    ingot_dtype type = counts ? INGOT_I64 : INGOT_BOOL;
    ingot_tensor out =
        ingot_fold_output(c, &rows, !counts && c->dtype == INGOT_U8 ? INGOT_U8 : type);
    if (rows.count == 0) {
        ingot_open(c, &out, 0);
        store(c, &out, ingot_const(&c->builder, type, row_primitive(c) == INGOT_AND));
    } else {
        ingot_open_fold(c, &rows);
        ingot_value truth = cast(c, load(c, rows.input), INGOT_BOOL);
        store(c, &out, fold(c, row_primitive(c), cast(c, truth, type)));
    }
    ingot_close(c);
}

enum { TAKES_ROOT = 1, WITH_MEAN = 2 };

/* PyTorch updates a running mean, which any element after an infinite one turns into NaN. */
static ingot_value running_mean(ingot_call *c, const ingot_fold *rows, ingot_value x,
                                ingot_value mean)
{
    ingot_value is_last =
        equal(c, ingot_fold_position(c, rows), index_parameter(c, rows->count - 1));
    return add(c, mean, total(c, unless(c, is_last, sub(c, x, x))));
}

static void lower_variance(ingot_call *c)
{
    ingot_fold rows = ingot_fold_of(c);
    const ingot_arg *correction = ingot_find_arg(c, REAL);
    double freedom = (double)rows.count - (correction ? correction->number.real : 1);
    /* PyTorch warns when no degree of freedom is left. */
    if (!ingot_compute_in(c, rows.input->dtype) || !ingot_require(c, freedom > 0))
        return;
    ingot_tensor out = ingot_fold_output(c, &rows, c->dtype);
    ingot_tensor means = c->row->variant & WITH_MEAN ? ingot_fold_output(c, &rows, c->dtype) : out;
    ingot_open_fold(c, &rows);
    ingot_value x = load(c, rows.input);
    /* PyTorch squares in float64. */
    ingot_moments moments = ingot_moments_of(
        c, x, rows.count, c->dtype == INGOT_F64 ? INGOT_RANGE_FULL : INGOT_RANGE_WIDE);
    store(c, &out,
          c->row->variant & TAKES_ROOT ? ingot_standard_deviation(c, &moments, freedom)
                                       : ingot_variance(c, &moments, freedom));
    if (c->row->variant & WITH_MEAN)
        store(c, &means, running_mean(c, &rows, x, moments.mean));
    ingot_close(c);
}

static ingot_value norm(ingot_call *c, ingot_pair x, double order, int64_t count)
{
    if (order == 2 && count != 1) {
        ingot_value squared = square(c, x.real);
        if (has_imag(x))
            squared = add(c, squared, square(c, x.imag));
        return apply(c, INGOT_SQRT, total(c, squared));
    }
    ingot_value length = magnitude(c, x);
    if (order == 0)
        return total(c, unless(c, is_zero(c, length), constant(c, 1)));
    if (order == 1 || count == 1)
        return total(c, length);
    if (isinf(order))
        return fold(c, order > 0 ? INGOT_MAX : INGOT_MIN, length);
    return power(c, total(c, power(c, length, parameter(c, order))), parameter(c, 1 / order));
}

static void lower_norm(ingot_call *c)
{
    ingot_fold rows = ingot_fold_of(c);
    const ingot_arg *order = ingot_find_arg(c, REAL);
    ingot_dtype from = rows.input->dtype;
    ingot_dtype dtype = ingot_dtype_arg(c, from);
    bool widens = ingot_promote(from, dtype) == dtype && ingot_dtype_in(from, ON_INEXACT) &&
                  ingot_is_complex(from) == ingot_is_complex(dtype);
    if (!ingot_compute_in(c, dtype) || !ingot_require(c, widens && rows.count > 0))
        return;
    ingot_tensor out =
        ingot_fold_output(c, &rows, ingot_is_complex(dtype) ? ingot_value_type(dtype) : dtype);
    ingot_open_fold(c, &rows);
    ingot_pair x = ingot_read(c, rows.input, dtype);
    store(c, &out, norm(c, x, order ? order->number.real : 2, rows.count));
    ingot_close(c);
}

/* PyTorch's product of a half type rounds at every step. */
enum { ON_SUMMABLE = ON_NUMBERS | ON_COMPLEX, ON_MULTIPLIABLE = ON_INTEGERS | ON_WIDE_FLOATS };

#define TRUTH(name, primitive)                                                               \
    {name " " name ".all_out", ARGS(TENSOR), lower_truth, ON_REALS, .variant = (primitive)}, \
        {name ".dim " name ".out", ARGS(TENSOR, DIM, KEEPDIM), lower_truth, ON_REALS,        \
         .variant = (primitive)},                                                            \
        {name ".dims " name ".dims_out", ARGS(TENSOR, OPTIONAL(DIMS), KEEPDIM), lower_truth, \
         ON_REALS, .variant = (primitive)},                                                  \
    {                                                                                        \
        "_is_" name "_true", ARGS(TENSOR), lower_truth, ON_BOOL, .variant = (primitive)      \
    }
#define VARIANCE(names, how)                                                                  \
    {names, ARGS(TENSOR, OPTIONAL(DIMS), OPTIONAL(REAL), KEEPDIM), lower_variance, ON_FLOATS, \
     .variant = (how)}

const ingot_row ingot_reduction_rows[] = {
    {"sum", ARGS(TENSOR, OPTIONAL(SCALAR_TYPE)), lower_widening_reduction, ON_SUMMABLE,
     .formula = sum, complex_sum},
    {"sum.dim_IntList sum.IntList_out",
     ARGS(TENSOR, OPTIONAL(DIMS), KEEPDIM, OPTIONAL(SCALAR_TYPE)), lower_widening_reduction,
     ON_SUMMABLE, .formula = sum, complex_sum},
    {"nansum nansum.out", ARGS(TENSOR, OPTIONAL(DIMS), KEEPDIM, OPTIONAL(SCALAR_TYPE)),
     lower_reduction, ON_FLOATS, .formula = sum_of_numbers},
    {"prod", ARGS(TENSOR, OPTIONAL(SCALAR_TYPE)), lower_product, ON_MULTIPLIABLE,
     .formula = product},
    {"prod.dim_int prod.int_out", ARGS(TENSOR, DIM, KEEPDIM, OPTIONAL(SCALAR_TYPE)), lower_product,
     ON_MULTIPLIABLE, .formula = product},
    {"mean", ARGS(TENSOR, OPTIONAL(SCALAR_TYPE)), lower_reduction, ON_INEXACT, .formula = mean,
     complex_mean},
    {"mean.dim mean.out", ARGS(TENSOR, OPTIONAL(DIMS), KEEPDIM, OPTIONAL(SCALAR_TYPE)),
     lower_reduction, ON_INEXACT, .formula = mean, complex_mean},
    {"logsumexp logsumexp.out", ARGS(TENSOR, DIMS, KEEPDIM), lower_reduction, ON_FLOATS,
     .formula = log_sum_exp},
    TRUTH("all", INGOT_AND),
    TRUTH("any", INGOT_OR),
    {"count_nonzero.dim_IntList", ARGS(TENSOR, DIMS), lower_truth, ON_REALS, .variant = INGOT_ADD},
    VARIANCE("var.correction var.correction_out", 0),
    VARIANCE("std.correction std.correction_out", TAKES_ROOT),
    VARIANCE("var_mean.correction", WITH_MEAN),
    VARIANCE("std_mean.correction", TAKES_ROOT | WITH_MEAN),
    {"linalg_vector_norm linalg_vector_norm.out",
     ARGS(TENSOR, REAL, OPTIONAL(DIMS), KEEPDIM, OPTIONAL(SCALAR_TYPE)), lower_norm,
     .dtypes = ON_INEXACT},
    {"norm.ScalarOpt_dim", ARGS(TENSOR, OPTIONAL(REAL), DIMS, KEEPDIM), lower_norm,
     .dtypes = ON_INEXACT},
    {0},
};
