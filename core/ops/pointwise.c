/* pointwise.c: promotion, broadcasting and result layout, shared by all pointwise ops. */
#include "ops/pointwise.h"

#include "ops/promotion.h"

enum { MAX_OPERANDS = 4 };

static bool is_operand(ingot_parameter_kind kind)
{
    return kind == TENSOR || kind == OPERAND || kind == MASK || kind == PROMOTED_NUMBER;
}

static ingot_dtype dtype_of(const ingot_arg *operand)
{
    return operand->kind == INGOT_ARG_TENSOR ? operand->tensor.dtype : operand->number.dtype;
}

static bool choose_dtype(ingot_call *c)
{
    const ingot_arg *operands[MAX_OPERANDS] = {0};
    int count = 0;
    unsigned seen = 0;
    for (int i = 0; i < c->count; i++) {
        if (is_operand(ingot_kind_of(c->row, i)) && ingot_kind_of(c->row, i) != MASK &&
            ingot_given(c, i)) {
            operands[count++] = &c->args[i];
            seen |= 1U << dtype_of(&c->args[i]);
        }
    }
    unsigned traits = c->row->traits;
    ingot_dtype dtype = ingot_result_type(operands, count);
    ingot_require(c, (traits & PROMOTES) || seen == 1U << dtype);
    ingot_require(c, !(traits & NO_BOOL) || !(seen & ON_BOOL));
    if ((traits & TO_FLOAT) && ingot_dtype_in(dtype, ON_BITS))
        dtype = ingot_default_dtype();
    return ingot_compute_in(c, dtype);
}

static ingot_dtype result_dtype(const ingot_call *c)
{
    unsigned traits = c->row->traits;
    if (traits & TO_BOOL)
        return INGOT_BOOL;
    if (traits & TO_COMPLEX)
        return ingot_complex_of(c->dtype);
    return (traits & TO_REAL) && ingot_is_complex(c->dtype) ? ingot_value_type(c->dtype) : c->dtype;
}

static void choose_strides(const ingot_call *c, ingot_tensor *meta)
{
    static const ingot_tensor scalar = {0};
    ingot_tensor converted[MAX_OPERANDS];
    const ingot_tensor *inputs[MAX_OPERANDS] = {&scalar, &scalar};
    int count = 0;
    for (int i = 0; i < c->count; i++) {
        ingot_parameter_kind kind = ingot_kind_of(c->row, i);
        if (!is_operand(kind) || kind == PROMOTED_NUMBER || !ingot_given(c, i))
            continue;
        const ingot_tensor *input = ingot_optional(c, i);
        if (input && kind != MASK && input->dtype != c->dtype) {
            /* PyTorch converts such an input first, and looks at the copy. */
            converted[count] = ingot_like(input, c->dtype, INGOT_PRESERVE);
            input = &converted[count];
        }
        inputs[count++] = input ? input : &scalar;
    }
    if (c->row->traits & SWAPPED) {
        const ingot_tensor *first = inputs[0];
        inputs[0] = inputs[1];
        inputs[1] = first;
    }
    if (c->row->traits & CONTIGUOUS)
        *meta = ingot_like(meta, meta->dtype, INGOT_CONTIGUOUS);
    else if ((c->row->traits & LIKE_FIRST) && ingot_same_shape(inputs[0], meta))
        *meta = ingot_like(inputs[0], meta->dtype, INGOT_PRESERVE);
    else
        ingot_follow_inputs(meta, inputs, count);
}

bool ingot_meta_pointwise(ingot_call *c, ingot_tensor *meta)
{
    if (!choose_dtype(c))
        return false;
    const ingot_tensor *first = NULL;
    for (int i = 0; i < c->count; i++) {
        const ingot_tensor *tensor = ingot_optional(c, i);
        if (tensor && !first) {
            first = tensor;
            *meta = *tensor;
        } else if (tensor && !ingot_require(c, ingot_broadcast(meta, tensor))) {
            return false;
        }
    }
    if (!ingot_require(c,
                       first && (!(c->row->traits & UNBROADCAST) || ingot_same_shape(first, meta))))
        return false;
    meta->buffer = NULL;
    meta->offset = 0;
    meta->dtype = result_dtype(c);
    if (c->form == INGOT_FUNCTIONAL)
        choose_strides(c, meta);
    return true;
}

static bool has_one_element(const ingot_arg *operand)
{
    for (int d = 0; operand->kind == INGOT_ARG_TENSOR && d < operand->tensor.rank; d++)
        if (operand->tensor.sizes[d] != 1 && operand->tensor.strides[d] != 0)
            return false;
    return true;
}

static ingot_pair read_operand(ingot_call *c, int index)
{
    const ingot_arg *operand = &c->args[index];
    if (operand->kind == INGOT_ARG_NONE)
        return real_pair(INGOT_NO_VALUE);
    if (ingot_kind_of(c->row, index) == MASK)
        return ingot_read_arg(c, operand, INGOT_BOOL);
    bool wide = index == 1 && (c->row->traits & WIDE_SCALAR) &&
                ingot_dtype_in(c->dtype, ON_HALVES) && has_one_element(operand);
    return ingot_read_arg(c, operand, wide ? INGOT_F32 : c->dtype);
}

ingot_pair ingot_evaluate_pointwise(ingot_call *c)
{
    ingot_pair pairs[MAX_OPERANDS];
    ingot_value reals[MAX_OPERANDS];
    for (int i = 0, count = 0; i < c->count; i++) {
        if (is_operand(ingot_kind_of(c->row, i))) {
            pairs[count] = read_operand(c, i);
            reals[count] = pairs[count].real;
            count++;
        }
    }
    if (ingot_is_complex(c->dtype) || !c->row->formula)
        return c->row->complex_formula(c, pairs);
    return real_pair(c->row->formula(c, reals));
}

void ingot_lower_pointwise(ingot_call *c)
{
    ingot_tensor meta;
    if (!ingot_meta_pointwise(c, &meta))
        return;
    ingot_tensor out = ingot_output(c, &meta);
    ingot_open(c, &meta, 0);
    ingot_pair value = ingot_evaluate_pointwise(c);
    if (out.dtype != meta.dtype) {
        /* The result is rounded to its own dtype before it is widened to the destination's. */
        if (!has_imag(value))
            value.real = cast(c, value.real, meta.dtype);
        value = ingot_convert(c, value, meta.dtype, out.dtype);
    }
    ingot_write(c, &out, value);
    ingot_close(c);
}

ingot_value ingot_binary_formula(ingot_call *c, const ingot_value *in)
{
    return ingot_binary(&c->builder, row_primitive(c), in[0], in[1]);
}
