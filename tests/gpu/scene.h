/* scene.h: small programs for the GPU tests, and running each on both engines.
 *
 * The engine is the one that INGOT_ENGINE names, or OpenCL. */
#ifndef INGOT_TESTS_SCENE_H
#define INGOT_TESTS_SCENE_H

#include "../c/check.h"
#include "backends/gpu/gpu.h"
#include "backends/registry.h"
#include "base/dtype.h"
#include "tape/record.h"

#define SHAPE(...)                                                         \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]) \
    {                                                                      \
        __VA_ARGS__                                                        \
    }

extern ingot_engine_id tested_engine;
extern int warning_count;
extern char last_warning[2048];
extern bool (*is_interrupted)(void); /* the host's callback; may be NULL */

/* Reads INGOT_ENGINE. If that engine is absent, says so and ends the program with success. */
void require_engine(void);

/* As ingot_init, with a host that counts warnings. */
ingot_error *start(void);

/* Releases every tensor and shuts down. Nothing may be left allocated. */
void stop(void);

/* Tensors live until the next `clear_scene`. Their values are seeded, and uniform in a range. */
ingot_tensor random_tensor(ingot_dtype dtype, double low, double high, int rank,
                           const int64_t *sizes);
ingot_tensor listed_tensor(ingot_dtype dtype, const double *values, int rank, const int64_t *sizes);
ingot_tensor keep(ingot_tensor tensor); /* takes over one that an op made */
void let_go(const ingot_tensor *tensor);
int kept_count(void);
void let_go_since(int count);
void clear_scene(void);

/* The builder that `record` ends. Tensors must be made before it begins. */
ingot_builder *begin_node(int rank, const int64_t *sizes, unsigned reduced);
void record(void);

ingot_arg tensor_arg(ingot_tensor tensor);
ingot_arg int_arg(int64_t value);
ingot_arg ints_arg(int count, const int64_t *ints);
ingot_tensor call_op(const char *name, int count,
                     const ingot_arg *args); /* its first result, if new */
#define CALL(name, ...)                                                   \
    call_op(name, sizeof((ingot_arg[]){__VA_ARGS__}) / sizeof(ingot_arg), \
            (ingot_arg[]){__VA_ARGS__})

ingot_tensor last_result(int index); /* of the latest call */

/* Runs all that is pending, and leaves the GPU at work on it. */
void flush_without_waiting(void);

/* Element `index` of the buffer, as real numbers. */
double element(const ingot_tensor *tensor, int64_t index);

struct ingot_queue *gpu_queue(void);

/* Lowers the bound on the work of one batch, so that small launches are cut. */
void limit_batches(double work);

uint64_t failures_on_gpu(void); /* of batches, whether or not anything was lost */
int64_t launches_on(ingot_engine_id engine);

/* Runs `scene` on the CPU engine and on the GPU, and compares every element of every tensor, to
 * `tolerance` times (1 + its size) for f32, and in proportion for other floats.
 * Returns how many launches of the second run were left to the CPU. */
int64_t run_on_both(void (*scene)(int), int variant, double tolerance);

/* For the start of a scene. The CPU's run decomposes convolution and attention, as it does with no
 * host. The GPU's run has a host, whose kernels fail the test. */
void use_routines_on_gpu(void);

/* As run_on_both, where all must run on the GPU with no warning. */
void compare(const char *name, void (*scene)(int), int variant, double tolerance);
#define COMPARE(scene, variant, tolerance) compare(#scene, scene, variant, tolerance)

#endif
