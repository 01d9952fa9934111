/* resample.c: the cost of pooling, padding and upsampling. */
#include "nodes/resample.h"

#include "nodes/kind.h"
#include "nodes/layout.h"

/* Of finding and weighing one input. */
enum { TAP_OPERATIONS = 32 };

static double operations(const ingot_node *node)
{
    const ingot_resample *r = node->call->details;
    double taps = (double)ingot_numel(r->is_backward ? &r->source : &r->target);
    for (const ingot_resample_axis *axis = r->axes; axis < r->axes + r->rank; axis++) {
        if (r->method <= INGOT_RESAMPLE_MAX)
            taps *= (double)axis->kernel;
        else if (r->method <= INGOT_RESAMPLE_ADAPTIVE_MAX)
            taps *= (double)ingot_divide_up(axis->input, axis->output);
        else
            taps *= INGOT_RESAMPLE_TAPS(r->method);
    }
    return TAP_OPERATIONS * taps;
}

const ingot_kind_info ingot_resample_kind = {.operations = operations};
