/* promotion.c: type promotion and the ranges of dtypes. */
#include "ops/promotion.h"

#include <float.h>
#include <math.h>

#include "base/dtype.h"
#include "base/runtime.h"

typedef enum { BOOLEAN, INTEGRAL, FLOATING, COMPLEX } category;

/* An operand of a lower priority counts only if its category (bool, integer, float, complex) is
 * higher. */
typedef enum { PYTHON_NUMBER, ZERO_DIMENSIONAL, DIMENSIONED, PRIORITY_COUNT } priority;

static category category_of(ingot_dtype dtype)
{
    if (ingot_is_complex(dtype))
        return COMPLEX;
    if (ingot_is_float(dtype))
        return FLOATING;
    return dtype == INGOT_BOOL ? BOOLEAN : INTEGRAL;
}

ingot_dtype ingot_default_dtype(void)
{
    return ingot_rt.host.default_dtype ? ingot_rt.host.default_dtype() : INGOT_F32;
}

ingot_dtype ingot_complex_of(ingot_dtype part)
{
    if (part == INGOT_F32)
        return INGOT_C64;
    return part == INGOT_F64 ? INGOT_C128 : INGOT_NO_DTYPE;
}

ingot_dtype ingot_promote(ingot_dtype a, ingot_dtype b)
{
    ingot_dtype low = a < b ? a : b;
    ingot_dtype high = a < b ? b : a;
    if (low == INGOT_U8 && high == INGOT_I8)
        return INGOT_I16;
    if (low == INGOT_F16 && high == INGOT_BF16)
        return INGOT_F32;
    return low == INGOT_F64 && high == INGOT_C64 ? INGOT_C128 : high;
}

static ingot_dtype overrule(ingot_dtype higher, ingot_dtype lower)
{
    if (lower == INGOT_NO_DTYPE)
        return lower;
    if (category_of(higher) >= category_of(lower))
        return higher;
    return ingot_is_float(higher) ? ingot_complex_of(higher) : lower;
}

static ingot_dtype python_dtype(ingot_dtype dtype)
{
    if (ingot_is_float(dtype))
        return ingot_default_dtype();
    return ingot_is_complex(dtype) ? ingot_complex_of(ingot_default_dtype()) : dtype;
}

ingot_dtype ingot_result_type(const ingot_arg *const *operands, int count)
{
    /* Bool yields to every dtype, so it also stands for no operand. */
    ingot_dtype best[PRIORITY_COUNT] = {INGOT_BOOL, INGOT_BOOL, INGOT_BOOL};
    for (int i = 0; i < count; i++) {
        const ingot_arg *operand = operands[i];
        bool is_tensor = operand->kind == INGOT_ARG_TENSOR;
        ingot_dtype dtype = is_tensor ? operand->tensor.dtype : operand->number.dtype;
        priority rank = is_tensor && operand->tensor.rank ? DIMENSIONED : ZERO_DIMENSIONAL;
        if (!is_tensor && !operand->number.was_tensor) {
            rank = PYTHON_NUMBER;
            dtype = python_dtype(dtype);
        }
        best[rank] = ingot_promote(best[rank], dtype);
    }
    return overrule(best[DIMENSIONED], overrule(best[ZERO_DIMENSIONAL], best[PYTHON_NUMBER]));
}

bool ingot_can_cast(ingot_dtype from, ingot_dtype to)
{
    return category_of(from) <= category_of(to);
}

static bool integer_fits(const ingot_number *number, ingot_dtype dtype)
{
    static const int64_t greatest[] = {[INGOT_U8] = UINT8_MAX,
                                       [INGOT_I8] = INT8_MAX,
                                       [INGOT_I16] = INT16_MAX,
                                       [INGOT_I32] = INT32_MAX,
                                       [INGOT_I64] = INT64_MAX};
    int64_t high = greatest[dtype];
    int64_t low = dtype == INGOT_U8 ? 0 : -high - 1;
    if (category_of(number->dtype) <= INTEGRAL)
        return number->integer >= low && number->integer <= high;
    return number->real >= (double)low && number->real <= (double)high && number->real < 0x1p63;
}

double ingot_greatest_finite(ingot_dtype dtype)
{
    static const double greatest[] = {[INGOT_F16] = 0x1.ffcp15, [INGOT_BF16] = 0x1.fep127,
                                      [INGOT_F32] = FLT_MAX,    [INGOT_F64] = DBL_MAX,
                                      [INGOT_C64] = FLT_MAX,    [INGOT_C128] = DBL_MAX};
    return greatest[dtype];
}

static bool real_fits(double value, ingot_dtype dtype)
{
    return !isfinite(value) || fabs(value) <= ingot_greatest_finite(dtype);
}

bool ingot_number_fits(const ingot_number *number, ingot_dtype dtype)
{
    if (ingot_is_complex(number->dtype) &&
        !(ingot_is_complex(dtype) && real_fits(number->imag, dtype)))
        return false;
    if (ingot_is_integer(dtype))
        return integer_fits(number, dtype);
    return dtype == INGOT_BOOL || real_fits(number->real, dtype);
}
