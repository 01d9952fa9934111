/* split_k.c: a matmul in parts (see parts.h). k is cut into slices, which are one batch. */
#include "backends/gpu/gpu.h"
#include "backends/gpu/matmul.h"
#include "backends/gpu/parts.h"
#include "base/dtype.h"
#include "base/numeric.h"

enum { SHORTEST_SLICE = 256 };

/* A matmul with arrays of its own, which can be changed. */
typedef struct {
    ingot_routine routine;
    int64_t sizes[INGOT_GPU_MATMUL_RANK];
    ingot_memory *memories[INGOT_MATMUL_OPERANDS];
    ingot_layout layouts[INGOT_MATMUL_OPERANDS];
} matmul_copy;

/* The copy's whole k is 0. */
static void copy_matmul(const ingot_routine *matmul, matmul_copy *out)
{
    *out = (matmul_copy){.routine = *matmul};
    out->routine.sizes = memcpy(out->sizes, matmul->sizes, INGOT_MATMUL_RANK * sizeof(int64_t));
    out->routine.layouts = memcpy(out->layouts, matmul->layouts, sizeof out->layouts);
    out->routine.memories = out->memories;
    for (int o = 0; o < INGOT_MATMUL_OPERANDS; o++)
        out->memories[o] = matmul->memories[o];
}

static int64_t slice_count(const ingot_gpu_facts *facts, const ingot_routine *matmul)
{
    const int64_t *sizes = matmul->sizes;
    if (sizes[INGOT_MATMUL_BATCH] > 1 || ingot_is_complex(matmul->dtype))
        return 1;
    int edge = ingot_few_vectors(matmul) ? INGOT_MATMUL_SPAN : ingot_tiles[INGOT_TILE_MEDIUM].edge;
    int64_t groups = ingot_wanted_threads(facts) / INGOT_GPU_GROUP / 2;
    int64_t tiles =
        ingot_divide_up(sizes[INGOT_MATMUL_M], edge) * ingot_divide_up(sizes[INGOT_MATMUL_N], edge);
    int64_t slices = ingot_least(groups / tiles, sizes[INGOT_MATMUL_K] / SHORTEST_SLICE);
    return slices >= INGOT_FEWEST_PARTS ? slices : 1;
}

static ingot_answer offer_whole(ingot_engine *gpu, const ingot_job *job, bool runs)
{
    matmul_copy whole;
    copy_matmul(job->routine, &whole);
    return ingot_gpu_offer(gpu, &(ingot_job){job->launch, &whole.routine, job->drops_result}, runs);
}

static ingot_answer offer_slices(ingot_engine *gpu, const ingot_routine *matmul,
                                 int64_t most_slices, bool runs)
{
    int64_t whole_k = matmul->sizes[INGOT_MATMUL_K];
    int64_t k = ingot_divide_up(whole_k, most_slices);
    int64_t slices = ingot_divide_up(whole_k, k);
    int64_t area = matmul->sizes[INGOT_MATMUL_M] * matmul->sizes[INGOT_MATMUL_N];
    matmul_copy sliced;
    copy_matmul(matmul, &sliced);
    sliced.sizes[INGOT_MATMUL_BATCH] = slices;
    sliced.sizes[INGOT_MATMUL_K] = k;
    sliced.sizes[INGOT_MATMUL_WHOLE_K] = whole_k;
    sliced.layouts[INGOT_MATMUL_OUT].strides[0] = area;
    sliced.layouts[INGOT_MATMUL_A].strides[0] = k * matmul->layouts[INGOT_MATMUL_A].strides[2];
    sliced.layouts[INGOT_MATMUL_B].strides[0] = k * matmul->layouts[INGOT_MATMUL_B].strides[1];
    return ingot_offer_in_parts(gpu, &sliced.routine, area, slices, runs);
}

ingot_answer ingot_split_k(ingot_engine *gpu, const ingot_job *job, bool runs)
{
    int64_t slices = slice_count(ingot_gpu_get_facts(gpu), job->routine);
    if (slices == 1)
        return offer_whole(gpu, job, runs);
    if (job->launch)
        return INGOT_UNABLE;
    /* There may be no memory for the parts. */
    ingot_answer answer = offer_slices(gpu, job->routine, slices, runs);
    return answer == INGOT_UNABLE ? offer_whole(gpu, job, runs) : answer;
}

/* Other engines have one k for a whole batch, so the last slice is a job of its own. */
ingot_error *ingot_split_k_run(ingot_engine *engine, const ingot_routine *matmul)
{
    int64_t whole_k = matmul->sizes[INGOT_MATMUL_WHOLE_K];
    matmul_copy part;
    copy_matmul(matmul, &part);
    const ingot_job job = {.routine = &part.routine};
    if (!whole_k)
        return ingot_engine_run(engine, &job);
    int64_t full_slices = --part.sizes[INGOT_MATMUL_BATCH];
    ingot_error *err = full_slices ? ingot_engine_run(engine, &job) : NULL;
    part.sizes[INGOT_MATMUL_BATCH] = 1;
    part.sizes[INGOT_MATMUL_K] = whole_k - full_slices * matmul->sizes[INGOT_MATMUL_K];
    for (int o = 0; o < INGOT_MATMUL_OPERANDS; o++)
        part.layouts[o].offset += full_slices * part.layouts[o].strides[0];
    return err ? err : ingot_engine_run(engine, &job);
}
