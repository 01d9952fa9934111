#include "ops/moments.h"

#include <math.h>

#include "ops/exponent.h"

/* A power of two that deviations are multiplied by before they are squared, and its reciprocal. */
typedef struct {
    ingot_value factor, unit;
} scaling;

/* The terms shrink by a power of two, which rounds nothing, so that their sum cannot overflow. */
static ingot_value estimate_mean(ingot_call *c, ingot_value x, int64_t count)
{
    double shrink = ldexp(0.25, -ilogb((double)count));
    return divide(c, total(c, mul(c, x, parameter(c, shrink))),
                  parameter(c, (double)count * shrink));
}

static scaling scale_by_peak(ingot_call *c, ingot_value x)
{
    ingot_value exponent = exponent_of(c, fold(c, INGOT_MAX, apply(c, INGOT_ABS, x)));
    return (scaling){power_of_two(c, neg(c, exponent)), power_of_two(c, exponent)};
}

static scaling scale_by_mean(ingot_call *c, ingot_value mean)
{
    double root = ldexp(1, (int)float_format(c).bias / 2 + 1); /* about sqrt(largest) */
    ingot_value huge = less(c, constant(c, root / 0x1p24), apply(c, INGOT_ABS, mean));
    return (scaling){where(c, huge, constant(c, 1 / root), constant(c, 1)),
                     where(c, huge, constant(c, root), constant(c, 1))};
}

static ingot_value in_units(ingot_call *c, ingot_value unit, ingot_value x)
{
    return unit == INGOT_NO_VALUE ? x : mul(c, x, unit);
}

/* The second pass measures the first one's rounding error and takes it out, so that equal elements
 * have a variance of exactly 0. Where the squares overflow, that would turn them into NaN. */
static ingot_moments corrected(ingot_call *c, ingot_value estimate, ingot_value deviation,
                               ingot_value unit, int64_t count)
{
    ingot_value squares = total(c, square(c, deviation));
    ingot_value excess = total(c, deviation);
    ingot_value error = divide(c, excess, parameter(c, (double)count));
    ingot_value rest = maximum(c, sub(c, squares, mul(c, excess, error)), constant(c, 0));
    ingot_value bounded = less(c, squares, constant(c, HUGE_VAL));
    return (ingot_moments){where(c, bounded, add(c, estimate, in_units(c, unit, error)), estimate),
                           where(c, bounded, rest, squares), unit};
}

ingot_moments ingot_moments_of(ingot_call *c, ingot_value x, int64_t count, ingot_range range)
{
    ingot_value estimate = estimate_mean(c, x, count);
    if (range == INGOT_RANGE_PLAIN)
        return corrected(c, estimate, sub(c, x, estimate), INGOT_NO_VALUE, count);
    scaling scale = range == INGOT_RANGE_WIDE ? scale_by_peak(c, x) : scale_by_mean(c, estimate);
    ingot_value deviation =
        multiply_add(c, x, scale.factor, neg(c, mul(c, estimate, scale.factor)));
    ingot_moments moments = corrected(c, estimate, deviation, scale.unit, count);
    if (range == INGOT_RANGE_WIDE)
        return moments;
    return (ingot_moments){moments.mean, mul(c, mul(c, moments.squares, scale.unit), scale.unit),
                           INGOT_NO_VALUE};
}

ingot_value ingot_variance(ingot_call *c, const ingot_moments *moments, double freedom)
{
    ingot_value variance = divide(c, moments->squares, parameter(c, freedom));
    return in_units(c, moments->unit, in_units(c, moments->unit, variance));
}

ingot_value ingot_standard_deviation(ingot_call *c, const ingot_moments *moments, double freedom)
{
    ingot_value variance = divide(c, moments->squares, parameter(c, freedom));
    return in_units(c, moments->unit, apply(c, INGOT_SQRT, variance));
}
