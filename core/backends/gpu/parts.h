/* parts.h: a long sum with few results leaves most cores idle. So a routine may compute it in
 * parts, each with results of its own, which a second kernel adds up in a fixed order. */
#ifndef INGOT_GPU_PARTS_H
#define INGOT_GPU_PARTS_H

#include "engine/engine.h"

enum { INGOT_FEWEST_PARTS = 4 }; /* that repay the second kernel */

/* The routine writes `parts` dense arrays of `count` elements, one after the other, to operand 0.
 * It is offered with a temporary there, and that operand gets their sum. */
ingot_answer ingot_offer_in_parts(ingot_engine *gpu, const ingot_routine *routine, int64_t count,
                                  int64_t parts, bool runs);

#endif
