#include "programs.h"

#include <pthread.h>

#include "base/dtype.h"
#include "base/numeric.h"
#include "base/runtime.h"

enum { THREADS = 3 };

typedef struct {
    void (*body)(void *, int64_t, int64_t);
    void *context;
    int64_t begin, end;
} share;

static void *run_share(void *given)
{
    const share *own = given;
    if (own->begin < own->end)
        own->body(own->context, own->begin, own->end);
    return NULL;
}

static void parallel_for(int64_t count, void (*body)(void *, int64_t, int64_t), void *context)
{
    share shares[THREADS];
    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; t++) {
        shares[t] = (share){body, context, count * t / THREADS, count * (t + 1) / THREADS};
        CHECK(pthread_create(&threads[t], NULL, run_share, &shares[t]) == 0);
    }
    for (int t = 0; t < THREADS; t++)
        pthread_join(threads[t], NULL);
}

static int thread_count(void)
{
    return THREADS;
}

void start_ingot(const char *name, const char *value)
{
    setenv("INGOT_ENGINE", "cpu", 1);
    if (name)
        setenv(name, value, 1);
    CHECK_OK(ingot_init(&(ingot_host){.parallel_for = parallel_for, .thread_count = thread_count}));
    if (name)
        unsetenv(name);
}

void stop_ingot(void)
{
    CHECK(current_stats().pending_nodes == 0);
    ingot_shutdown();
    CHECK(current_stats().live_buffers == 0);
    CHECK(current_stats().bytes_reserved == 0);
}

ingot_stats current_stats(void)
{
    ingot_stats stats;
    ingot_get_stats(&stats);
    return stats;
}

int64_t launches(void)
{
    return current_stats().kernels_launched[INGOT_ENGINE_CPU];
}

ingot_tensor tensor_of(ingot_dtype dtype, int rank, const int64_t *sizes)
{
    ingot_tensor tensor = {.dtype = dtype, .rank = rank};
    memcpy(tensor.sizes, sizes, (size_t)rank * sizeof *sizes);
    int64_t count = 1;
    for (int d = rank - 1; d >= 0; d--) {
        tensor.strides[d] = count;
        count *= tensor.sizes[d];
    }
    CHECK_OK(ingot_buffer_create((size_t)(count * ingot_dtype_size(dtype)), &tensor.buffer));
    return tensor;
}

ingot_tensor like(ingot_tensor x)
{
    return tensor_of(x.dtype, x.rank, x.sizes);
}

ingot_tensor noise(unsigned seed, int rank, const int64_t *sizes)
{
    ingot_tensor tensor = tensor_of(INGOT_F32, rank, sizes);
    void *data = NULL;
    CHECK_OK(ingot_buffer_map(tensor.buffer, INGOT_OVERWRITE, &data));
    int64_t count = ingot_volume(rank, sizes, INGOT_ALL_DIMS);
    for (int64_t i = 0; i < count; i++) {
        seed = seed * 1664525U + 1013904223U;
        ((float *)data)[i] = 0.5F + (float)(seed >> 8) / (1 << 24);
    }
    return tensor;
}

ingot_tensor indices(int count, const int64_t *values)
{
    ingot_tensor tensor = tensor_of(INGOT_I64, SHAPE(count, 1));
    void *data = NULL;
    CHECK_OK(ingot_buffer_map(tensor.buffer, INGOT_OVERWRITE, &data));
    memcpy(data, values, (size_t)count * sizeof *values);
    return tensor;
}

ingot_tensor view(ingot_tensor base, int64_t offset, int rank, const int64_t *sizes,
                  const int64_t *strides)
{
    base.offset = offset;
    base.rank = rank;
    memcpy(base.sizes, sizes, (size_t)rank * sizeof *sizes);
    memcpy(base.strides, strides, (size_t)rank * sizeof *strides);
    return base;
}

const float *floats(ingot_tensor tensor)
{
    void *data = NULL;
    CHECK_OK(ingot_buffer_map(tensor.buffer, INGOT_READ, &data));
    return data;
}

void drop(ingot_tensor tensor)
{
    ingot_buffer_release(tensor.buffer);
}

void drop_all(const ingot_tensor *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        drop(tensors[i]);
}

ingot_builder *begin_op(const char *name, int rank, const int64_t *sizes, unsigned reduced)
{
    static ingot_builder builder;
    ingot_lock();
    ingot_builder_start(&builder, name, NULL);
    ingot_begin(&builder, rank, sizes, reduced);
    return &builder;
}

ingot_error *try_op(ingot_builder *b, bool *recorded)
{
    ingot_outcome outcome = {.count = 0};
    ingot_end(b);
    ingot_error *err = ingot_tape_record(b, &outcome);
    ingot_unlock();
    *recorded = outcome.recorded;
    return err;
}

void end_op(ingot_builder *b)
{
    bool recorded = false;
    CHECK_OK(try_op(b, &recorded));
    CHECK(recorded);
}

static ingot_builder *begin_into(ingot_tensor out, ingot_opcode opcode)
{
    return begin_op(ingot_opcodes[opcode].name, out.rank, out.sizes, 0);
}

static ingot_tensor end_into(ingot_builder *b, ingot_tensor out, ingot_value value)
{
    ingot_store(b, &out, value);
    end_op(b);
    return out;
}

ingot_tensor fill_into(ingot_tensor out, double value)
{
    ingot_builder *b = begin_into(out, INGOT_CONST);
    return end_into(b, out, ingot_const(b, out.dtype, value));
}

ingot_tensor unary_into(ingot_tensor out, ingot_opcode primitive, ingot_tensor x)
{
    ingot_builder *b = begin_into(out, primitive);
    return end_into(b, out, ingot_unary(b, primitive, ingot_load(b, &x)));
}

ingot_tensor binary_into(ingot_tensor out, ingot_opcode primitive, ingot_tensor x, ingot_tensor y)
{
    ingot_builder *b = begin_into(out, primitive);
    ingot_value first = ingot_load(b, &x);
    return end_into(b, out, ingot_binary(b, primitive, first, ingot_load(b, &y)));
}

ingot_tensor scalar_into(ingot_tensor out, ingot_opcode primitive, ingot_tensor x, double y)
{
    ingot_builder *b = begin_into(out, primitive);
    ingot_value first = ingot_load(b, &x);
    return end_into(b, out, ingot_binary(b, primitive, first, ingot_param(b, x.dtype, y)));
}

ingot_tensor reduced(ingot_opcode primitive, ingot_tensor x, unsigned dims)
{
    int64_t sizes[INGOT_MAX_RANK];
    for (int d = 0; d < x.rank; d++)
        sizes[d] = dims >> d & 1 ? 1 : x.sizes[d];
    ingot_tensor out = tensor_of(x.dtype, x.rank, sizes);
    ingot_builder *b = begin_op("reduce", x.rank, x.sizes, dims);
    return end_into(b, out, ingot_reduce(b, primitive, ingot_load(b, &x)));
}
