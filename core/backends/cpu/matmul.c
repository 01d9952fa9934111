/* matmul.c: hands a matmul to our kernel or the host's, and has a plain one for what neither takes.
 */
#include "backends/cpu/cpu.h"
#include "backends/cpu/product/contraction.h"
#include "backends/cpu/program.h"
#include "backends/cpu/simd/simd.h"
#include "base/dtype.h"
#include "base/runtime.h"
#include "base/threads.h"

enum { RUN = 64 }; /* terms of a row that are converted at a time */

/* One part of `count` elements, as doubles. */
static void load_run(const ingot_gemm *gemm, const char *at, int64_t stride, int count, int part,
                     double *out)
{
    bool complex = ingot_is_complex(gemm->dtype);
    for (int i = 0; i < count; i++) {
        const char *element = at + i * stride * ingot_dtype_size(gemm->dtype);
        if (gemm->dtype == INGOT_F16)
            out[i] = v_first_f32(v_load_f16(element, 0, 1));
        else if (gemm->dtype == INGOT_BF16)
            out[i] = v_first_f32(v_load_bf16(element, 0, 1));
        else if (ingot_value_type(gemm->dtype) == INGOT_F32)
            out[i] = ((const float *)element)[complex ? part : 0];
        else
            out[i] = ((const double *)element)[complex ? part : 0];
    }
}

static void store_part(ingot_dtype dtype, char *element, int part, double value)
{
    if (dtype == INGOT_F16)
        v_store_f16(element, 1, 1, v_splat_f32((float)value));
    else if (dtype == INGOT_BF16)
        v_store_bf16(element, 1, 1, v_splat_f32((float)value));
    else if (ingot_value_type(dtype) == INGOT_F32)
        ((float *)element)[part] = (float)value;
    else
        ((double *)element)[part] = value;
}

static char *element_of(const ingot_gemm *gemm, const ingot_matrices *matrices, int64_t batch,
                        int64_t row, int64_t column)
{
    const int64_t *strides = matrices->strides;
    return (char *)matrices->data + (batch * strides[0] + row * strides[1] + column * strides[2]) *
                                        ingot_dtype_size(gemm->dtype);
}

static void multiply_one(const ingot_gemm *gemm, int64_t batch, int64_t row, int64_t column)
{
    int parts = ingot_is_complex(gemm->dtype) ? 2 : 1;
    double sums[2] = {0, 0};
    for (int64_t k = 0; k < gemm->k; k += RUN) {
        int count = (int)(gemm->k - k < RUN ? gemm->k - k : RUN);
        double a[2][RUN];
        double b[2][RUN];
        for (int p = 0; p < parts; p++) {
            load_run(gemm, element_of(gemm, &gemm->a, batch, row, k), gemm->a.strides[2], count, p,
                     a[p]);
            load_run(gemm, element_of(gemm, &gemm->b, batch, k, column), gemm->b.strides[1], count,
                     p, b[p]);
        }
        for (int p = 0; p < parts; p++)
            for (int q = 0; q < parts; q++)
                for (int i = 0; i < count; i++)
                    sums[p ^ q] += (p & q ? -a[p][i] : a[p][i]) * b[q][i];
    }
    for (int p = 0; p < parts; p++)
        store_part(gemm->dtype, element_of(gemm, &gemm->out, batch, row, column), p, sums[p]);
}

static void multiply_rows(void *context, int64_t begin, int64_t end)
{
    const ingot_gemm *gemm = context;
    for (int64_t row = begin; row < end; row++)
        for (int64_t column = 0; column < gemm->n; column++)
            multiply_one(gemm, row / gemm->m, row % gemm->m, column);
}

ingot_error *ingot_cpu_gemm(const ingot_gemm *gemm)
{
    if (ingot_cpu_has_better_skinny_product(gemm))
        return ingot_multiply_skinny(ingot_isa_detect(), gemm);
    if (ingot_cpu_has_better_product(gemm)) {
        const ingot_contraction contraction = ingot_contraction_of(gemm);
        return ingot_contract(&contraction);
    }
    if (ingot_rt.host.gemm)
        return ingot_rt.host.gemm(gemm);
    ingot_parallel_for(gemm->batch * gemm->m, multiply_rows, (void *)gemm);
    return NULL;
}

ingot_error *ingot_cpu_matmul(const ingot_routine *matmul)
{
    ingot_gemm gemm = {.dtype = matmul->dtype,
                       .batch = matmul->sizes[INGOT_MATMUL_BATCH],
                       .m = matmul->sizes[INGOT_MATMUL_M],
                       .n = matmul->sizes[INGOT_MATMUL_N],
                       .k = matmul->sizes[INGOT_MATMUL_K]};
    ingot_matrices *matrices[] = {&gemm.out, &gemm.a, &gemm.b};
    for (int i = 2; i >= 0; i--) {
        ingot_error *err =
            ingot_memory_for_host(matmul->memories[i], i ? INGOT_READ : INGOT_OVERWRITE);
        if (err)
            return err;
        matrices[i]->data = (char *)matmul->memories[i]->host +
                            matmul->layouts[i].offset * ingot_dtype_size(matmul->dtype);
        memcpy(matrices[i]->strides, matmul->layouts[i].strides, sizeof matrices[i]->strides);
    }
    return ingot_cpu_gemm(&gemm);
}
