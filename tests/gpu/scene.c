#include "scene.h"

#include "backends/gpu/element.h"
#include "backends/gpu/shader.h"
#include "backends/probe.h"
#include "base/runtime.h"
#include "tape/flush.h"

enum { MAX_TENSORS = 256 };

ingot_engine_id tested_engine = INGOT_ENGINE_OPENCL;
int warning_count;
char last_warning[2048];
bool (*is_interrupted)(void);

static ingot_tensor tensors[MAX_TENSORS];
static int tensor_count;
static ingot_hash noise;
static ingot_builder builder;
static ingot_outcome last_call;

static void note_warning(const char *message)
{
    warning_count++;
    snprintf(last_warning, sizeof last_warning, "%s", message);
}

static bool ask_interrupted(void)
{
    return is_interrupted && is_interrupted();
}

ingot_error *start(void)
{
    warning_count = 0;
    last_warning[0] = '\0';
    return ingot_init(&(ingot_host){.warn = note_warning, .interrupted = ask_interrupted});
}

void stop(void)
{
    clear_scene();
    ingot_shutdown();
    CHECK(ingot_rt.stats.bytes_reserved == 0 && ingot_rt.stats.live_buffers == 0);
}

void require_engine(void)
{
    const char *name = getenv("INGOT_ENGINE");
    if (name && strcmp(name, "metal") == 0)
        tested_engine = INGOT_ENGINE_METAL;
    setenv("INGOT_TIER", "interpreter", 1);
    setenv("INGOT_ENGINE", "cpu", 1);
    CHECK_OK(start());
    ingot_probe_report report;
    ingot_probe((ingot_probe_request){.id = tested_engine}, &report);
    stop();
    if (report.outcome == INGOT_PROBE_ABSENT) {
        printf("SKIPPED: no %s engine: %s\n", ingot_engine_name(tested_engine), report.reason);
        exit(0);
    }
    setenv("INGOT_ENGINE", ingot_engine_name(tested_engine), 1);
}

ingot_tensor keep(ingot_tensor tensor)
{
    CHECK(tensor_count < MAX_TENSORS);
    return tensors[tensor_count++] = tensor;
}

void let_go(const ingot_tensor *tensor)
{
    int t = 0;
    while (tensors[t].buffer != tensor->buffer)
        t++;
    ingot_buffer_release(tensor->buffer);
    memmove(&tensors[t], &tensors[t + 1], (size_t)(--tensor_count - t) * sizeof *tensors);
}

int kept_count(void)
{
    return tensor_count;
}

void let_go_since(int count)
{
    while (tensor_count > count)
        ingot_buffer_release(tensors[--tensor_count].buffer);
}

void clear_scene(void)
{
    let_go_since(0);
    noise = (ingot_hash){0};
}

static ingot_dtype real_type(ingot_dtype dtype)
{
    return ingot_is_complex(dtype) ? ingot_value_type(dtype) : dtype;
}

static int64_t real_count(const ingot_tensor *tensor)
{
    return (int64_t)ingot_buffer_size(tensor->buffer) / ingot_dtype_size(real_type(tensor->dtype));
}

static ingot_tensor filled(ingot_dtype dtype, const double *values, double low, double high,
                           int rank, const int64_t *sizes)
{
    ingot_tensor tensor = {.dtype = dtype, .rank = rank};
    int64_t count = 1;
    for (int d = rank - 1; d >= 0; d--) {
        tensor.sizes[d] = sizes[d];
        tensor.strides[d] = count;
        count *= sizes[d];
    }
    void *data = NULL;
    CHECK_OK(ingot_buffer_create((size_t)(count * ingot_dtype_size(dtype)), &tensor.buffer));
    CHECK_OK(ingot_buffer_map(tensor.buffer, INGOT_OVERWRITE, &data));
    for (int64_t i = 0; i < real_count(&tensor); i++) {
        ingot_hash_word(&noise, 1);
        double value = values ? values[i] : low + (high - low) * (double)(noise.low >> 11) / 0x1p53;
        ingot_element_write(data, real_type(dtype), i,
                            ingot_is_float(real_type(dtype)) ? value : floor(value));
    }
    ingot_buffer_unmap(tensor.buffer);
    return keep(tensor);
}

ingot_tensor random_tensor(ingot_dtype dtype, double low, double high, int rank,
                           const int64_t *sizes)
{
    return filled(dtype, NULL, low, high, rank, sizes);
}

ingot_tensor listed_tensor(ingot_dtype dtype, const double *values, int rank, const int64_t *sizes)
{
    return filled(dtype, values, 0, 0, rank, sizes);
}

ingot_builder *begin_node(int rank, const int64_t *sizes, unsigned reduced)
{
    ingot_lock();
    ingot_builder_start(&builder, "scene", NULL);
    ingot_begin(&builder, rank, sizes, reduced);
    return &builder;
}

void record(void)
{
    ingot_outcome outcome = {0};
    ingot_end(&builder);
    ingot_error *err = ingot_tape_record(&builder, &outcome);
    ingot_unlock();
    CHECK_OK(err);
    CHECK(outcome.recorded);
}

ingot_arg tensor_arg(ingot_tensor tensor)
{
    return (ingot_arg){.kind = INGOT_ARG_TENSOR, .tensor = tensor};
}

ingot_arg int_arg(int64_t value)
{
    return (ingot_arg){.kind = INGOT_ARG_NUMBER,
                       .number = {.dtype = INGOT_I64, .integer = value, .real = (double)value}};
}

ingot_arg ints_arg(int count, const int64_t *ints)
{
    return (ingot_arg){.kind = INGOT_ARG_INTS, .count = count, .ints = ints};
}

ingot_tensor call_op(const char *name, int count, const ingot_arg *args)
{
    last_call = (ingot_outcome){0};
    CHECK_OK(ingot_op_call(ingot_op_find(name), args, count, &last_call));
    if (!last_call.recorded)
        FAIL("%s declined", name);
    for (int r = 0; r < last_call.count; r++)
        if (last_call.results[r].kind == INGOT_RESULT_NEW)
            keep(last_call.results[r].tensor);
    return last_result(0);
}

ingot_tensor last_result(int index)
{
    return last_call.results[index].tensor;
}

void flush_without_waiting(void)
{
    ingot_lock();
    ingot_error *err = ingot_flush_tape(true);
    ingot_unlock();
    CHECK_OK(err);
}

double element(const ingot_tensor *tensor, int64_t index)
{
    void *data = NULL;
    CHECK_OK(ingot_buffer_map(tensor->buffer, INGOT_READ, &data));
    double value = ingot_element_read(data, real_type(tensor->dtype), index);
    ingot_buffer_unmap(tensor->buffer);
    return value;
}

ingot_queue *gpu_queue(void)
{
    return &((ingot_gpu *)ingot_registry_get(tested_engine))->queue;
}

void limit_batches(double work)
{
    gpu_queue()->batch_work = work;
}

uint64_t failures_on_gpu(void)
{
    return gpu_queue()->failures;
}

int64_t launches_on(ingot_engine_id engine)
{
    return ingot_rt.stats.kernels_launched[engine];
}

static const char *current_scene = "a scene";

static void compare_tensors(int number, const ingot_tensor *expected, const ingot_tensor *actual,
                            double tolerance)
{
    ingot_dtype dtype = real_type(expected->dtype);
    void *wanted = NULL;
    void *got = NULL;
    CHECK_OK(ingot_buffer_map(expected->buffer, INGOT_READ, &wanted));
    CHECK_OK(ingot_buffer_map(actual->buffer, INGOT_READ, &got));
    if (tolerance > 0 && dtype != INGOT_F32)
        tolerance = dtype == INGOT_F64 ? tolerance * 1e-8 : dtype == INGOT_F16 ? 0x1p-10 : 0x1p-7;
    for (int64_t i = 0; i < real_count(expected); i++) {
        double want = ingot_element_read(wanted, dtype, i);
        double have = ingot_element_read(got, dtype, i);
        int64_t size = ingot_dtype_size(dtype);
        bool same = memcmp((char *)wanted + i * size, (char *)got + i * size, (size_t)size) == 0;
        bool close = ingot_is_float(dtype) && tolerance > 0 && isfinite(want) &&
                     fabs(have - want) <= tolerance * (1 + fabs(want));
        if (!same && !close && !(isnan(want) && isnan(have)))
            FAIL("%s: element %lld of tensor %d (%s) is %.17g, not %.17g", current_scene,
                 (long long)i, number, ingot_dtype_name(dtype), have, want);
    }
}

int64_t run_on_both(void (*scene)(int), int variant, double tolerance)
{
    clear_scene();
    ingot_engine *gpu = ingot_registry_gpu();
    ingot_engine as_opened = *gpu;
    /* The CPU then runs everything, as it would plan it by itself. */
    gpu->rates.launch = INFINITY;
    gpu->caps = ingot_registry_get(INGOT_ENGINE_CPU)->caps;
    scene(variant);
    CHECK_OK(ingot_synchronize());
    *gpu = as_opened;

    int count = tensor_count;
    int64_t before = launches_on(INGOT_ENGINE_CPU);
    noise = (ingot_hash){0};
    scene(variant);
    CHECK_OK(ingot_synchronize());
    CHECK(tensor_count == 2 * count);
    for (int t = 0; t < count; t++)
        compare_tensors(t, &tensors[t], &tensors[count + t], tolerance);
    clear_scene();
    return launches_on(INGOT_ENGINE_CPU) - before;
}

static ingot_error *refuse_call(int op, const ingot_arg *args, int count,
                                const ingot_tensor *results, int result_count)
{
    (void)args, (void)count, (void)results, (void)result_count;
    FAIL("%s: %s ran on the host. %s", current_scene, ingot_op_name(op), last_warning);
}

void use_routines_on_gpu(void)
{
    ingot_rt.host.run_op = isinf(ingot_registry_gpu()->rates.launch) ? NULL : refuse_call;
}

void compare(const char *name, void (*scene)(int), int variant, double tolerance)
{
    static char label[128];
    snprintf(label, sizeof label, "%s(%d)", name, variant);
    current_scene = label;
    int64_t before = launches_on(tested_engine);
    int64_t on_cpu = run_on_both(scene, variant, tolerance);
    if (on_cpu || warning_count || launches_on(tested_engine) == before)
        FAIL("%s did not run wholly on the GPU. %s", label, last_warning);
}
