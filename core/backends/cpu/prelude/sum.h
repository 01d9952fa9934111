/* sum.h: float32 sums that stay accurate over any length. Short runs are added in float32, and the
 * runs in float64. Both tiers use these, at the same points, so they round alike. */
#ifndef INGOT_SUM_H
#define INGOT_SUM_H

#include "backends/cpu/prelude/block.h"
#include "backends/cpu/simd/simd.h"

#define TILE_LANES ((int64_t)TILE_VECTORS * V_LANES)

static inline void v_sum_carry(vf64 *total, vf32 *run)
{
    *total = v_add_f64(*total, v_f64_from_f32(*run));
    *run = v_splat_f32(0);
}

/* Each lane is a row of its own. */
static inline vf32 v_sum_across(vf64 total, vf32 run)
{
    v_sum_carry(&total, &run);
    return v_f32_from_f64(total);
}

/* All lanes belong to one row. Huge ones of both signs may overflow on the way to a finite sum, so
 * a sum that is not finite is taken again with more range. */
static inline vf32 v_sum_along(vf64 total, vf32 run, int carried)
{
    if (!carried) {
        vf32 sum = v_fold_add_f32(run);
        if (__builtin_expect(__builtin_isfinite(v_first_f32(sum)), 1))
            return sum;
    }
    v_sum_carry(&total, &run);
    return v_f32_from_f64(v_fold_add_f64(total));
}

static inline vf64 v_sum_along_f64(vf64 lanes)
{
    vf64 sum = v_fold_add_f64(lanes);
    if (__builtin_expect(__builtin_isfinite(v_first_f64(sum)), 1))
        return sum;
    sum = v_fold_add_f64(v_mul_f64(lanes, v_splat_f64(1.0 / V_LANES)));
    return v_mul_f64(sum, v_splat_f64(V_LANES));
}

#endif
