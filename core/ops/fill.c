/* fill.c: tensors made from numbers alone. */
#include <math.h>

#include "ops/access.h"
#include "ops/promotion.h"
#include "ops/range.h"

static void fill(ingot_call *c, const ingot_tensor *meta)
{
    const ingot_arg usual = {INGOT_ARG_NUMBER,
                             .number = {INGOT_I64, false, c->row->variant, c->row->variant, 0}};
    const ingot_arg *value = ingot_find_arg(c, OPERAND);
    if (!value)
        value = &usual;
    if (!ingot_require(c, value->kind == INGOT_ARG_NUMBER || value->tensor.rank == 0))
        return;
    ingot_tensor out = ingot_output(c, meta);
    ingot_assign(c, &out, value);
}

/* fill_, zero_, and the *_like factories. */
static void lower_fill_like(ingot_call *c)
{
    ingot_tensor meta = ingot_meta_like(c, &c->args[0].tensor, ingot_find_arg(c, INTEGER));
    fill(c, &meta);
}

/* The dtype that a factory infers from its fill value. */
static ingot_dtype inferred_dtype(ingot_call *c)
{
    const ingot_arg *self = ingot_find_arg(c, TENSOR);
    const ingot_arg *value = ingot_find_arg(c, OPERAND);
    if (self)
        return self->tensor.dtype;
    return value ? ingot_result_type(&value, 1) : ingot_default_dtype();
}

static void lower_fill_new(ingot_call *c)
{
    const ingot_arg *sizes = ingot_find_arg(c, INTEGERS);
    if (!ingot_compute_in(c, ingot_dtype_arg(c, inferred_dtype(c))))
        return;
    ingot_tensor meta = ingot_meta(c, c->dtype, sizes->count, sizes->ints);
    fill(c, &meta);
}

static void lower_scalar_tensor(ingot_call *c)
{
    fill(c, &(ingot_tensor){.dtype = ingot_dtype_arg(c, ingot_default_dtype())});
}

/* The variant is the number of bounds given: end; start and end; or start, end and step. */
static void lower_arange(ingot_call *c)
{
    enum { START, END, STEP };
    double bounds[] = {[START] = 0, [END] = 0, [STEP] = 1};
    int given = c->row->variant;
    bool integral = true;
    for (int i = 0; i < given; i++) {
        bounds[given == 1 ? END : i] = ingot_real(c, i);
        integral &= ingot_is_integer(c->args[i].number.dtype);
        /* Within this range, doubles count exactly. */
        ingot_require(c, fabs(ingot_real(c, i)) < 0x1p48 && c->args[i].number.dtype != INGOT_BOOL);
    }
    double start = bounds[START];
    double step = bounds[STEP];
    double steps = (bounds[END] - start) / step;
    ingot_dtype dtype = ingot_dtype_arg(c, integral ? INGOT_I64 : ingot_default_dtype());
    if (!ingot_compute_in(c, dtype) ||
        !ingot_require(c, steps >= 0 && steps < 0x1p48 && (integral || ingot_is_float(dtype))))
        return;

    ingot_tensor meta = ingot_meta(c, dtype, 1, &(int64_t){(int64_t)ceil(steps)});
    ingot_tensor out = ingot_output(c, &meta);
    /* Whole numbers need no float64, which a GPU may lack. No integer is -0, though. */
    bool whole = start == floor(start) && step == floor(step) && !(start == 0 && signbit(start));
    c->dtype = whole ? INGOT_I64 : INGOT_F64;
    ingot_open(c, &meta, 0);
    ingot_value distance = mul(c, parameter(c, step), cast(c, position(c, 0), c->dtype));
    store(c, &out, add(c, parameter(c, start), distance));
    ingot_close(c);
    double last = start + step * (ceil(steps) - 1);
    if (fmin(start, last) >= 0)
        ingot_promise_indices(c, &out, (int64_t)fmax(start, last) + 1);
}

/* Without a fill value among the arguments, the variant is the value. */
const ingot_row ingot_fill_rows[] = {
    {"zero_", ARGS(TENSOR), lower_fill_like, .variant = 0},
    {"fill.Scalar fill_.Scalar fill.Tensor fill_.Tensor", ARGS(TENSOR, OPERAND),
     .lower = lower_fill_like},
    {"zeros_like", ARGS(TENSOR, TENSOR_OPTIONS, OPTIONAL(INTEGER)), lower_fill_like, .variant = 0},
    {"ones_like", ARGS(TENSOR, TENSOR_OPTIONS, OPTIONAL(INTEGER)), lower_fill_like, .variant = 1},
    {"full_like", ARGS(TENSOR, OPERAND, TENSOR_OPTIONS, OPTIONAL(INTEGER)),
     .lower = lower_fill_like},
    {"zeros", ARGS(INTEGERS, TENSOR_OPTIONS), lower_fill_new, ON_ALL, .variant = 0},
    {"ones", ARGS(INTEGERS, TENSOR_OPTIONS), lower_fill_new, ON_ALL, .variant = 1},
    {"full", ARGS(INTEGERS, OPERAND, TENSOR_OPTIONS), lower_fill_new, .dtypes = ON_ALL},
    {"new_zeros", ARGS(TENSOR, INTEGERS, TENSOR_OPTIONS), lower_fill_new, ON_ALL, .variant = 0},
    {"new_ones", ARGS(TENSOR, INTEGERS, TENSOR_OPTIONS), lower_fill_new, ON_ALL, .variant = 1},
    {"new_full", ARGS(TENSOR, INTEGERS, OPERAND, TENSOR_OPTIONS), lower_fill_new, .dtypes = ON_ALL},
    {"scalar_tensor", ARGS(OPERAND, TENSOR_OPTIONS), .lower = lower_scalar_tensor},
    {"arange", ARGS(REAL, TENSOR_OPTIONS), lower_arange, ON_NUMBERS, .variant = 1},
    {"arange.start", ARGS(REAL, REAL, TENSOR_OPTIONS), lower_arange, ON_NUMBERS, .variant = 2},
    {"arange.start_step", ARGS(REAL, REAL, REAL, TENSOR_OPTIONS), lower_arange, ON_NUMBERS,
     .variant = 3},
    {0},
};
