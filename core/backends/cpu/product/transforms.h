/* transforms.h: applies the maps of winograd.h. It is built for each instruction set. */
#include "backends/cpu/product/vectors.h"
#include "backends/cpu/product/winograd.h"

/* Along one side of the square. */
V_INLINE void transform_line(const ingot_transform_kind kind, const vf32 *x, vf32 *y)
{
    switch (kind) {
    case INGOT_FROM_INPUTS:
        y[0] = x[0] - x[2], y[1] = x[1] + x[2], y[2] = x[2] - x[1], y[3] = x[1] - x[3];
        break;
    case INGOT_FROM_TAPS:
        y[0] = x[0], y[3] = x[2];
        y[1] = (x[0] + x[2] + x[1]) * 0.5F, y[2] = (x[0] + x[2] - x[1]) * 0.5F;
        break;
    case INGOT_FROM_OUTPUTS:
        y[0] = x[0], y[1] = x[0] + x[1], y[2] = x[0] - x[1], y[3] = -x[1];
        break;
    case INGOT_TO_OUTPUTS:
        y[0] = x[1] + x[2] + x[0], y[1] = x[1] - x[2] - x[3];
        break;
    case INGOT_TO_TAPS:
        y[0] = (x[1] + x[2]) * 0.5F + x[0], y[1] = (x[1] - x[2]) * 0.5F;
        y[2] = (x[1] + x[2]) * 0.5F + x[3];
        break;
    }
}

V_INLINE bool transform_squares(const ingot_transform *t, const ingot_transform_kind kind,
                                const int from_side, const int to_side)
{
    vf32 zero_if_finite = v_splat_f32(0);
    for (int64_t c = 0; c < t->channels; c += V_LANES) {
        vf32 x[4];
        vf32 half[4][4];
        UNROLLED for (int row = 0; row < from_side; row++)
        {
            UNROLLED for (int i = 0; i < from_side; i++)
            {
                x[i] = *(const loose_vf32 *)(t->from[row * from_side + i] + c);
            }
            transform_line(kind, x, half[row]);
        }
        UNROLLED for (int column = 0; column < to_side; column++)
        {
            vf32 y[4];
            UNROLLED for (int i = 0; i < from_side; i++)
            {
                x[i] = half[i][column];
            }
            transform_line(kind, x, y);
            UNROLLED for (int i = 0; i < to_side; i++)
            {
                if (kind == INGOT_TO_OUTPUTS)
                    y[i] += *(const loose_vf32 *)(t->bias + c);
                if (kind >= INGOT_TO_OUTPUTS)
                    zero_if_finite += y[i] * 0.0F;
                *(loose_vf32 *)(t->to[i * to_side + column] + c) = y[i];
            }
        }
    }
    return !v_any(zero_if_finite != 0);
}

static bool apply_transform(const ingot_transform *t)
{
    switch (t->kind) {
    case INGOT_FROM_INPUTS:
        return transform_squares(t, INGOT_FROM_INPUTS, 4, 4);
    case INGOT_FROM_TAPS:
        return transform_squares(t, INGOT_FROM_TAPS, 3, 4);
    case INGOT_FROM_OUTPUTS:
        return transform_squares(t, INGOT_FROM_OUTPUTS, 2, 4);
    case INGOT_TO_OUTPUTS:
        return transform_squares(t, INGOT_TO_OUTPUTS, 4, 2);
    default:
        return transform_squares(t, INGOT_TO_TAPS, 4, 3);
    }
}
