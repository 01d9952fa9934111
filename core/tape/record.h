/* record.h: how a lowering's nodes get on the tape. Used under the lock, which these may give up
 * while they wait for a GPU. */
#ifndef INGOT_RECORD_H
#define INGOT_RECORD_H

#include "nodes/builder.h"

/* Records the nodes, unless the builder failed or declined, and lets go of the new tensors. The
 * buffers of `results` that are INGOT_RESULT_NEW are kept for the caller if `recorded` ends up
 * true. */
ingot_error *ingot_tape_record(ingot_builder *b, ingot_outcome *outcome);

/* Computes `tensor` now, and gives the address of its first element, good until the builder ends.
 * NULL after a failure. It does not see this builder's own nodes. For checking indices. */
const void *ingot_peek(ingot_builder *b, const ingot_tensor *tensor);

bool ingot_is_gpu_open(void);

/* Whether a peek could make the host wait for a GPU, where INGOT_SYNC does not do so anyway. */
bool ingot_peek_may_wait(const ingot_tensor *tensor);

/* The memory of a tensor from ingot_new_tensor, for the lowering to fill. NULL after a failure. */
void *ingot_poke(ingot_builder *b, const ingot_tensor *tensor);

#endif
