/* softmax.c: softmax, its logarithm, and their derivatives, each as one node. */
#include <math.h>

#include "ops/fold.h"

/* The row's formula maps the leading tensor arguments, which must be alike, row by row. */
static void lower_rowwise(ingot_call *c)
{
    ingot_fold rows = ingot_fold_of(c);
    const ingot_tensor *second = ingot_optional(c, 1);
    ingot_dtype dtype = rows.input->dtype;
    bool alike = !second || (second->dtype == dtype && ingot_same_shape(second, rows.input));
    if (!ingot_compute_in(c, dtype) ||
        !ingot_require(c, alike && ingot_dtype_arg(c, dtype) == dtype))
        return;
    ingot_tensor meta = ingot_like(rows.input, dtype, INGOT_CONTIGUOUS);
    ingot_tensor out = ingot_output(c, &meta);
    ingot_open_fold(c, &rows);
    ingot_value in[] = {load(c, rows.input), INGOT_NO_VALUE};
    if (second)
        in[1] = load(c, second);
    store(c, &out, c->row->formula(c, in));
    ingot_close(c);
}

static ingot_value shares(ingot_call *c, ingot_value x, ingot_value peak)
{
    ingot_value weight = apply(c, INGOT_EXP, sub(c, x, peak));
    return mul(c, weight, reciprocal(c, total(c, weight)));
}

static ingot_value softmax(ingot_call *c, const ingot_value *in)
{
    return shares(c, in[0], fold(c, INGOT_MAX, in[0]));
}

/* A row that is masked out entirely gives zeros, not NaNs. */
static ingot_value safe_softmax(ingot_call *c, const ingot_value *in)
{
    ingot_value peak = fold(c, INGOT_MAX, in[0]);
    return unless(c, equal(c, peak, constant(c, -HUGE_VAL)), shares(c, in[0], peak));
}

static ingot_value log_softmax(ingot_call *c, const ingot_value *in)
{
    ingot_value shifted = sub(c, in[0], fold(c, INGOT_MAX, in[0]));
    return sub(c, shifted, apply(c, INGOT_LOG, total(c, apply(c, INGOT_EXP, shifted))));
}

static ingot_value softmax_backward(ingot_call *c, const ingot_value *in)
{
    return mul(c, sub(c, in[0], total(c, mul(c, in[0], in[1]))), in[1]);
}

static ingot_value log_softmax_backward(ingot_call *c, const ingot_value *in)
{
    return sub(c, in[0], mul(c, apply(c, INGOT_EXP, in[1]), total(c, in[0])));
}

#define ROWWISE(names, signature, how) \
    {names, signature, lower_rowwise, ON_FLOATS, .formula = (how)}

const ingot_row ingot_softmax_rows[] = {
    ROWWISE("_softmax", ARGS(TENSOR, DIM, ZERO), softmax),
    ROWWISE("_safe_softmax", ARGS(TENSOR, DIM, OPTIONAL(SCALAR_TYPE)), safe_softmax),
    ROWWISE("_log_softmax", ARGS(TENSOR, DIM, ZERO), log_softmax),
    ROWWISE("_softmax_backward_data", ARGS(TENSOR, TENSOR, DIM, SCALAR_TYPE), softmax_backward),
    ROWWISE("_log_softmax_backward_data", ARGS(TENSOR, TENSOR, DIM, SCALAR_TYPE),
            log_softmax_backward),
    {0},
};
