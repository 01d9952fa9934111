/* indexing.h: the ways in which index tensors pick elements, for gathers and scatters alike.
 *
 * Each function that fills an ingot_indexing also checks the indices' values, as in range.h,
 * and tells whether the call is still good. */
#ifndef INGOT_OPS_INDEXING_H
#define INGOT_OPS_INDEXING_H

#include "ops/range.h"

typedef struct {
    ingot_tensor picked; /* the shape of what is picked, with stride 0 along `dims` */
    unsigned dims;       /* the indices choose along these */
    int count;
    ingot_tensor indices[INGOT_MAX_RANK]; /* they broadcast to `picked` */
    ingot_axis axes[INGOT_MAX_RANK];      /* what each of them indexes */
} ingot_indexing;

/* Whole slices along `dim`, as in index_select. The index's dimensions take the place of `dim`. */
bool ingot_index_slices(ingot_call *c, ingot_indexing *out, const ingot_tensor *tensor, int dim,
                        const ingot_tensor *index);

/* One element for each of the index's, as in gather. */
bool ingot_index_elements(ingot_call *c, ingot_indexing *out, const ingot_tensor *tensor, int dim,
                          const ingot_tensor *index);

/* NumPy's advanced indexing, by a list of integer tensors and Nones. */
bool ingot_index_advanced(ingot_call *c, ingot_indexing *out, const ingot_tensor *tensor,
                          const ingot_arg *list);

/* Within a node: the offset of the picked element, for a part (ingot_any_part) of `picked`. */
ingot_value ingot_picked_offset(ingot_call *c, const ingot_indexing *indexing);

/* Joins views that differ only in where they start, as a batch of `data[i]` does, in one gather
 * whose plan does not depend on the positions. False, with nothing done, for any other pieces. */
bool ingot_gather_pieces(ingot_call *c, const ingot_tensor *out, const ingot_arg *pieces, int dim);

#endif
