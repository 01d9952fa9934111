/* test_driver.c: the Metal driver alone, on the harness or on a real device.
 *
 * With a file as its argument, it runs that kernel as it runs its own and prints the results. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "../c/check.h"
#include "backends/gpu/driver.h"
#include "backends/metal/methods.h"
#include "backends/metal/product_methods.h"
#include "base/alloc.h"

enum { GROUPS = 2, THREADS = 64, COUNT = GROUPS * THREADS, BYTES = COUNT * sizeof(float) };

static const ingot_gpu_driver *const driver = &ingot_metal_driver;

static const char scaling[] =
    "#include <metal_stdlib>\n"
    "kernel void ingot_main(device float *out [[buffer(0)]], const device float *in [[buffer(1)]],"
    "    constant float &scale [[buffer(2)]], uint i [[thread_position_in_grid]])\n"
    "{ out[i] += scale * metal::precise::tanh(100 * in[i]) * in[i]; }\n";

/* The output is on the host's own page; the input, which counts from zero, is Metal's memory. */
typedef struct {
    ingot_gpu_device *device;
    ingot_gpu_buffer *buffers[2];
    float *out, scale;
    ingot_gpu_dispatch work;
} rig;

static void set_up(rig *self, const char *source)
{
    *self = (rig){.scale = 1};
    CHECK_OK(driver->open(&self->device));
    size_t page = self->device->facts.share_alignment;
    self->out = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(self->out != MAP_FAILED);
    CHECK_OK(driver->allocate(self->device, self->out, page, &self->buffers[0]));
    CHECK_OK(driver->allocate(self->device, NULL, BYTES, &self->buffers[1]));
    float in[COUNT];
    for (int i = 0; i < COUNT; i++)
        in[i] = (float)i;
    CHECK_OK(driver->upload(self->device, self->buffers[1], in, BYTES));

    self->work = (ingot_gpu_dispatch){.buffers = self->buffers,
                                      .buffer_count = 2,
                                      .arguments = &self->scale,
                                      .argument_bytes = sizeof self->scale,
                                      .group_count = GROUPS,
                                      .group_size = THREADS};
    int most_threads = 0;
    CHECK_OK(driver->build(self->device, source, &self->work.program, &most_threads));
    CHECK(most_threads >= THREADS);
}

static void tear_down(rig *self)
{
    driver->unload(self->device, self->work.program);
    driver->release(self->device, self->buffers[0]);
    driver->release(self->device, self->buffers[1]);
    munmap(self->out, self->device->facts.share_alignment);
    driver->close(self->device);
}

static void submit(const rig *self)
{
    CHECK_OK(driver->dispatch(self->device, &self->work));
    CHECK_OK(driver->commit(self->device));
}

static ingot_error *finish(const rig *self)
{
    bool finished = false;
    ingot_error *err = driver->finish(self->device, 30, &finished);
    CHECK(finished);
    return err;
}

/* Enough batches to wrap around the driver's ring and to fill a queue that is never drained. */
static void test_batches_accumulate(void)
{
    rig self;
    set_up(&self, scaling);
    float total = 0;
    for (int batch = 0; batch < 100; batch++) {
        if (batch >= INGOT_GPU_MAX_BATCHES)
            CHECK_OK(finish(&self));
        for (int step = 0; step < 3; step++) {
            total += self.scale = (float)(batch + step);
            CHECK_OK(driver->dispatch(self.device, &self.work));
        }
        CHECK_OK(driver->commit(self.device));
    }
    for (int batch = 0; batch < INGOT_GPU_MAX_BATCHES; batch++)
        CHECK_OK(finish(&self));

    float in[COUNT];
    CHECK_OK(driver->download(self.device, self.buffers[0], self.out, BYTES));
    CHECK_OK(driver->download(self.device, self.buffers[1], in, BYTES));
    for (int i = 0; i < COUNT; i++) {
        CHECK(in[i] == (float)i);
        CHECK_NEAR(self.out[i], total * in[i], 1e-4 * total * in[i]);
    }
    tear_down(&self);
}

/* The input's first 12 by 8 numbers, by their transpose, over what the first kernel left. A virtual
 * GPU may have no such matmul. */
static void test_the_system_multiplies_between_kernels(void)
{
    enum { ROWS = 12, TERMS = 8 };
    rig self;
    set_up(&self, scaling);
    const ingot_gpu_product product = {
        .count = 1,
        .m = ROWS,
        .n = ROWS,
        .k = TERMS,
        .result = {.row_stride = ROWS},
        .left = {.binding = 1, .row_stride = TERMS},
        .right = {.binding = 1, .row_stride = TERMS, .is_transposed = true}};
    ingot_gpu_dispatch work = self.work;
    work.arguments = &product;
    work.argument_bytes = sizeof product;
    int threads = 0;
    ingot_error *absent =
        driver->build(self.device, INGOT_GPU_SYSTEM_PRODUCT, &work.program, &threads);
    CHECK(!absent || strstr(self.device->facts.name, "Paravirtual"));
    if (!absent) {
        CHECK_OK(driver->dispatch(self.device, &self.work));
        CHECK_OK(driver->dispatch(self.device, &work));
        submit(&self);
        CHECK_OK(finish(&self));
        for (int i = 0; i < COUNT; i++) {
            int sum = i;
            for (int k = 0; k < TERMS; k++)
                sum += (i / ROWS * TERMS + k) * (i % ROWS * TERMS + k);
            CHECK_NEAR(self.out[i], sum, 1e-5 * sum);
        }
        driver->unload(self.device, work.program);
    }
    ingot_error_free(absent);
    tear_down(&self);
}

static void test_limits_are_errors(void)
{
    rig self;
    set_up(&self, scaling);
    const ingot_gpu_facts *facts = &self.device->facts;
    ingot_gpu_dispatch wrong[] = {self.work, self.work, self.work, self.work};
    wrong[0].buffer_count = facts->max_bindings + 1;
    wrong[1].argument_bytes = facts->max_argument_bytes + 1;
    wrong[2].group_size = facts->max_group_size + 1;
    wrong[3].group_count = 0;
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        CHECK_FAILS(driver->dispatch(self.device, &wrong[i]), "outside Metal's limits");

    ingot_gpu_buffer *buffer = NULL;
    CHECK_FAILS(driver->allocate(self.device, NULL, facts->max_buffer_bytes + 1, &buffer), "limit");
    ingot_gpu_program *program = NULL;
    int threads = 0;
    CHECK_FAILS(driver->build(self.device, "", &program, &threads), "");
    CHECK(!buffer && !program);
    tear_down(&self);
}

static void inject(const char *fault)
{
    setenv("METAL_HARNESS_FAULT", fault, 1);
}

static void test_failures_to_open(void)
{
    ingot_gpu_device *device = NULL;
    inject("no-device");
    CHECK_FAILS(driver->open(&device), "Metal lists no GPU");
    inject("no-queue");
    CHECK_FAILS(driver->open(&device), "command queue");
    inject("empty-list");
    CHECK_OK(driver->open(&device));
    driver->close(device);
    inject("");
    ingot_alloc_fail_at(1);
    CHECK_FAILS(driver->open(&device), "out of memory");
    setenv("METAL_HARNESS_MACOS", "13", 1);
    CHECK_FAILS(driver->open(&device), "needs macOS 14");
    unsetenv("METAL_HARNESS_MACOS");
    CHECK(!device);
}

static void test_failures_leave_the_device_usable(void)
{
    rig self;
    set_up(&self, scaling);
    ingot_gpu_program *program = NULL;
    ingot_gpu_buffer *buffer = NULL;
    int threads = 0;
    inject("build-error");
    CHECK_FAILS(driver->build(self.device, scaling, &program, &threads), "error: injected");
    inject("pipeline-error");
    CHECK_FAILS(driver->build(self.device, scaling, &program, &threads), "internal error");
    inject("no-memory");
    CHECK_FAILS(driver->allocate(self.device, NULL, BYTES, &buffer), "refused");
    inject("no-command-buffer");
    CHECK_FAILS(driver->dispatch(self.device, &self.work), "could not start");

    inject("command-error");
    submit(&self);
    CHECK_FAILS(finish(&self), "Address Fault");
    inject("command-memory");
    submit(&self);
    ingot_error *err = finish(&self);
    CHECK(err && ingot_error_get_kind(err) == INGOT_ERROR_MEMORY);
    ingot_error_free(err);

    inject("hang");
    submit(&self);
    bool finished = true;
    CHECK_OK(driver->finish(self.device, 0.01, &finished));
    CHECK(!finished);
    inject("");
    CHECK_OK(finish(&self));
    CHECK_NEAR(self.out[5], 5, 1e-5);
    tear_down(&self);
}

static void test_errors_lead_to_ignored_work(void)
{
    rig self;
    set_up(&self, scaling);
    inject("command-error");
    for (int errors = 0; errors < 2; errors++) {
        submit(&self);
        CHECK_FAILS(finish(&self), "Address Fault");
    }
    inject("");
    submit(&self);
    CHECK_FAILS(finish(&self), "Ignored");
    CHECK(self.out[5] == 0);
    tear_down(&self);
}

static void test_a_chosen_watchdog_setting_stands(void)
{
    const char *name = "AGX_RELAX_CDM_CTXSTORE_TIMEOUT";
    ingot_gpu_device *device = NULL;
    setenv(name, "0", 1);
    CHECK_OK(driver->open(&device));
    driver->close(device);
    const char *value = getenv(name);
    CHECK(value && strcmp(value, "0") == 0);
}

/* The harness's letter for a type; `char` ends the list. */
#define LETTER(type)                \
    _Generic((__typeof__(type) *)0, \
        void *: 'v',                \
        bool *: 'b',                \
        uint64_t *: 'u',            \
        uint32_t *: 'w',            \
        double *: 'd',              \
        int64_t *: 'i',             \
        objc_id *: '@',             \
        objc_id **: 'e',            \
        const char **: 's',         \
        void **: 'p',               \
        const void **: 'p',         \
        mtl_size *: 'Z',            \
        ns_version *: 'V',          \
        char *: 0,                  \
        default: '?')
#define LETTERS(a, b, c, d, e, f, g, h, i, ...)             \
    {LETTER(a), LETTER(b), LETTER(c), LETTER(d), LETTER(e), \
     LETTER(f), LETTER(g), LETTER(h), LETTER(i), 0}

static void test_types_match(void (*require_signature)(const char *, const char *))
{
#define AS_CHECK(receiver, name, selector, ...)                                                  \
    require_signature(selector, (char[])LETTERS(__VA_ARGS__, char, char, char, char, char, char, \
                                                char, char, char));
    INGOT_METAL_METHODS(AS_CHECK)
    INGOT_METAL_PRODUCT_METHODS(AS_CHECK)
}

static void run_file(const char *path)
{
    static char source[1 << 16];
    FILE *file = fopen(path, "r");
    CHECK(file && fread(source, 1, sizeof source - 1, file) > 0 && fclose(file) == 0);
    rig self;
    set_up(&self, source);
    submit(&self);
    CHECK_OK(finish(&self));
    for (int i = 0; i < COUNT; i++)
        printf("%.9g\n", self.out[i]);
    tear_down(&self);
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        run_file(argv[1]);
        return 0;
    }
    void *harness = dlsym(RTLD_DEFAULT, "harness_require_signature");
    if (harness)
        test_types_match((void (*)(const char *, const char *))harness);
    test_batches_accumulate();
    test_the_system_multiplies_between_kernels();
    test_limits_are_errors();
    if (!harness)
        return 0;
    setenv("METAL_HARNESS_MACOS", "14", 1);
    test_failures_leave_the_device_usable();
    test_errors_lead_to_ignored_work();
    test_failures_to_open();
    test_a_chosen_watchdog_setting_stands();
    ((void (*)(void))dlsym(RTLD_DEFAULT, "require_no_leaks"))();
    return 0;
}
