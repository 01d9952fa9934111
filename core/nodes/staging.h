/* staging.h: what the builder's files share. */
#ifndef INGOT_STAGING_H
#define INGOT_STAGING_H

#include "nodes/builder.h"

/* Takes the error. */
void ingot_builder_fail(ingot_builder *b, ingot_error *error);

/* Adds a node made of the builder's sizes, instructions and uses. `call` may be NULL, and `hash` is
 * of what it holds. NULL after a failure. */
ingot_node *ingot_stage_node(ingot_builder *b, ingot_kind kind, ingot_host_call *call,
                             ingot_hash hash);

/* Gives the caller the nodes so far, in order, and lets the builder go on. */
ingot_node *ingot_take_nodes(ingot_builder *b);

/* Adds a use for a whole operand of a routine. NULL after a failure. */
ingot_use *ingot_stage_operand(ingot_builder *b, const ingot_tensor *tensor, bool writes);

#endif
