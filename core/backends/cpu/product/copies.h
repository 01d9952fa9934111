/* copies.h: the temporaries of a convolution that works on many channels at once. */
#ifndef INGOT_PRODUCT_COPIES_H
#define INGOT_PRODUCT_COPIES_H

#include "backends/cpu/product/convolution.h"

/* Starts as {0}. */
typedef struct {
    float *blocks[8];
    int count;
    bool failed;
} ingot_workspace;

float *ingot_reserve(ingot_workspace *w, int64_t floats); /* NULL once one has failed */

/* Frees it all, and tells whether it `is_right` and nothing failed. */
bool ingot_finish(ingot_workspace *w, bool is_right);

/* [count, rows, columns] to [count, columns, rows]. */
void ingot_transpose_floats(int64_t count, const float *from, float *to, int64_t rows,
                            int64_t columns);

/* Whether all are contiguous or have their channels last, as the functions below need. */
bool ingot_has_dense_operands(const ingot_convolution *conv);

/* `a` itself, or a tensor like it in the workspace, which has its values if it `is_read`. */
array ingot_channels_last(ingot_workspace *w, const array *a, bool is_read);
void ingot_put_back(const array *copy, const array *a);

#endif
