#include "backends/metal/product.h"

#include "base/error.h"

/* `rows` and `columns` are the factor's, however it is stored. */
static objc_id new_matrices(const ingot_gpu_dispatch *work, const ingot_gpu_matrices *place,
                            int64_t rows, int64_t columns)
{
    const ingot_gpu_product *product = work->arguments;
    int64_t stored_rows = place->is_transposed ? columns : rows;
    int64_t matrix_stride =
        product->count > 1 ? place->matrix_stride : stored_rows * place->row_stride;
    objc_id layout = INGOT_SEND(ingot_objc.find_class("MPSMatrixDescriptor"), describe_matrices,
                                stored_rows, place->is_transposed ? rows : columns, product->count,
                                place->row_stride * sizeof(float), matrix_stride * sizeof(float),
                                MPSDataTypeFloat32);
    if (!layout)
        return NULL;
    objc_id blank = INGOT_SEND(ingot_objc.find_class("MPSMatrix"), alloc);
    return INGOT_SEND(blank, init_matrices, (objc_id)work->buffers[place->binding],
                      place->offset * sizeof(float), layout);
}

ingot_error *ingot_metal_multiply(objc_id device, objc_id batch, const ingot_gpu_dispatch *work)
{
    const ingot_gpu_product *p = work->arguments;
    objc_id left = new_matrices(work, &p->left, p->m, p->k);
    objc_id right = new_matrices(work, &p->right, p->k, p->n);
    objc_id result = new_matrices(work, &p->result, p->m, p->n);
    objc_id blank = INGOT_SEND(ingot_objc.find_class("MPSMatrixMultiplication"), alloc);
    objc_id kernel = INGOT_SEND(blank, init_product, device, p->left.is_transposed,
                                p->right.is_transposed, p->m, p->n, p->k, 1, 0);
    bool is_whole = left && right && result && kernel;
    if (is_whole)
        INGOT_SEND(kernel, encode_product, batch, left, right, result);
    INGOT_SEND(kernel, release);
    INGOT_SEND(result, release);
    INGOT_SEND(right, release);
    INGOT_SEND(left, release);
    return is_whole ? NULL
                    : ingot_error_new(INGOT_ERROR_ENGINE, "Metal could not set up its own matmul");
}
