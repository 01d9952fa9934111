#include "nodes/use.h"

#include "base/dtype.h"
#include "base/numeric.h"

bool ingot_same_elements(const ingot_use *a, const ingot_use *b, int rank)
{
    if (a->indirect || b->indirect || a->dtype != b->dtype || a->layout.offset != b->layout.offset)
        return false;
    return memcmp(a->layout.strides, b->layout.strides, (size_t)rank * sizeof(int64_t)) == 0;
}

/* How far past its start the use gets, leaving out whole periods. */
static int64_t reach_within(const ingot_use *use, int64_t period, int rank, const int64_t *sizes)
{
    int64_t reach = 0;
    for (int d = 0; d < rank; d++)
        if (use->layout.strides[d] % period)
            reach += (sizes[d] - 1) * use->layout.strides[d];
    return reach;
}

/* They take different stretches of each period, as two blocks of columns do. `b` starts later. */
static bool interleave(const ingot_use *a, const ingot_use *b, int64_t period, int rank,
                       const int64_t *sizes)
{
    if (period < 2)
        return false;
    int64_t gap = (b->layout.offset - a->layout.offset) % period;
    return gap > reach_within(a, period, rank, sizes) &&
           gap + reach_within(b, period, rank, sizes) < period;
}

bool ingot_surely_disjoint(const ingot_use *a, const ingot_use *b, int rank, const int64_t *sizes)
{
    if (a->indirect || b->indirect || a->dtype != b->dtype)
        return false;
    if (a->layout.offset > b->layout.offset)
        return ingot_surely_disjoint(b, a, rank, sizes);
    int64_t reach = 0;
    int64_t period = 0;
    for (int d = 0; d < rank; d++) {
        if (interleave(a, b, a->layout.strides[d], rank, sizes))
            return true;
        reach += (sizes[d] - 1) * a->layout.strides[d];
        period = ingot_common_divisor(ingot_common_divisor(period, a->layout.strides[d]),
                                      b->layout.strides[d]);
    }
    return b->layout.offset - a->layout.offset > reach || interleave(a, b, period, rank, sizes);
}
