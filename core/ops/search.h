/* search.h: binary searches, as loops of gathers. */
#ifndef INGOT_OPS_SEARCH_H
#define INGOT_OPS_SEARCH_H

#include "ops/access.h"

/* Stores in `out` the place of each of `values` in its row of `sorted`: before its equals, or after
 * them. The two have one dtype and no size 0. But for its last dimension, `sorted` broadcasts. */
void ingot_search(ingot_call *c, const ingot_tensor *out, const ingot_tensor *sorted,
                  const ingot_tensor *values, bool goes_after);

#endif
