/* builtin.h: the few kernels that the engines need for themselves. The kernel table owns them.
 * In each, operand and binding 0 are the result, and 1 the input. */
#ifndef INGOT_BUILTIN_H
#define INGOT_BUILTIN_H

#include "engine/engine.h"

/* out[i] = the sum of in[i, j] over j. Both are dense along i. `in` has the type that
 * `dtype` computes in. */
ingot_error *ingot_builtin_column_sums(ingot_dtype dtype, ingot_kernel **out);

/* Copies three dimensions between f32 and half types. `out` is dense along the last, and perhaps
 * `in`. */
ingot_error *ingot_builtin_cast(ingot_dtype to, ingot_dtype from, bool is_dense,
                                ingot_kernel **out);

/* On dense f32 vectors: negates, then takes tanh(exp(x)) `rounds` times, up to 8. */
ingot_error *ingot_builtin_chain(int rounds, ingot_kernel **out);

#endif
