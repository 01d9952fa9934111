/* unrolled.c: a kind that is unrolled reaches the GPU as loops and matmuls, and needs no kernel. */
#include "backends/gpu/kind.h"
#include "nodes/stream.h"

static ingot_answer rewrite(ingot_engine *gpu, const ingot_job *job, bool runs)
{
    ingot_answer answer = INGOT_UNABLE;
    ingot_error_free(ingot_unroll(gpu, job->routine, runs, &answer)); /* the CPU says why */
    return answer;
}

const ingot_gpu_kind ingot_gpu_unrolled = {.rewrite = rewrite};
