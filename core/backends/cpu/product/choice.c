/* choice.c: which products and convolutions run on our kernels, and not on the host's.
 *
 * The rule looks at sizes and at what the host is built on. A race would make the bits of a seeded
 * run depend on timing. */
#include "backends/cpu/cpu.h"
#include "backends/cpu/product/convolution.h"
#include "backends/cpu/program.h"
#include "base/numeric.h"
#include "base/runtime.h"
#include "nodes/matmul.h"

enum {
    LONG_SIDE = 128,
    FEWEST_VECTORS = 5,
    FEWEST_TERMS = 10,
    MUCH_WORK = 1 << 19, /* multiply-adds */
    FEWEST_CHANNELS = 4,
    MANY_TAPS = 25,
};

/* MKL uses AVX-512 on Intel's processors only. */
static bool is_mkl_held_back(unsigned libraries)
{
#ifdef __x86_64__
    return (libraries & INGOT_HOST_MKL) && __builtin_cpu_is("amd") &&
           ingot_isa_detect() == &ingot_isa_avx512;
#else
    (void)libraries;
    return false;
#endif
}

bool ingot_cpu_has_better_product(const ingot_gemm *gemm)
{
    if (gemm->dtype != INGOT_F32 || !ingot_rt.host.gemm)
        return gemm->dtype == INGOT_F32;
    int64_t side = gemm->batch > 1 ? LONG_SIDE / 4 : LONG_SIDE;
    double work = (double)gemm->m * (double)gemm->n * (double)gemm->k;
    bool is_large = (gemm->k >= side && ingot_greatest(gemm->m, gemm->n) >= side) ||
                    (gemm->k >= FEWEST_TERMS && work >= MUCH_WORK && gemm->batch == 1);
    return is_large && ingot_least(gemm->m, gemm->n) >= FEWEST_VECTORS &&
           is_mkl_held_back(ingot_host_libraries());
}

bool ingot_cpu_has_better_skinny_product(const ingot_gemm *gemm)
{
    if (!ingot_is_skinny(gemm))
        return false;
    unsigned libraries = ingot_host_libraries();
    return libraries &&
           (!(libraries & INGOT_HOST_ACCELERATE) || ingot_least(gemm->m, gemm->n) < FEWEST_VECTORS);
}

/* oneDNN moves its operands into blocked layouts, which a plain product never repays. It has quick
 * kernels for the gradients of only the smallest depthwise filters. */
static bool beats_onednn(ingot_kind kind, const ingot_convolution *conv)
{
    int64_t taps = ingot_volume(conv->spatial_rank, conv->weight.sizes + 2, INGOT_ALL_DIMS);
    if (conv->transposed)
        return false;
    if (conv->groups == 1)
        return taps == 1 && conv->weight.sizes[1] >= FEWEST_CHANNELS;
    return kind == INGOT_KIND_CONVOLUTION_BACKWARD && conv->spatial_rank == 2 &&
           taps >= MANY_TAPS && ingot_depthwise_suits(conv);
}

bool ingot_cpu_has_better_convolution(const ingot_routine *routine)
{
    if (routine->kind != INGOT_KIND_CONVOLUTION && routine->kind != INGOT_KIND_CONVOLUTION_BACKWARD)
        return false;
    unsigned libraries = ingot_host_libraries();
    if (routine->dtype != INGOT_F32 || !libraries)
        return false;
    const ingot_convolution *conv = routine->call->details;
    if (ingot_winograd_suits(conv))
        return true;
    if (libraries & INGOT_HOST_ONEDNN)
        return beats_onednn(routine->kind, conv);
    /* The host makes one product for each group, of patches that it stores. */
    if (conv->groups > 1)
        return true;
    bool finds_fine =
        conv->transposed ? routine->kind == INGOT_KIND_CONVOLUTION : conv->of_input.buffer != NULL;
    return !(libraries & INGOT_HOST_ACCELERATE) &&
           (!finds_fine || conv->weight.sizes[1] >= FEWEST_CHANNELS);
}
