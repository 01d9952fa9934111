/* packed.h: a quicker loop for elementwise kernels on bools and integers of 8 or 16 bits.
 *
 * Their values are i32, so the usual loop fills a quarter or a half of each register. The packed
 * loop has lanes as narrow as the widest operand. Sums, products and bit operations are right in
 * those low bits, and the rest are used only on values that are known to fit. */
#ifndef INGOT_PACKED_H
#define INGOT_PACKED_H

#include "backends/cpu/schedule.h"
#include "base/text.h"

/* Prints nothing if the kernel is of another kind. Otherwise the loop advances source.c's `l` over
 * whole registers, and leaves the rest of the row to the usual loop. */
void ingot_print_packed_loop(ingot_text *out, const ingot_schedule *schedule);

#endif
