/* test_placement.c: where `auto` sends the steps of training, given what Apple GPUs are reported to
 * cost. The device is imaginary and computes nothing, and neither does the host's matmul. */
#include "nodes/layout.h"
#include "scene.h"

/* A wait of 200 microseconds and one memory for both sides. The CPU's matrix unit is fast, so the
 * GPU has only three times its rate. */
static const ingot_costs apple = {
    .cpu = {.launch = 0.3e-6, .byte = 1 / 60e9, .operation = 1 / 150e9, .multiply_add = 1 / 500e9},
    .gpu = {.launch = 5e-6,
            .wait = 200e-6,
            .byte = 1 / 90e9,
            .operation = 1 / 1200e9,
            .multiply_add = 1 / 1500e9,
            .copy = 0.5e-6}};

static int dummy;
static int64_t in_flight, times_idle;

static ingot_error *open_device(ingot_gpu_device **out)
{
    static ingot_gpu_device device = {{.name = "imaginary",
                                       .share_alignment = 4096,
                                       .max_buffer_bytes = SIZE_MAX,
                                       .group_memory_bytes = 32 << 10,
                                       .max_argument_bytes = 4096,
                                       .max_bindings = 30,
                                       .max_group_size = 1024}};
    *out = &device;
    return NULL;
}

// NOLINTBEGIN(misc-unused-parameters): an imaginary device has no use for them
#pragma GCC diagnostic ignored "-Wunused-parameter"
static void close_device(ingot_gpu_device *device)
{
}

static ingot_error *allocate(ingot_gpu_device *device, void *host, size_t bytes,
                             ingot_gpu_buffer **out)
{
    *out = (ingot_gpu_buffer *)&dummy;
    return NULL;
}

static void release(ingot_gpu_device *device, ingot_gpu_buffer *buffer)
{
}

static ingot_error *upload(ingot_gpu_device *device, ingot_gpu_buffer *buffer, const void *host,
                           size_t bytes)
{
    return NULL;
}

static ingot_error *download(ingot_gpu_device *device, ingot_gpu_buffer *buffer, void *host,
                             size_t bytes)
{
    return NULL;
}

static ingot_error *build(ingot_gpu_device *device, const char *source, ingot_gpu_program **out,
                          int *max_group_size)
{
    *out = (ingot_gpu_program *)&dummy;
    *max_group_size = 1024;
    return NULL;
}

static void unload(ingot_gpu_device *device, ingot_gpu_program *program)
{
}

static ingot_error *dispatch(ingot_gpu_device *device, const ingot_gpu_dispatch *work)
{
    return NULL;
}

static ingot_error *commit(ingot_gpu_device *device)
{
    in_flight++;
    return NULL;
}

static ingot_error *finish(ingot_gpu_device *device, double timeout_s, bool *finished)
{
    times_idle += --in_flight == 0;
    *finished = true;
    return NULL;
}

static ingot_error *skip_gemm(const ingot_gemm *gemm)
{
    return NULL;
}
// NOLINTEND(misc-unused-parameters)

static void start_with(ingot_costs costs, bool mirrors)
{
    static const ingot_gpu_driver imaginary = {&ingot_dialect_metal,
                                               open_device,
                                               close_device,
                                               allocate,
                                               release,
                                               upload,
                                               download,
                                               build,
                                               unload,
                                               dispatch,
                                               commit,
                                               finish};
    setenv("INGOT_ENGINE", "cpu", 1);
    setenv("INGOT_TIER", "interpreter", 1);
    CHECK_OK(ingot_init(&(ingot_host){.gemm = skip_gemm}));
    ingot_engine *gpu = NULL;
    ingot_gpu_options options = {INGOT_ENGINE_METAL, &imaginary, .awaits_builds = true,
                                 .skips_trials = true, .lossless = mirrors};
    CHECK_OK(ingot_registry_attach(&options, &costs, &gpu));
}

/* Written by the host, though its pages are never touched. */
static ingot_tensor host_matrix(ingot_dtype dtype, int64_t rows, int64_t columns)
{
    ingot_tensor matrix = ingot_contiguous(dtype, SHAPE(rows, columns));
    void *data = NULL;
    CHECK_OK(
        ingot_buffer_create((size_t)(rows * columns * ingot_dtype_size(dtype)), &matrix.buffer));
    CHECK_OK(ingot_buffer_map(matrix.buffer, INGOT_OVERWRITE, &data));
    return keep(matrix);
}

static ingot_tensor product(ingot_tensor x, ingot_tensor y)
{
    return CALL("mm", tensor_arg(x), tensor_arg(y));
}

static ingot_tensor flipped(ingot_tensor x)
{
    return ingot_transpose(&x, 0, 1);
}

enum { LAYERS = 4 };

/* Forward, backward and an update, then one number is read. */
static void train(const ingot_tensor *weights, int64_t rows)
{
    int mark = kept_count();
    ingot_tensor inputs[LAYERS + 1] = {host_matrix(weights[0].dtype, rows, weights[0].sizes[0])};
    for (int l = 0; l < LAYERS; l++)
        inputs[l + 1] = CALL("tanh", tensor_arg(product(inputs[l], weights[l])));
    ingot_tensor grad = inputs[LAYERS];
    for (int l = LAYERS - 1; l >= 0; l--) {
        grad = CALL("tanh_backward", tensor_arg(grad), tensor_arg(inputs[l + 1]));
        ingot_tensor step = product(flipped(inputs[l]), grad);
        grad = product(grad, flipped(weights[l]));
        CALL("sub_.Tensor", tensor_arg(weights[l]), tensor_arg(step), int_arg(1));
    }
    ingot_tensor loss = CALL("sum", tensor_arg(grad), (ingot_arg){.kind = INGOT_ARG_NONE});
    ingot_buffer_retain(loss.buffer);
    let_go_since(mark);
    flush_without_waiting();
    element(&loss, 0);
    ingot_buffer_release(loss.buffer);
}

/* The GPU's share of the launches of the last step. */
static double gpu_share(ingot_dtype dtype, int64_t rows, int64_t width, int64_t hidden, int steps)
{
    ingot_tensor weights[LAYERS];
    for (int l = 0; l < LAYERS; l++)
        weights[l] = host_matrix(dtype, l % 2 ? hidden : width, l % 2 ? width : hidden);
    for (int step = 1; step < steps; step++)
        train(weights, rows);
    int64_t gpu = launches_on(INGOT_ENGINE_METAL);
    int64_t cpu = launches_on(INGOT_ENGINE_CPU);
    train(weights, rows);
    gpu = launches_on(INGOT_ENGINE_METAL) - gpu;
    cpu = launches_on(INGOT_ENGINE_CPU) - cpu;
    clear_scene();
    return (double)gpu / (double)(gpu + cpu);
}

/* In one plan, large products lead into float64, which the device lacks. */
static void a_plan_is_divided(void)
{
    ingot_tensor x = host_matrix(INGOT_F32, 2048, 2048);
    ingot_tensor tall = host_matrix(INGOT_F32, 2048, 32);
    ingot_tensor wide = host_matrix(INGOT_F64, 2048, 32);
    int64_t gpu = launches_on(INGOT_ENGINE_METAL);
    int64_t cpu = launches_on(INGOT_ENGINE_CPU);
    ingot_tensor result =
        CALL("mul.Tensor", tensor_arg(product(product(x, x), tall)), tensor_arg(wide));
    element(&result, 0);
    CHECK(launches_on(INGOT_ENGINE_METAL) > gpu && launches_on(INGOT_ENGINE_CPU) > cpu);
    clear_scene();
}

/* Each product is written over the memory that the one before it has read. */
static void a_chain_keeps_the_gpu_busy(void)
{
    ingot_tensor weights = host_matrix(INGOT_F32, 1024, 1024);
    ingot_tensor x = host_matrix(INGOT_F32, 3072, 1024);
    int64_t idle = times_idle;
    int64_t cpu = launches_on(INGOT_ENGINE_CPU);
    for (int i = 0; i < 20; i++) {
        ingot_tensor old = x;
        x = product(x, weights);
        let_go(&old);
        flush_without_waiting();
    }
    CHECK(launches_on(INGOT_ENGINE_CPU) == cpu && times_idle == idle);
    clear_scene();
    CHECK_OK(ingot_synchronize());
}

/* Whether the GPU is chosen to negate 48 MiB, in place or into new memory. */
static bool negates_on_gpu(bool in_place)
{
    ingot_tensor x = host_matrix(INGOT_F32, 4096, 3072);
    int64_t gpu = launches_on(INGOT_ENGINE_METAL);
    CALL(in_place ? "neg_" : "neg", tensor_arg(x));
    CHECK_OK(ingot_synchronize());
    clear_scene();
    return launches_on(INGOT_ENGINE_METAL) > gpu;
}

int main(void)
{
    start_with(apple, false);
    a_chain_keeps_the_gpu_busy();
    CHECK(negates_on_gpu(false) && !negates_on_gpu(true)); /* the journal's copy would cost more */
    CHECK(gpu_share(INGOT_F32, 128, 108, 64, 3) == 0);     /* tabular */
    CHECK(gpu_share(INGOT_F32, 4096, 768, 3072, 1) > 0.9); /* BERT's feed-forward layers */
    CHECK(gpu_share(INGOT_F32, 128, 108, 64, 3) == 0);
    CHECK(gpu_share(INGOT_F64, 512, 256, 512, 1) == 0);
    a_plan_is_divided();
    stop();

    /* Over a slow bus, the weights move once they have been used often enough to pay for it. */
    ingot_costs discrete = apple;
    discrete.gpu = (ingot_rates){5e-6, 20e-6, 1 / 900e9, 1 / 9000e9, 1 / 9000e9, 10e-6, 1 / 4e9};
    start_with(discrete, false);
    CHECK(gpu_share(INGOT_F32, 8, 1024, 1024, 1) == 0);
    CHECK(gpu_share(INGOT_F32, 8, 1024, 1024, 12) > 0.9);
    stop();

    /* Where every result is copied back, only much arithmetic pays for that. */
    start_with(discrete, true);
    CHECK(gpu_share(INGOT_F32, 8, 1024, 1024, 12) < 0.5);
    CHECK(gpu_share(INGOT_F32, 2048, 4096, 4096, 2) > 0.5);
    stop();
    return 0;
}
