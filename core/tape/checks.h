/* checks.h: range checks that run as recorded work, and the values that hang on them.
 *
 * An op whose indices are on a GPU does not wait to see them. Its kernels clamp, and a check runs
 * beside them. Until that is settled, the op's results and all that is made from them carry its bit
 * in `doubts`, and the host cannot see them. A check that passes takes its bit back. One that fails
 * leaves it, and those buffers raise its error until they are overwritten whole.
 *
 * Used under the lock, which the functions that return an error may give up while they wait. */
#ifndef INGOT_CHECKS_H
#define INGOT_CHECKS_H

#include "nodes/builder.h"

typedef uint64_t ingot_check_set;
#define INGOT_ALL_CHECKS UINT64_MAX

/* Those that are not settled. */
ingot_check_set ingot_checks_open(void);

/* The result of the open check with the lowest bit in `set`. */
ingot_buffer *ingot_checks_result(ingot_check_set set);

/* The error of the earliest failed check that the buffer hangs on, or NULL. */
const ingot_error *ingot_checks_failure(const ingot_buffer *buffer);

/* Settles older checks if the builder's need their places. It declines if that is not enough. */
ingot_error *ingot_checks_make_room(ingot_builder *b);

ingot_check_set ingot_checks_add(const ingot_builder *b);

/* Passes doubts from a new node's inputs to its results, with those of its op's `own` checks. */
void ingot_checks_follow(const ingot_node *node, ingot_check_set own);

/* For a buffer that is overwritten, or that nobody holds. */
void ingot_checks_forget(ingot_buffer *buffer);

/* Runs these checks, and gives the error of one that has failed and that nobody has seen. */
ingot_error *ingot_checks_settle(ingot_check_set set);

/* Likewise for all checks, though one that does not fit in memory stays open. The second also
 * computes the buffer's value, in the same batch. */
ingot_error *ingot_checks_settle_all(void);
ingot_error *ingot_checks_settle_with(ingot_buffer *buffer);

/* Drops those that have not run and that no held buffer hangs on, so that work which was refused
 * for its memory goes with its tensors. False if there are none. */
bool ingot_checks_drop_unwanted(void);

void ingot_checks_clear(void);

#endif
