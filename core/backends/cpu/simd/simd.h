/* simd.h: the lane library, which spells every primitive for both CPU tiers.
 *
 * The interpreter includes it, and compiled kernels begin with the text of these files in this
 * order, so the tiers give the same bits. For that, a lane's result depends neither on the other
 * lanes nor on what the compiler can fold. Build with core.mk's MATH_FLAGS, and link libm. */
#ifndef INGOT_SIMD_H
#define INGOT_SIMD_H

// clang-format off
#include "types.h"
#include "arithmetic.h"
#include "threefry.h"
#include "bits.h"
#include "convert.h"
#include "division.h"
#include "access.h"
#include "terms.h"
#include "elementary.h"
#include "wide.h"
#include "special.h"
// clang-format on

#endif
