/* kernels.c: times general kernels on the engine that INGOT_ENGINE names, once they are tuned.
 * versus.py runs it beside a peer.
 *
 * Usage: kernels EDGE [CASE...]. Most cases work on EDGE by EDGE floats. Each line of output is a
 * name, the median seconds of one call, and the sum of the magnitudes of the first result. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "backends/gpu/tuner.h"
#include "backends/registry.h"
#include "ingot.h"

enum { ROUNDS = 5, MOST_HELD = 64, NARROW = 256 };

static const double round_s = 0.03;

static int64_t edge;
static ingot_tensor x, y, z, w, vector, indexes;
static ingot_buffer *held[MOST_HELD];
static int held_count;

static void check(ingot_error *err)
{
    if (err) {
        fprintf(stderr, "%s\n", ingot_error_message(err));
        exit(1);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* The same numbers as versus.py's. */
static ingot_tensor make(ingot_dtype dtype, int64_t count, int64_t step, int64_t modulus)
{
    ingot_tensor made = {.dtype = dtype, .rank = 1, .sizes = {count}, .strides = {1}};
    void *data = NULL;
    check(ingot_buffer_create((size_t)count * (dtype == INGOT_I64 ? 8 : 4), &made.buffer));
    check(ingot_buffer_map(made.buffer, INGOT_OVERWRITE, &data));
    for (int64_t i = 0; i < count; i++) {
        if (dtype == INGOT_I64)
            ((int64_t *)data)[i] = i * step % modulus;
        else
            ((float *)data)[i] = (float)(i * step % modulus) / (float)modulus - 0.25F;
    }
    return made;
}

/* The first elements of a tensor, as a matrix. */
static ingot_tensor shaped(ingot_tensor tensor, int64_t rows, int64_t columns)
{
    return (ingot_tensor){tensor.buffer, tensor.dtype, 2, 0, {rows, columns}, {columns, 1}};
}

static ingot_tensor flipped(ingot_tensor m)
{
    return (ingot_tensor){
        m.buffer, m.dtype, 2, 0, {m.sizes[1], m.sizes[0]}, {m.strides[1], m.strides[0]}};
}

#define T(value) ((ingot_arg){.kind = INGOT_ARG_TENSOR, .tensor = (value)})
#define F(value) \
    ((ingot_arg){.kind = INGOT_ARG_NUMBER, .number = {.dtype = INGOT_F64, .real = (value)}})
#define I(value) \
    ((ingot_arg){.kind = INGOT_ARG_NUMBER, .number = {INGOT_I64, false, (value), (value), 0}})
#define LIST(value) ((ingot_arg){.kind = INGOT_ARG_INTS, .count = 1, .ints = (int64_t[]){value}})
#define NONE ((ingot_arg){.kind = INGOT_ARG_NONE})
#define OP(name, ...) \
    op(name, (ingot_arg[]){__VA_ARGS__}, sizeof((ingot_arg[]){__VA_ARGS__}) / sizeof(ingot_arg))

static ingot_tensor op(const char *name, const ingot_arg *args, int count)
{
    ingot_outcome outcome;
    check(ingot_op_call(ingot_op_find(name), args, count, &outcome));
    if (!outcome.recorded)
        check(ingot_error_new(INGOT_ERROR_VALUE, "%s has no lowering for this call", name));
    for (int r = 0; r < outcome.count; r++)
        if (outcome.results[r].kind == INGOT_RESULT_NEW)
            held[held_count++] = outcome.results[r].tensor.buffer;
    return outcome.results[0].kind == INGOT_RESULT_NEW ? outcome.results[0].tensor : args[0].tensor;
}

static ingot_tensor add(void)
{
    return OP("add.Tensor", T(x), T(y), I(1));
}

static ingot_tensor chain(void)
{
    ingot_tensor line = OP("add.Tensor", T(OP("mul.Tensor", T(x), T(y))), T(vector), I(1));
    return OP("mul.Tensor", T(OP("tanh", T(line))), T(x));
}

/* The first step of Adam each time, on parameters y with moments z and w. */
static ingot_tensor adam(void)
{
    OP("lerp_.Scalar", T(z), T(x), F(0.1));
    OP("addcmul_", T(OP("mul_.Tensor", T(w), F(0.999))), T(x), T(x), F(0.001));
    ingot_tensor root = OP("div.Tensor", T(OP("sqrt", T(w))), F(sqrt(0.001)));
    return OP("addcdiv_", T(y), T(z), T(OP("add.Tensor", T(root), F(1e-8), I(1))), F(-1e-3 / 0.1));
}

static ingot_tensor transpose(void)
{
    return OP("clone", T(flipped(x)), I(0));
}

static ingot_tensor sum_all(void)
{
    return OP("sum", T(x), NONE);
}

static ingot_tensor sum_rows(void)
{
    return OP("sum.dim_IntList", T(x), LIST(1), I(0), NONE);
}

static ingot_tensor sum_columns(void)
{
    return OP("sum.dim_IntList", T(x), LIST(0), I(0), NONE);
}

static ingot_tensor argmax(void)
{
    return OP("argmax", T(x), I(1), I(0));
}

static ingot_tensor narrow(ingot_tensor tensor)
{
    return shaped(tensor, edge * edge / NARROW, NARROW);
}

static ingot_tensor softmax(void)
{
    return OP("_softmax", T(narrow(x)), I(1), I(0));
}

static ingot_tensor layer_norm(void)
{
    return OP("native_layer_norm", T(x), LIST(edge), T(vector), T(vector), F(1e-5));
}

static ingot_tensor gather(void)
{
    return OP("index_select", T(x), I(0), T(indexes));
}

static ingot_tensor scatter_add(void)
{
    return OP("index_add_", T(y), I(0), T(indexes), T(x), I(1));
}

static ingot_tensor matmul(void)
{
    return OP("mm", T(shaped(x, edge / 2, edge / 2)), T(shaped(y, edge / 2, edge / 2)));
}

static ingot_tensor linear_relu(void)
{
    ingot_tensor bias = vector;
    bias.sizes[0] = NARROW;
    return OP("relu", T(OP("addmm", T(bias), T(narrow(x)), T(flipped(shaped(y, NARROW, NARROW))),
                           I(1), I(1))));
}

static ingot_tensor weight_gradient(void)
{
    return OP("mm", T(flipped(narrow(x))), T(narrow(y)));
}

/* 3 by 3, on images of 32 by 32. */
static ingot_tensor convolution(void)
{
    enum { CHANNELS = 64, SIDE = 32 };
    const int64_t area = (int64_t)SIDE * SIDE;
    const int64_t image = CHANNELS * area;
    ingot_tensor images = {x.buffer, INGOT_F32, 4,
                           .sizes = {edge * edge / 4 / image, CHANNELS, SIDE, SIDE},
                           .strides = {image, area, SIDE, 1}};
    ingot_tensor weight = {y.buffer, INGOT_F32, 4, .sizes = {CHANNELS, CHANNELS, 3, 3},
                           .strides = {(int64_t)CHANNELS * 9, 9, 3, 1}};
    return OP("convolution", T(images), T(weight), NONE, LIST(1), LIST(1), LIST(1), I(0), LIST(0),
              I(1));
}

static const struct {
    const char *name;
    ingot_tensor (*run)(void);
} cases[] = {
#define CASE(name) {#name, name}
    CASE(add),        CASE(chain),       CASE(adam),   CASE(transpose),   CASE(sum_all),
    CASE(sum_rows),   CASE(sum_columns), CASE(argmax), CASE(softmax),     CASE(layer_norm),
    CASE(gather),     CASE(scatter_add), CASE(matmul), CASE(linear_relu), CASE(weight_gradient),
    CASE(convolution)};

/* Leaves just the result held, and waits for it. */
static ingot_tensor call(ingot_tensor (*run)(void))
{
    ingot_tensor result = run();
    ingot_buffer_retain(result.buffer);
    while (held_count)
        ingot_buffer_release(held[--held_count]);
    check(ingot_synchronize());
    return result;
}

static double magnitude(ingot_tensor result)
{
    void *data = NULL;
    check(ingot_buffer_map(result.buffer, INGOT_READ, &data));
    bool whole = result.dtype == INGOT_I64;
    double sum = 0;
    for (size_t i = 0; i < ingot_buffer_size(result.buffer) / (whole ? 8 : 4); i++)
        sum += whole ? (double)((int64_t *)data)[i] : fabsf(((float *)data)[i]);
    ingot_buffer_release(result.buffer);
    return sum;
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_seconds(ingot_tensor (*run)(void))
{
    double seconds[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        int calls = 0;
        double start = now();
        for (; !calls || now() - start < round_s; calls++)
            ingot_buffer_release(call(run).buffer);
        seconds[round] = (now() - start) / calls;
    }
    qsort(seconds, ROUNDS, sizeof *seconds, by_size);
    return seconds[ROUNDS / 2];
}

static void measure(const char *name, ingot_tensor (*run)(void))
{
    x = shaped(make(INGOT_F32, edge * edge, 7919, 10007), edge, edge);
    y = shaped(make(INGOT_F32, edge * edge, 4409, 9973), edge, edge);
    vector = make(INGOT_F32, edge, 37, 101);
    indexes = make(INGOT_I64, edge, 389, edge / 2 + 1);
    z = OP("zeros_like", T(x), NONE, NONE, NONE, NONE, NONE);
    w = OP("zeros_like", T(x), NONE, NONE, NONE, NONE, NONE);
    held_count = 0;
    double checksum = magnitude(call(run));
    while (ingot_registry_gpu() && ingot_tuner_is_busy(ingot_registry_gpu()))
        ingot_buffer_release(call(run).buffer);
    printf("%s %.6g %.9g\n", name, median_seconds(run), checksum);
    ingot_buffer *inputs[] = {x.buffer, y.buffer,      z.buffer,
                              w.buffer, vector.buffer, indexes.buffer};
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
        ingot_buffer_release(inputs[i]);
}

/* With no host at all, a convolution would be decomposed. */
static ingot_error *refuse_op(int op, const ingot_arg *args, int count, const ingot_tensor *results,
                              int result_count)
{
    (void)args, (void)count, (void)results, (void)result_count;
    return ingot_error_new(INGOT_ERROR_ENGINE, "the GPU declined %s", ingot_op_name(op));
}

int main(int argc, char **argv)
{
    edge = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    if (edge < 2 * (int64_t)NARROW || edge % NARROW) {
        fprintf(stderr, "usage: kernels EDGE [CASE...], where EDGE is a multiple of %d above it\n",
                NARROW);
        return 2;
    }
    check(ingot_init(&(ingot_host){.run_op = refuse_op}));
    ingot_budget_for_tuning.share = 1;
    ingot_budget_for_tuning.work = ingot_budget_for_tuning.jobs = 0;
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        bool wanted = argc == 2;
        for (int a = 2; a < argc; a++)
            wanted |= strcmp(argv[a], cases[c].name) == 0;
        if (wanted)
            measure(cases[c].name, cases[c].run);
    }
    ingot_stats stats;
    ingot_get_stats(&stats);
    if (stats.kernels_launched[INGOT_ENGINE_CPU])
        fprintf(stderr, "%lld launches ran on the CPU\n",
                (long long)stats.kernels_launched[INGOT_ENGINE_CPU]);
    ingot_shutdown();
    return 0;
}
