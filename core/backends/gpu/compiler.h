/* compiler.h: builds kernels on a thread of its own, so that waiting for one is a choice and has a
 * timeout. Used under the lock. */
#ifndef INGOT_GPU_COMPILER_H
#define INGOT_GPU_COMPILER_H

#include <stdatomic.h>

#include "backends/gpu/driver.h"

typedef struct ingot_gpu_compiler ingot_gpu_compiler;

/* The compiler owns it from `submit` until `done` is set. */
typedef struct ingot_build {
    const char *source;
    atomic_bool done;
    ingot_gpu_program *program;
    int max_group_size;
    ingot_error *error;
    struct ingot_build *next;
} ingot_build;

ingot_error *ingot_gpu_compiler_start(const ingot_gpu_driver *driver, ingot_gpu_device *device,
                                      ingot_gpu_compiler **out);
void ingot_gpu_compiler_submit(ingot_gpu_compiler *compiler, ingot_build *build);

/* True while one build has passed the timeout. */
bool ingot_gpu_compiler_is_stuck(ingot_gpu_compiler *compiler);

/* Returns when the build is done, the compiler is stuck, or the user presses Ctrl-C. */
void ingot_gpu_compiler_await(ingot_gpu_compiler *compiler, const ingot_build *build);

/* Takes a build back, done or not. False if the compiler is stuck in it. */
bool ingot_gpu_compiler_withdraw(ingot_gpu_compiler *compiler, ingot_build *build);

/* Every build has been withdrawn. False if the thread still uses the device. */
bool ingot_gpu_compiler_stop(ingot_gpu_compiler *compiler);

#endif
