/* random.h: what the draws share. The key is the call's last argument. */
#ifndef INGOT_OPS_RANDOM_H
#define INGOT_OPS_RANDOM_H

#include "ops/access.h"

/* Within a node over `shape`, in the computing type: in [0, 1), and above 0 with a mean of 1. */
ingot_value ingot_draw_unit(ingot_call *c, const ingot_tensor *shape);
ingot_value ingot_draw_exponential(ingot_call *c, const ingot_tensor *shape);

void ingot_lower_multinomial(ingot_call *c);

#endif
