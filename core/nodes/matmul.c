/* matmul.c: the node of a batch of matrix products. engine/job.h has its sizes and operands. */
#include "nodes/matmul.h"

#include "base/dtype.h"
#include "base/numeric.h"
#include "nodes/kind.h"
#include "nodes/staging.h"

void ingot_record_matmul(ingot_builder *b, const ingot_tensor *out, const ingot_tensor *x,
                         const ingot_tensor *y)
{
    const int64_t sizes[] = {out->sizes[0], out->sizes[1], out->sizes[2], x->sizes[2]};
    const ingot_tensor *tensors[] = {out, x, y};
    static const int rows[] = {INGOT_MATMUL_M, INGOT_MATMUL_M, INGOT_MATMUL_K};
    static const int columns[] = {INGOT_MATMUL_N, INGOT_MATMUL_K, INGOT_MATMUL_N};
    ingot_begin(b, INGOT_MATMUL_RANK, sizes, 0);
    bool widens = ingot_is_half(x->dtype) && out->dtype == INGOT_F32;
    if ((!ingot_is_float(out->dtype) && !ingot_is_complex(out->dtype)) || x->dtype != y->dtype ||
        (x->dtype != out->dtype && !widens))
        ingot_decline(b);
    for (int t = 0; t < INGOT_MATMUL_OPERANDS && ingot_builder_ok(b); t++) {
        const ingot_tensor *tensor = tensors[t];
        if (tensor->rank != 3 || tensor->sizes[0] != sizes[0] ||
            tensor->sizes[1] != sizes[rows[t]] || tensor->sizes[2] != sizes[columns[t]] ||
            b->points == 0)
            ingot_decline(b);
        ingot_use *use = ingot_stage_operand(b, tensor, t == INGOT_MATMUL_OUT);
        if (use)
            memcpy(use->layout.strides, tensor->strides, 3 * sizeof *tensor->strides);
    }
    if (ingot_builder_ok(b))
        ingot_stage_node(b, INGOT_KIND_MATMUL, NULL, (ingot_hash){0});
}

bool ingot_is_skinny(const ingot_gemm *gemm)
{
    enum { MOST_VECTORS = 8, SHORTEST_SIDE = 64, FEWEST_ELEMENTS = 1 << 16 };
    enum { MOST_TERMS = 1 << 14 }; /* which float32 adds up well enough */
    const int64_t *strides = gemm->n < gemm->m ? gemm->a.strides : gemm->b.strides;
    const int64_t side = ingot_greatest(gemm->m, gemm->n);
    return gemm->dtype == INGOT_F32 && ingot_least(gemm->m, gemm->n) <= MOST_VECTORS &&
           ingot_least(side, gemm->k) >= SHORTEST_SIDE && gemm->k <= MOST_TERMS &&
           side >= FEWEST_ELEMENTS / gemm->k && (strides[1] == 1 || strides[2] == 1);
}

static double multiply_adds(const ingot_node *node)
{
    return (double)ingot_volume(INGOT_MATMUL_RANK, node->sizes, INGOT_ALL_DIMS) *
           (ingot_is_complex(node->uses[0].dtype) ? 4 : 1);
}

static int64_t result_elements(const ingot_node *node)
{
    return ingot_volume(INGOT_MATMUL_K, node->sizes, INGOT_ALL_DIMS);
}

const ingot_kind_info ingot_matmul_kind = {.multiply_adds = multiply_adds,
                                           .epilogue_points = result_elements};
