/* limit.h: the limit on ingot's memory, and the error for passing it. Used under the lock. */
#ifndef INGOT_LIMIT_H
#define INGOT_LIMIT_H

#include "ingot.h"

void ingot_limit_set(size_t total, double fraction);

/* Lowers the default to what a GPU that shares the host's memory can use well. */
void ingot_limit_fit_gpu(size_t working_set);

/* Fails if `bytes` could never be had, however much were freed. */
ingot_error *ingot_limit_check(size_t bytes);

ingot_error *ingot_limit_refusal(size_t bytes);

#endif
