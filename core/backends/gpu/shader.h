/* shader.h: one variant of a kernel on a device, which is printed, built and given a trial. */
#ifndef INGOT_GPU_SHADER_H
#define INGOT_GPU_SHADER_H

#include "backends/gpu/compiler.h"
#include "backends/gpu/gpu.h"
#include "backends/gpu/kind.h"
#include "backends/gpu/queue.h"
#include "backends/gpu/tuner.h"

typedef enum { INGOT_SHADER_BUILDING, INGOT_SHADER_READY, INGOT_SHADER_REFUSED } ingot_shader_state;

typedef struct ingot_shader {
    ingot_variant variant;
    ingot_shader_state state;
    ingot_source source;
    ingot_hash key; /* of its trial's result in the cache */
    ingot_build build;
    int binding_count;
    uint64_t read_bindings; /* by its kernel: bit b, if binding b's old contents matter */
    ingot_point_work point_work;
    struct ingot_shader *next;
} ingot_shader;

struct ingot_gpu {
    ingot_engine engine;
    ingot_gpu_options options;
    ingot_queue queue;
    ingot_gpu_compiler *compiler;
    ingot_shader *routines; /* with no epilogue; every other shader is listed in its kernel */
    ingot_tuner tuner;
    bool has_simd_matrix, has_simd_folds;
    bool warned_of_compiler, warned_of_dispatch;
};

/* The kind's own choice. It also lists the job's memories by binding. */
ingot_variant ingot_gpu_choose_variant(const ingot_gpu *gpu, const ingot_job *job,
                                       ingot_memory *memories[INGOT_GPU_MAX_BINDINGS]);

/* Finds or makes the shader, and tries it once it is built. Sets *out if INGOT_TAKEN. */
ingot_answer ingot_shader_get(ingot_gpu *gpu, const ingot_job *job, const ingot_variant *variant,
                              ingot_shader **out);

/* Queues a built shader, with a variant's `spread`. `memories` are by binding. After an error
 * nothing has been written; one of INGOT_ERROR_MEMORY's kind is no fault of the device. */
ingot_error *ingot_shader_run(ingot_gpu *gpu, const ingot_shader *shader, int spread,
                              const ingot_job *job, ingot_memory *const *memories);

void ingot_shaders_free(ingot_gpu *gpu, ingot_shader *list);

/* How a kernel differed from the CPU engine. It is good if `count` is 0. */
typedef struct {
    int64_t count, total;
    double expected, actual; /* the first number that differs */
} ingot_trial_result;

/* Runs the shader and the CPU engine on made-up jobs like `model`, and compares them. An error
 * means that they could not be compared. */
ingot_error *ingot_shader_try(ingot_gpu *gpu, const ingot_shader *shader, const ingot_job *model,
                              ingot_trial_result *out);

#endif
