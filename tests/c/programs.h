/* programs.h: short ways to record small programs through the builder. */
#ifndef INGOT_TESTS_PROGRAMS_H
#define INGOT_TESTS_PROGRAMS_H

#include "check.h"
#include "tape/record.h"

#define SHAPE(...)                                                         \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]) \
    {                                                                      \
        __VA_ARGS__                                                        \
    }

/* Starts ingot on the CPU engine with one more setting, if `name` is not NULL, and real threads. */
void start_ingot(const char *name, const char *value);

/* Checks that no buffer and no memory is left. */
void stop_ingot(void);

ingot_stats current_stats(void);
int64_t launches(void);

/* Contiguous, without a value. */
ingot_tensor tensor_of(ingot_dtype dtype, int rank, const int64_t *sizes);

/* Float32 values in [0.5, 1.5), the same for the same seed. */
ingot_tensor noise(unsigned seed, int rank, const int64_t *sizes);
ingot_tensor indices(int count, const int64_t *values);

ingot_tensor view(ingot_tensor base, int64_t offset, int rank, const int64_t *sizes,
                  const int64_t *strides);
const float *floats(ingot_tensor tensor); /* from the start of its buffer */
void drop(ingot_tensor tensor);
void drop_all(const ingot_tensor *tensors, size_t count);
#define DROP(...)                           \
    drop_all((ingot_tensor[]){__VA_ARGS__}, \
             sizeof((ingot_tensor[]){__VA_ARGS__}) / sizeof(ingot_tensor))

/* Takes the lock and begins a node; `end_op` or `try_op` records it. */
ingot_builder *begin_op(const char *name, int rank, const int64_t *sizes, unsigned reduced);
ingot_error *try_op(ingot_builder *b, bool *recorded);
void end_op(ingot_builder *b);

/* The inputs broadcast to `out`. Each returns `out`. */
ingot_tensor fill_into(ingot_tensor out, double value);
ingot_tensor unary_into(ingot_tensor out, ingot_opcode primitive, ingot_tensor x);
ingot_tensor binary_into(ingot_tensor out, ingot_opcode primitive, ingot_tensor x, ingot_tensor y);
ingot_tensor scalar_into(ingot_tensor out, ingot_opcode primitive, ingot_tensor x, double y);

/* A new tensor, with size 1 in the reduced dimensions. */
ingot_tensor reduced(ingot_opcode primitive, ingot_tensor x, unsigned dims);
ingot_tensor like(ingot_tensor x);

#endif
