/* staging.h: what the builder's files share. */
#ifndef INGOT_STAGING_H
#define INGOT_STAGING_H

#include "nodes/builder.h"
#include "tape/tape.h"

/* Takes the error. */
void ingot_builder_fail(ingot_builder *b, ingot_error *error);

/* Adds a node made of the builder's sizes, instructions and uses. NULL after a failure. */
ingot_node *ingot_stage_node(ingot_builder *b, ingot_work_kind kind);

#endif
