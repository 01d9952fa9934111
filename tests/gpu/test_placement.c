/* test_placement.c: where `auto` sends the steps of training, given what Apple GPUs are reported to
 * cost. The device is imaginary and computes nothing, and neither does the host's matmul. */
#include "base/runtime.h"
#include "exec/stopwatch.h"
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

/* What work takes on an imaginary clock, whatever its price. */
static struct {
    double now, dispatch_s, gemm_s, host_op_s;
    int host_ops;
    bool is_deterministic;
} world;

static double read_clock(void)
{
    return world.now;
}

static bool is_deterministic(void)
{
    return world.is_deterministic;
}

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
    world.now += world.dispatch_s;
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
    world.now += world.gemm_s;
    return NULL;
}

static ingot_error *skip_op(int op, const ingot_arg *args, int count, const ingot_tensor *results,
                            int result_count)
{
    world.now += world.host_op_s;
    world.host_ops++;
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
    CHECK_OK(ingot_init(
        &(ingot_host){.gemm = skip_gemm, .run_op = skip_op, .deterministic = is_deterministic}));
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

/* Whether the GPU is chosen to negate so many rows of 48 MiB in place. */
static bool negates_on_gpu(int64_t rows)
{
    ingot_tensor x = host_matrix(INGOT_F32, 4096, 3072);
    int64_t gpu = launches_on(INGOT_ENGINE_METAL);
    CALL("neg_", tensor_arg(ingot_narrow(&x, 0, 0, rows)));
    CHECK_OK(ingot_synchronize());
    clear_scene();
    return launches_on(INGOT_ENGINE_METAL) > gpu;
}

static void start_learning(double dispatch_s, double gemm_s)
{
    start_with(apple, false);
    ingot_registry_gpu()->learns = true;
    ingot_stopwatch_clock = read_clock;
    world.dispatch_s = dispatch_s;
    world.gemm_s = gemm_s;
}

/* How many of so many products run on the GPU. Of edge 1024, one is priced at 0.7 ms there and at
 * 2.1 ms on the CPU. */
static int64_t products_on_gpu(int count, int64_t edge)
{
    int64_t before = launches_on(INGOT_ENGINE_METAL);
    for (int i = 0; i < count; i++) {
        ingot_tensor x = host_matrix(INGOT_F32, edge, edge);
        ingot_tensor result = product(x, x);
        element(&result, 0);
        clear_scene();
    }
    return launches_on(INGOT_ENGINE_METAL) - before;
}

static void a_step_goes_where_it_has_been_faster(void)
{
    start_learning(10e-3, 3e-3);
    CHECK(products_on_gpu(3, 1024) == 3 && products_on_gpu(20, 1024) == 0);
    world.is_deterministic = true;
    CHECK(products_on_gpu(20, 1024) == 20);
    world.is_deterministic = false;
    CHECK(products_on_gpu(1, 1024) == 0);
    world.dispatch_s = 1e-3; /* another program has left the GPU */
    products_on_gpu(240, 1024);
    CHECK(products_on_gpu(20, 1024) == 20);
    stop();

    start_learning(10e-3, 30e-3); /* the CPU is tried, and is slower still */
    CHECK(products_on_gpu(10, 1024) == 8 && products_on_gpu(20, 1024) == 20);
    stop();

    start_learning(10e-3, 3e-3);
    world.is_deterministic = true;
    CHECK(products_on_gpu(20, 1024) == 20);
    world.is_deterministic = false;
    CHECK(products_on_gpu(1, 1024) == 1); /* nothing was timed meanwhile */
    stop();
}

/* The waits of one plan of three long products. */
static int64_t waits_of_a_chain(void)
{
    int64_t before = ingot_rt.stats.waits;
    ingot_tensor x = host_matrix(INGOT_F32, 1536, 1536);
    ingot_tensor result = product(product(product(x, x), x), x);
    element(&result, 0);
    clear_scene();
    return ingot_rt.stats.waits - before;
}

static void timing_soon_ends(void)
{
    start_learning(2e-3, 10e-3);
    for (int run = 0; run < 20; run++)
        CHECK(waits_of_a_chain() == (run < 3 ? 3 : 1));
    stop();
}

/* At the rate of its matmul, the host would need a tenth of a millisecond. */
static void convolve(int64_t length)
{
    const ingot_arg one = {.kind = INGOT_ARG_INTS, .count = 1, .ints = (int64_t[]){1}};
    const ingot_arg zero = {.kind = INGOT_ARG_INTS, .count = 1, .ints = (int64_t[]){0}};
    ingot_tensor input = ingot_contiguous(INGOT_F32, SHAPE(1, 64, length));
    ingot_tensor weight = ingot_contiguous(INGOT_F32, SHAPE(64, 64, 3));
    input.buffer = host_matrix(INGOT_F32, 64, length).buffer;
    weight.buffer = host_matrix(INGOT_F32, 192, 64).buffer;
    ingot_tensor result =
        CALL("convolution", tensor_arg(input), tensor_arg(weight),
             (ingot_arg){.kind = INGOT_ARG_NONE}, one, one, one, int_arg(0), zero, int_arg(1));
    element(&result, 0);
    clear_scene();
}

/* No plan is run twice here. */
static void a_kind_has_its_own_rate(void)
{
    start_learning(10e-3, 3e-3);
    world.host_op_s = 50e-3;
    for (int i = 0; i < 6; i++)
        convolve(4096 + i);
    CHECK(world.host_ops == INGOT_TIMINGS_OF_A_KIND);
    stop();

    start_learning(20e-3, 3e-3);
    int64_t on_gpu = 0;
    for (int i = 0; i < 6; i++)
        on_gpu += products_on_gpu(1, 1280 + i);
    CHECK(on_gpu == INGOT_TIMINGS_OF_A_KIND);
    stop();
}

int main(void)
{
    start_with(apple, false);
    a_chain_keeps_the_gpu_busy();
    CHECK(negates_on_gpu(4096) && !negates_on_gpu(4095));  /* a part needs the journal's copy */
    CHECK(gpu_share(INGOT_F32, 128, 108, 64, 3) == 0);     /* tabular */
    CHECK(gpu_share(INGOT_F32, 4096, 768, 3072, 1) > 0.9); /* BERT's feed-forward layers */
    CHECK(gpu_share(INGOT_F32, 128, 108, 64, 3) == 0);
    CHECK(gpu_share(INGOT_F64, 512, 256, 512, 1) == 0);
    a_plan_is_divided();
    stop();

    /* Over a slow bus, the weights move once they have been used often enough to pay for it. */
    ingot_costs discrete = apple;
    discrete.gpu = (ingot_rates){.launch = 5e-6,
                                 .wait = 20e-6,
                                 .byte = 1 / 900e9,
                                 .operation = 1 / 9000e9,
                                 .multiply_add = 1 / 9000e9,
                                 .copy = 10e-6,
                                 .copied_byte = 1 / 4e9};
    start_with(discrete, false);
    CHECK(gpu_share(INGOT_F32, 8, 1024, 1024, 1) == 0);
    CHECK(gpu_share(INGOT_F32, 8, 1024, 1024, 12) > 0.9);
    stop();

    /* Where every result is copied back, only much arithmetic pays for that. */
    start_with(discrete, true);
    CHECK(gpu_share(INGOT_F32, 8, 1024, 1024, 12) < 0.5);
    CHECK(gpu_share(INGOT_F32, 2048, 4096, 4096, 2) > 0.5);
    stop();

    a_step_goes_where_it_has_been_faster();
    timing_soon_ends();
    a_kind_has_its_own_rate();
    return 0;
}
