/* patch_product.h: the form in which a GPU runs a convolution or one of its derivatives. Such a
 * routine has no call, and its sizes are an ingot_patch_product. */
#ifndef INGOT_GPU_PATCH_PRODUCT_H
#define INGOT_GPU_PATCH_PRODUCT_H

#include "backends/gpu/kind.h"
#include "nodes/convolution.h"

#include "backends/gpu/prelude/patch_product.h"

/* The last two operands may be left out. With no `b`, it sums `a`. */
enum { INGOT_PATCH_OUT, INGOT_PATCH_A, INGOT_PATCH_B, INGOT_PATCH_BIAS, INGOT_PATCH_OPERANDS };

/* What it computes. The narrow side has one position for each patch of the wide side: it is the
 * output, unless the convolution is transposed. */
typedef enum {
    INGOT_TO_NARROW, /* from the weight and the wide side */
    INGOT_TO_WIDE,   /* from the weight and the narrow side */
    INGOT_TO_WEIGHT, /* from the narrow side and the wide side */
    INGOT_TO_BIAS,   /* from the output's gradient */
} ingot_patch_goal;

/* Takes the settings from `conv`, and of the tensors only their sizes and strides. The sum is in
 * one part. False if its places do not fit in 32 bits. */
bool ingot_patch_product_describe(const ingot_convolution *conv, ingot_patch_goal goal,
                                  const ingot_tensor *const operands[INGOT_PATCH_OPERANDS],
                                  ingot_patch_product *out);

/* Cuts the sum into up to `parts`. With `side_by_side`, neighbouring parts read neighbouring terms.
 */
void ingot_patch_product_cut(ingot_patch_product *product, int64_t parts, bool side_by_side);

/* The most that one result has, over all parts. */
int64_t ingot_patch_product_terms(const ingot_patch_product *product);

static inline const ingot_patch_product *ingot_patch_product_of(const ingot_routine *routine)
{
    return (const ingot_patch_product *)routine->sizes;
}

/* The kind's `run_rewritten`. */
ingot_error *ingot_patch_product_run(ingot_engine *engine, const ingot_routine *routine);

#endif
