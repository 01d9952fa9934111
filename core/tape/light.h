/* light.h: pending values that the CPU can compute at once, with no help from a GPU. Position ids
 * and shifted labels are such, and can thus be checked at the call. Used under the lock. */
#ifndef INGOT_LIGHT_H
#define INGOT_LIGHT_H

#include "nodes/node.h"

/* Whether it takes only a few small nodes, whose inputs are on the host. A GPU is open; if it
 * was asked for by name, it leaves no node to the CPU. */
bool ingot_is_light(const ingot_buffer *buffer);

#endif
