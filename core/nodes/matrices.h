/* matrices.h: what the decompositions into matmuls share. Half types compute in f32. */
#ifndef INGOT_NODES_MATRICES_H
#define INGOT_NODES_MATRICES_H

#include "base/dtype.h"
#include "nodes/builder.h"
#include "nodes/layout.h"

/* A contiguous temporary, in the type that `dtype` computes in. */
static inline ingot_tensor ingot_scratch(ingot_builder *b, ingot_dtype dtype, int rank,
                                         const int64_t *sizes)
{
    return ingot_new_tensor(b, ingot_value_type(dtype), rank, sizes, NULL);
}

/* Another shape for a contiguous tensor. */
static inline ingot_tensor ingot_reshaped(const ingot_tensor *tensor, int rank,
                                          const int64_t *sizes)
{
    ingot_tensor view = ingot_contiguous(tensor->dtype, rank, sizes);
    view.buffer = tensor->buffer;
    view.offset = tensor->offset;
    return view;
}

/* A contiguous tensor as `batch` matrices of `rows` rows. */
static inline ingot_tensor ingot_as_matrices(const ingot_tensor *tensor, int64_t batch,
                                             int64_t rows)
{
    return ingot_reshaped(tensor, 3, (int64_t[]){batch, rows, ingot_numel(tensor) / batch / rows});
}

static inline void ingot_copy_real(ingot_builder *b, const ingot_tensor *target,
                                   const ingot_tensor *source)
{
    ingot_begin(b, target->rank, target->sizes, 0);
    ingot_store(b, target, ingot_load(b, source));
    ingot_end(b);
}

/* Contiguous and in the computing type: a copy unless it is so already. */
static inline ingot_tensor ingot_packed(ingot_builder *b, const ingot_tensor *tensor)
{
    if (!ingot_is_half(tensor->dtype) && ingot_is_in_format(tensor, INGOT_CONTIGUOUS))
        return *tensor;
    ingot_tensor copy = ingot_scratch(b, tensor->dtype, tensor->rank, tensor->sizes);
    ingot_copy_real(b, &copy, tensor);
    return copy;
}

/* Copies a contiguous tensor into one with as many elements. */
static inline void ingot_unpack(ingot_builder *b, const ingot_tensor *target, ingot_tensor source)
{
    source = ingot_reshaped(&source, target->rank, target->sizes);
    ingot_copy_real(b, target, &source);
}

static inline ingot_tensor ingot_flipped(ingot_tensor matrices)
{
    return ingot_transpose(&matrices, 1, 2);
}

static inline ingot_tensor ingot_product(ingot_builder *b, ingot_tensor x, ingot_tensor y)
{
    ingot_tensor out =
        ingot_scratch(b, x.dtype, 3, (int64_t[]){x.sizes[0], x.sizes[1], y.sizes[2]});
    ingot_record_matmul(b, &out, &x, &y);
    return out;
}

#endif
