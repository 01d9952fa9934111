/* test_convolution.c: the GPU's kernels for a convolution and its derivative, against the CPU's
 * decomposition into patches and matmuls. */
#include "injector.h"
#include "nodes/layout.h"

static const double summing = 3e-5;

typedef struct {
    int rank;
    int64_t images, inputs, outputs, groups;
    int64_t space[3], taps[3], stride[3], padding[3], dilation[3], output_padding[3];
    bool transposed, channels_last;
    ingot_dtype dtype;
} layer;

enum { PLAIN, STRIDED, SKIPPING, TRANSPOSED, DEPTHWISE, GROUPED, LINE, VOLUME, LONG, HALF, LAYERS };

static const layer layers[] = {
    [PLAIN] = {2, 1, 2, 67, 1, {8, 9}, {3, 3}, {1, 1}, {1, 1}, .dilation = {1, 1}},
    [STRIDED] = {2, 2, 30, 6, 1, {5, 7}, {3, 4}, {2, 3}, {1, 2}, {1, 2}, .channels_last = true},
    /* Some of its inputs meet no tap, and some phases have no position. */
    [SKIPPING] = {2, 1, 131, 5, 1, {2, 9}, {1, 2}, {3, 4}, {0, 0}, .dilation = {1, 2}},
    [TRANSPOSED] =
        {2, 2, 6, 10, 2, {4, 3}, {3, 2}, {2, 2}, {1, 0}, {1, 1}, {1, 0}, .transposed = true},
    [DEPTHWISE] = {2, 3, 5, 5, 5, {13, 14}, {3, 3}, {1, 1}, {1, 1}, .dilation = {1, 1}},
    [GROUPED] = {2, 3, 3, 6, 3, {14, 13}, {3, 2}, {2, 1}, {1, 0}, {1, 3}, .channels_last = true},
    [LINE] = {1, 2, 7, 9, 1, {23}, {5}, {2}, {4}, .dilation = {3}},
    [VOLUME] = {3, 1, 2, 5, 1, {3, 4, 5}, {2, 3, 2}, {1, 2, 2}, {0, 1, 1}, .dilation = {2, 1, 1}},
    /* The weight's gradient is summed in parts. */
    [LONG] = {2, 3, 2, 5, 1, {20, 19}, {2, 1}, {1, 1}, {1, 0}, .dilation = {1, 1}},
    [HALF] = {2, 3, 2, 5, 1, {20, 19}, {2, 1}, {1, 1}, {1, 0}, {1, 1}, .dtype = INGOT_F16},
};

/* A view into the middle of a larger tensor. */
static ingot_tensor drawn(const layer *l, int64_t outer, int64_t channels, const int64_t *space)
{
    int64_t sizes[INGOT_MAX_RANK] = {outer + 1, channels};
    memcpy(sizes + 2, space, (size_t)l->rank * sizeof *space);
    ingot_tensor whole = random_tensor(l->dtype ? l->dtype : INGOT_F32, -1, 1, 2 + l->rank, sizes);
    ingot_tensor view =
        ingot_like(&whole, whole.dtype, l->channels_last ? INGOT_CHANNELS_LAST : INGOT_CONTIGUOUS);
    view.buffer = whole.buffer;
    return ingot_narrow(&view, 0, 1, outer);
}

#define SETTINGS(l)                                                      \
    ints_arg((l)->rank, (l)->stride), ints_arg((l)->rank, (l)->padding), \
        ints_arg((l)->rank, (l)->dilation), int_arg((l)->transposed),    \
        ints_arg((l)->rank, (l)->output_padding), int_arg((l)->groups)

typedef struct {
    ingot_tensor input, weight, output;
} applied;

static applied apply(const layer *l, bool has_bias, bool has_infinity)
{
    use_routines_on_gpu();
    applied a = {.input = drawn(l, l->images, l->inputs, l->space)};
    a.weight = l->transposed ? drawn(l, l->inputs, l->outputs / l->groups, l->taps)
                             : drawn(l, l->outputs, l->inputs / l->groups, l->taps);
    if (has_infinity) {
        void *data = NULL;
        CHECK_OK(ingot_buffer_map(a.weight.buffer, INGOT_UPDATE, &data));
        ((float *)data)[a.weight.offset] = INFINITY;
    }
    ingot_arg bias = {.kind = INGOT_ARG_NONE};
    if (has_bias)
        bias = tensor_arg(random_tensor(a.input.dtype, -1, 1, SHAPE(l->outputs)));
    a.output = CALL("convolution", tensor_arg(a.input), tensor_arg(a.weight), bias, SETTINGS(l));
    return a;
}

static void derive(const layer *l, const applied *a, int of_input, int of_weight, int of_bias)
{
    ingot_tensor grad = drawn(l, l->images, l->outputs, a->output.sizes + 2);
    CALL("convolution_backward", tensor_arg(grad), tensor_arg(a->input), tensor_arg(a->weight),
         ints_arg(SHAPE(l->outputs)), SETTINGS(l), ints_arg(SHAPE(of_input, of_weight, of_bias)));
}

static void with_gradients(int number)
{
    applied a = apply(&layers[number], true, false);
    derive(&layers[number], &a, 1, 1, 1);
}

static void with_some_gradients(int wanted)
{
    applied a = apply(&layers[LINE], true, false);
    derive(&layers[LINE], &a, wanted & 1, wanted >> 1 & 1, wanted >> 2);
}

/* It spoils the outputs that it meets padding for, but only the inputs' gradients that it reaches.
 */
static void with_an_infinite_weight(int number)
{
    const layer *l = &layers[number];
    applied a = apply(l, true, true);
    derive(l, &a, 1, 0, 0);
}

static int64_t launches_of_scene;

static void with_activation(int number)
{
    applied a = apply(&layers[number], false, false);
    int64_t before = launches_on(tested_engine);
    CALL("relu", tensor_arg(a.output));
    let_go(&a.output);
    CHECK_OK(ingot_synchronize());
    launches_of_scene = launches_on(tested_engine) - before;
}

int main(void)
{
    require_engine();
    inject((injection){.cores = 2});
    CHECK_OK(start());
    for (int number = 0; number < LAYERS; number++)
        COMPARE(with_gradients, number, summing);
    COMPARE(with_some_gradients, 2, summing);
    COMPARE(with_some_gradients, 5, summing);
    COMPARE(with_an_infinite_weight, LINE, summing);
    COMPARE(with_an_infinite_weight, DEPTHWISE, summing);
    COMPARE(with_activation, STRIDED, summing);
    CHECK(launches_of_scene == 1);
    COMPARE(with_activation, DEPTHWISE, summing);
    CHECK(launches_of_scene == 1);
    CHECK(ingot_gpu_uses_simd_matrix(ingot_registry_gpu()) ==
          (tested_engine == INGOT_ENGINE_METAL));
    compare_after_failure(with_an_infinite_weight, LINE, summing);
    compare_after_failure(with_gradients, LONG, summing);
    stop();
    return 0;
}
