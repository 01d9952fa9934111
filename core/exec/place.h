/* place.h: choosing between the GPU and the CPU, for nodes before planning and for steps after. */
#ifndef INGOT_PLACE_H
#define INGOT_PLACE_H

#include "exec/exec.h"

/* Marks the nodes whose engine has no kernel for their kind, and so must run their decomposition.
 * The caller frees *decomposed, which is NULL if there are none. */
ingot_error *ingot_place_nodes(const ingot_request *request, bool **decomposed);

/* Has `auto` look for a GPU once there has been enough heavy work, this plan included. True if one
 * was opened. */
bool ingot_opens_gpu_for(const ingot_plan *plan);

/* Which steps the GPU should be offered. NULL means none. */
const bool *ingot_place_steps(const ingot_request *request, ingot_cached_plan *cached);

#endif
