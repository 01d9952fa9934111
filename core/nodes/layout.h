/* layout.h: shapes, views, and the strides that PyTorch's CPU kernels give their results. */
#ifndef INGOT_NODES_LAYOUT_H
#define INGOT_NODES_LAYOUT_H

#include "base/numeric.h"
#include "ingot.h"

/* Numbered as c10::MemoryFormat. */
typedef enum {
    INGOT_CONTIGUOUS,
    INGOT_PRESERVE,
    INGOT_CHANNELS_LAST,
    INGOT_CHANNELS_LAST_3D,
} ingot_format;

static inline unsigned ingot_first_dims(int count)
{
    return count >= 32 ? ~0U : count > 0 ? (1U << count) - 1 : 0;
}

static inline int64_t ingot_numel(const ingot_tensor *tensor)
{
    return ingot_volume(tensor->rank, tensor->sizes, INGOT_ALL_DIMS);
}

bool ingot_has_shape(const ingot_tensor *tensor, int rank, const int64_t *sizes);

static inline bool ingot_same_shape(const ingot_tensor *a, const ingot_tensor *b)
{
    return ingot_has_shape(a, b->rank, b->sizes);
}

/* Grows `shape` so that `tensor` broadcasts to it. False if they disagree. */
bool ingot_broadcast(ingot_tensor *shape, const ingot_tensor *tensor);
bool ingot_broadcasts_to(const ingot_tensor *tensor, const ingot_tensor *shape);

/* Whether some dimension repeats one element. */
bool ingot_is_expanded(const ingot_tensor *tensor);

/* Whether its elements are one run of memory, in any order. */
bool ingot_is_dense(const ingot_tensor *tensor);

/* As Tensor.is_contiguous(memory_format). */
bool ingot_is_in_format(const ingot_tensor *tensor, ingot_format format);

/* The channels-last format that tensors of this rank can have, or else the contiguous one. */
ingot_format ingot_channels_last_for(int rank);

/* As Tensor.suggest_memory_format. */
ingot_format ingot_suggest_format(const ingot_tensor *tensor);

/* Meta tensors */

ingot_tensor ingot_contiguous(ingot_dtype dtype, int rank, const int64_t *sizes);

/* As empty_like. The format must suit the rank. */
ingot_tensor ingot_like(const ingot_tensor *tensor, ingot_dtype dtype, ingot_format format);

/* Sets the strides of `meta` as TensorIterator does for inputs that broadcast to it. */
void ingot_follow_inputs(ingot_tensor *meta, const ingot_tensor *const *inputs, int count);

/* Views */

/* Inserts a dimension of size 1 and stride 0 at each of `dims`, which count in the result. */
ingot_tensor ingot_unsqueeze(const ingot_tensor *tensor, unsigned dims);

/* Drops `dims`, keeping their first element. */
ingot_tensor ingot_squeeze(const ingot_tensor *tensor, unsigned dims);

/* As Tensor.expand, to a shape that it broadcasts to. */
ingot_tensor ingot_expand(const ingot_tensor *tensor, const ingot_tensor *shape);

ingot_tensor ingot_narrow(const ingot_tensor *tensor, int dim, int64_t start, int64_t length);
ingot_tensor ingot_transpose(const ingot_tensor *tensor, int a, int b);

/* A vector, as a tensor of `rank` dimensions that runs along `dim`. */
static inline ingot_tensor ingot_along(const ingot_tensor *vector, int dim, int rank)
{
    return ingot_unsqueeze(vector, ingot_first_dims(rank) & ~(1U << dim));
}

#endif
