/* access.c: loads, stores and parameters, with their conversions. */
#include "ops/access.h"

#include <math.h>

#include "ops/promotion.h"

ingot_pair ingot_convert(ingot_call *c, ingot_pair value, ingot_dtype from, ingot_dtype to)
{
    if (from == to)
        return value;
    if (!ingot_is_complex(to)) {
        ingot_require(c, !has_imag(value));
        return real_pair(cast(c, value.real, to));
    }
    ingot_dtype part = ingot_value_type(to);
    return (ingot_pair){cast(c, value.real, part), has_imag(value)
                                                       ? cast(c, value.imag, part)
                                                       : ingot_const(&c->builder, part, 0)};
}

ingot_pair ingot_read(ingot_call *c, const ingot_tensor *tensor, ingot_dtype dtype)
{
    if (!ingot_is_complex(tensor->dtype))
        return ingot_convert(c, real_pair(load(c, tensor)), tensor->dtype, dtype);
    ingot_tensor real = ingot_part(tensor, 0);
    ingot_tensor imag = ingot_part(tensor, 1);
    return ingot_convert(c, (ingot_pair){load(c, &real), load(c, &imag)}, tensor->dtype, dtype);
}

ingot_pair ingot_read_number(ingot_call *c, const ingot_number *number, ingot_dtype dtype)
{
    ingot_builder *b = &c->builder;
    ingot_dtype type = ingot_value_type(dtype);
    /* On its way here as a double, a tensor's NaN may have lost bits that a copy must keep. */
    bool altered = number->was_tensor && (isnan(number->real) || isnan(number->imag));
    if (!ingot_require(c, ingot_number_fits(number, dtype) && !altered))
        return real_pair(INGOT_NO_VALUE);
    if (dtype == INGOT_BOOL)
        return real_pair(ingot_param_int(b, type, number->real != 0));
    if (ingot_is_integer(dtype)) {
        bool exact = ingot_dtype_in(number->dtype, ON_BITS);
        return real_pair(ingot_param_int(b, type, exact ? number->integer : (int64_t)number->real));
    }
    ingot_value real = ingot_param(b, type, number->real);
    if (ingot_is_complex(dtype))
        return (ingot_pair){real, ingot_param(b, type, number->imag)};
    return real_pair(type == dtype ? real : cast(c, real, dtype));
}

ingot_pair ingot_read_arg(ingot_call *c, const ingot_arg *arg, ingot_dtype dtype)
{
    if (arg->kind == INGOT_ARG_TENSOR)
        return ingot_read(c, &arg->tensor, dtype);
    return ingot_read_number(c, &arg->number, dtype);
}

void ingot_write(ingot_call *c, const ingot_tensor *tensor, ingot_pair value)
{
    if (!ingot_require(c, has_imag(value) == ingot_is_complex(tensor->dtype)))
        return;
    if (has_imag(value))
        ingot_store_complex(&c->builder, tensor, value.real, value.imag);
    else
        store(c, tensor, value.real);
}

void ingot_copy(ingot_call *c, const ingot_tensor *target, const ingot_tensor *source)
{
    /* A store converts between real dtypes by itself. */
    bool real = !ingot_is_complex(target->dtype) && !ingot_is_complex(source->dtype);
    ingot_open(c, target, 0);
    ingot_write(c, target, ingot_read(c, source, real ? source->dtype : target->dtype));
    ingot_close(c);
}

ingot_tensor ingot_converted(ingot_call *c, const ingot_tensor *tensor, ingot_dtype dtype)
{
    if (tensor->dtype == dtype)
        return *tensor;
    ingot_tensor meta = ingot_like(tensor, dtype, INGOT_PRESERVE);
    ingot_tensor copy = ingot_temporary(c, &meta);
    ingot_copy(c, &copy, tensor);
    return copy;
}

static bool is_plain_zero(const ingot_number *number)
{
    return number->real == 0 && !signbit(number->real) && !ingot_is_complex(number->dtype);
}

void ingot_assign(ingot_call *c, const ingot_tensor *target, const ingot_arg *source)
{
    if (source->kind == INGOT_ARG_TENSOR) {
        ingot_copy(c, target, &source->tensor);
    } else if (is_plain_zero(&source->number)) {
        ingot_zero(c, target);
    } else {
        ingot_open(c, target, 0);
        ingot_write(c, target, ingot_read_number(c, &source->number, target->dtype));
        ingot_close(c);
    }
}

void ingot_copy_masked(ingot_call *c, const ingot_tensor *target, const ingot_tensor *source,
                       const ingot_tensor *mask, const ingot_arg *filler)
{
    ingot_open(c, target, 0);
    ingot_pair kept = ingot_read(c, source, target->dtype);
    ingot_pair filled = ingot_read_arg(c, filler, target->dtype);
    ingot_write(c, target, choose(c, load(c, mask), filled, kept));
    ingot_close(c);
}

void ingot_zero(ingot_call *c, const ingot_tensor *target)
{
    ingot_open(c, target, 0);
    ingot_value zero = ingot_const(&c->builder, ingot_value_type(target->dtype), 0);
    ingot_write(c, target,
                ingot_is_complex(target->dtype) ? (ingot_pair){zero, zero} : real_pair(zero));
    ingot_close(c);
}
