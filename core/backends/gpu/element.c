#include "backends/gpu/element.h"

#include <math.h>
#include <string.h>

#include "base/dtype.h"

typedef union {
    float f32;
    double f64;
    uint32_t bits32;
    uint64_t bits64;
} number_bits;

/* To the nearest number with `bits` significant bits, whose last is no finer than 2^finest. */
static float rounded(float value, int bits, int finest)
{
    int exponent = 0;
    frexpf(value, &exponent);
    int last = exponent - bits > finest ? exponent - bits : finest;
    return isfinite(value) ? ldexpf(nearbyintf(ldexpf(value, -last)), last) : value;
}

static uint64_t half_bits(float value)
{
    value = rounded(value, 11, -24);
    uint32_t bits = (number_bits){.f32 = value}.bits32;
    uint32_t magnitude = ((bits & INT32_MAX) >> 13) - ((127 - 15) << 10);
    if (fabsf(value) < 0x1p-14F)
        magnitude = (uint32_t)(fabsf(value) * 0x1p24F);
    else if (!(fabsf(value) < 0x1p16F))
        magnitude = isnan(value) ? 0x7e00 : 0x7c00;
    return (bits >> 16 & 0x8000) | magnitude;
}

static double half_value(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023);
    double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31)
        size = fraction != 0 ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

static uint64_t float_bits(ingot_dtype dtype, double value)
{
    number_bits single = {.f32 = (float)value};
    if (dtype == INGOT_F16)
        return half_bits(single.f32);
    if (dtype == INGOT_F64)
        return (number_bits){.f64 = value}.bits64;
    if (dtype == INGOT_BF16)
        return (number_bits){.f32 = rounded(single.f32, 8, -133)}.bits32 >> 16;
    return single.bits32;
}

double ingot_element_read(const void *data, ingot_dtype dtype, int64_t index)
{
    int64_t size = ingot_dtype_size(dtype);
    number_bits number = {.bits64 = 0};
    memcpy(&number, (const char *)data + index * size, (size_t)size);
    if (dtype == INGOT_F16)
        return half_value(number.bits64);
    if (dtype == INGOT_BF16)
        number.bits32 <<= 16;
    if (ingot_is_float(dtype))
        return dtype == INGOT_F64 ? number.f64 : number.f32;
    int64_t unused = dtype == INGOT_U8 ? 0 : 64 - 8 * size;
    return (double)((int64_t)(number.bits64 << unused) >> unused);
}

void ingot_element_write(void *data, ingot_dtype dtype, int64_t index, double value)
{
    int64_t size = ingot_dtype_size(dtype);
    uint64_t bits = ingot_is_float(dtype) ? float_bits(dtype, value) : (uint64_t)(int64_t)value;
    memcpy((char *)data + index * size, &bits, (size_t)size);
}
