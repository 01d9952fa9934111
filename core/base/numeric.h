/* numeric.h: small arithmetic on sizes. */
#ifndef INGOT_NUMERIC_H
#define INGOT_NUMERIC_H

#include <stdint.h>

static inline int64_t ingot_least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t ingot_greatest(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t ingot_divide_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t ingot_round_up(int64_t value, int64_t unit)
{
    return ingot_divide_up(value, unit) * unit;
}

static inline int64_t ingot_common_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The product of the sizes whose bit is set in `dims`. */
static inline int64_t ingot_volume(int rank, const int64_t *sizes, unsigned dims)
{
    int64_t volume = 1;
    for (int d = 0; d < rank; d++)
        if (dims >> d & 1)
            volume *= sizes[d];
    return volume;
}

#define INGOT_ALL_DIMS (~0U)

#endif
