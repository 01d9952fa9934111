/* widened.c: a matmul of half types with an f32 result, through f32 copies of blocks of its
 * factors. */
#include "backends/cpu/cpu.h"
#include "base/dtype.h"
#include "base/numeric.h"
#include "engine/builtin.h"

enum { BLOCK_ELEMENTS = 4 << 20, FEWEST_VECTORS = 64 };

typedef struct {
    ingot_engine *engine;
    ingot_routine routine;
    int64_t sizes[INGOT_MATMUL_RANK];
    ingot_memory *memories[INGOT_MATMUL_OPERANDS];
    ingot_layout layouts[INGOT_MATMUL_OPERANDS];
} block;

/* Copies a factor of the block from `source`, in the order in which that lies in memory. */
static ingot_error *widen(block *k, const ingot_routine *matmul, int factor, ingot_layout source)
{
    int64_t sizes[] = {k->sizes[INGOT_MATMUL_BATCH],
                       k->sizes[factor == INGOT_MATMUL_A ? INGOT_MATMUL_M : INGOT_MATMUL_K],
                       k->sizes[factor == INGOT_MATMUL_A ? INGOT_MATMUL_K : INGOT_MATMUL_N]};
    int inner = source.strides[1] == 1 && source.strides[2] != 1 ? 1 : 2;
    int outer = 3 - inner;
    int64_t area = sizes[1] * sizes[2];
    k->layouts[factor] = (ingot_layout){0, {area, 1, 1}};
    k->layouts[factor].strides[outer] = sizes[inner];

    int64_t box[] = {sizes[0], sizes[outer], sizes[inner]};
    if (source.strides[outer] == box[2] * source.strides[inner]) {
        box[1] = 1;
        box[2] = area;
    }
    const ingot_layout layouts[] = {
        {0, {area, box[2], 1}},
        {source.offset, {source.strides[0], source.strides[outer], source.strides[inner]}}};
    ingot_launch copy = {.sizes = box,
                         .memories =
                             (ingot_memory *[]){k->memories[factor], matmul->memories[factor]},
                         .overwritten = 1,
                         .layouts = layouts};
    ingot_error *err =
        ingot_builtin_cast(INGOT_F32, matmul->dtype, source.strides[inner] == 1, &copy.kernel);
    return err ? err : ingot_engine_run(k->engine, &(ingot_job){.launch = &copy});
}

static ingot_layout moved(ingot_layout layout, int64_t batch, int64_t row, int64_t column)
{
    layout.offset +=
        batch * layout.strides[0] + row * layout.strides[1] + column * layout.strides[2];
    return layout;
}

/* `most` is the sizes of a whole block. */
static ingot_error *multiply_batch(block *k, const ingot_routine *matmul, const int64_t *most,
                                   int64_t batch)
{
    const int64_t *whole = matmul->sizes;
    const ingot_layout *layouts = matmul->layouts;
    ingot_error *err = NULL;
    for (int64_t n = 0; n < whole[INGOT_MATMUL_N] && !err; n += most[INGOT_MATMUL_N]) {
        k->sizes[INGOT_MATMUL_N] = ingot_least(most[INGOT_MATMUL_N], whole[INGOT_MATMUL_N] - n);
        err = widen(k, matmul, INGOT_MATMUL_B, moved(layouts[INGOT_MATMUL_B], batch, 0, n));
        for (int64_t m = 0; m < whole[INGOT_MATMUL_M] && !err; m += most[INGOT_MATMUL_M]) {
            k->sizes[INGOT_MATMUL_M] = ingot_least(most[INGOT_MATMUL_M], whole[INGOT_MATMUL_M] - m);
            k->layouts[INGOT_MATMUL_OUT] = moved(layouts[INGOT_MATMUL_OUT], batch, m, n);
            if (n == 0 || most[INGOT_MATMUL_M] < whole[INGOT_MATMUL_M])
                err = widen(k, matmul, INGOT_MATMUL_A, moved(layouts[INGOT_MATMUL_A], batch, m, 0));
            err = err ? err : ingot_cpu_matmul(&k->routine);
        }
    }
    return err;
}

ingot_error *ingot_cpu_matmul_widened(ingot_engine *engine, const ingot_routine *matmul)
{
    const int64_t *whole = matmul->sizes;
    int64_t depth = whole[INGOT_MATMUL_K];
    int64_t vectors = ingot_greatest(BLOCK_ELEMENTS / depth, FEWEST_VECTORS);
    int64_t most[] = {1, ingot_least(whole[INGOT_MATMUL_M], vectors),
                      ingot_least(whole[INGOT_MATMUL_N], vectors)};
    int64_t longer = ingot_greatest(most[INGOT_MATMUL_M], most[INGOT_MATMUL_N]);
    most[INGOT_MATMUL_BATCH] = ingot_least(whole[INGOT_MATMUL_BATCH], vectors / longer);

    block k = {engine, *matmul, .sizes[INGOT_MATMUL_K] = depth};
    k.routine.dtype = INGOT_F32;
    k.routine.sizes = k.sizes;
    k.routine.memories = k.memories;
    k.routine.layouts = k.layouts;
    k.memories[INGOT_MATMUL_OUT] = matmul->memories[INGOT_MATMUL_OUT];
    ingot_error *err = NULL;
    for (int factor = INGOT_MATMUL_A; factor <= INGOT_MATMUL_B && !err; factor++) {
        int64_t count = most[factor == INGOT_MATMUL_A ? INGOT_MATMUL_M : INGOT_MATMUL_N];
        err = ingot_memory_acquire((size_t)(most[0] * count * depth) * sizeof(float),
                                   &k.memories[factor]);
    }
    for (int64_t batch = 0; batch < whole[INGOT_MATMUL_BATCH] && !err; batch += most[0]) {
        k.sizes[INGOT_MATMUL_BATCH] = ingot_least(most[0], whole[INGOT_MATMUL_BATCH] - batch);
        err = multiply_batch(&k, matmul, most, batch);
    }
    ingot_memory_release(k.memories[INGOT_MATMUL_A]);
    ingot_memory_release(k.memories[INGOT_MATMUL_B]);
    return err;
}
