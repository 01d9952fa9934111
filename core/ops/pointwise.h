/* pointwise.h: ops that apply a formula to operands that broadcast together.
 *
 * The operands are the arguments of kind TENSOR, OPERAND, MASK or PROMOTED_NUMBER. A formula gets
 * them in order, in the computing dtype (a mask stays bool); one that is None is INGOT_NO_VALUE. */
#ifndef INGOT_OPS_POINTWISE_H
#define INGOT_OPS_POINTWISE_H

#include "ops/access.h"

/* The formula may be followed by `.complex_formula` and `.variant`. */
#define POINTWISE(names, signature, dtypes, traits, ...) \
    {names, signature, ingot_lower_pointwise, dtypes, (traits) | MAY_ALIAS, .formula = __VA_ARGS__}

/* The names of a binary op's Tensor and Scalar overloads, without and with their `out` forms. */
#define BINARY_FORMS(name) name ".Tensor " name "_.Tensor " name ".Scalar " name "_.Scalar"
#define OVERLOADS(name) BINARY_FORMS(name) " " name ".Tensor_out " name ".Scalar_out"

void ingot_lower_pointwise(ingot_call *c);

/* The two halves of that lowering. The first sets the computing dtype and lays out the result. */
bool ingot_meta_pointwise(ingot_call *c, ingot_tensor *meta);
ingot_pair ingot_evaluate_pointwise(ingot_call *c);

/* A formula: the row's primitive, of two operands. */
ingot_value ingot_binary_formula(ingot_call *c, const ingot_value *in);

#endif
