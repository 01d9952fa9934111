/* source.h: a schedule as C source. */
#ifndef INGOT_SOURCE_H
#define INGOT_SOURCE_H

#include "backends/cpu/schedule.h"
#include "base/text.h"

#define INGOT_KERNEL_SYMBOL "ingot_kernel"
#define INGOT_EMPTY_KERNEL "void " INGOT_KERNEL_SYMBOL "(const ingot_block *b) {}"

/* Prints `void ingot_kernel(const ingot_block *)`. Its spilled values start at `scratch`.
 * Unless `fixed_lanes` is 0, it serves only the blocks that have that many lanes. */
void ingot_cpu_print_kernel(ingot_text *out, const ingot_schedule *schedule, int fixed_lanes);

/* The text that goes before every kernel. */
const char *ingot_cpu_prelude(void);

#endif
