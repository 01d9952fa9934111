/* driver.c: the GPU driver for OpenCL. A batch is a run of kernels that ends in a marker. */
#include "backends/gpu/driver.h"

#include <sched.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "backends/opencl/api.h"
#include "base/alloc.h"
#include "base/error.h"
#include "base/runtime.h"

enum { MAX_BINDINGS = 30, TRANSFER_TIMEOUT_S = 60 };

typedef struct {
    ingot_gpu_device base;
    ingot_opencl_api cl;
    cl_handle id, context;
    cl_handle kernels, transfers; /* two queues, so that a copy does not wait for other work */
    const char *options;
    cl_handle markers[INGOT_GPU_MAX_BATCHES];
    unsigned committed, finished;
} opencl_device;

static opencl_device *own(ingot_gpu_device *device)
{
    return (opencl_device *)device;
}

static uint64_t number(const opencl_device *device, uint32_t property)
{
    return ingot_opencl_number(&device->cl, device->id, property);
}

static void learn_facts(opencl_device *device)
{
    ingot_gpu_facts *facts = &device->base.facts;
    char driver[96] = "";
    char version[128] = "";
    struct utsname system = {0};
    device->cl.GetDeviceInfo(device->id, CL_DEVICE_NAME, sizeof facts->name - 1, facts->name, NULL);
    device->cl.GetDeviceInfo(device->id, CL_DRIVER_VERSION, sizeof driver - 1, driver, NULL);
    device->cl.GetDeviceInfo(device->id, CL_DEVICE_VERSION, sizeof version - 1, version, NULL);
    uname(&system); /* Apple's driver changes with the system and keeps its version */
    snprintf(facts->identity, sizeof facts->identity, "%.127s; %s; %s; %.64s", facts->name, version,
             driver, system.release);

    facts->is_cpu = number(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
    facts->has_f64 = number(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
    if (number(device, CL_DEVICE_HOST_UNIFIED_MEMORY))
        facts->share_alignment = (size_t)sysconf(_SC_PAGESIZE);
    facts->max_buffer_bytes = number(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    facts->memory_bytes = number(device, CL_DEVICE_GLOBAL_MEM_SIZE);
    facts->group_memory_bytes = number(device, CL_DEVICE_LOCAL_MEM_SIZE);
    facts->max_group_size = (int)number(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    facts->cores = (int)number(device, CL_DEVICE_MAX_COMPUTE_UNITS);
    facts->max_bindings = MAX_BINDINGS;
    size_t parameters = number(device, CL_DEVICE_MAX_PARAMETER_SIZE);
    size_t pointers = MAX_BINDINGS * sizeof(uint64_t);
    facts->max_argument_bytes = parameters > pointers ? parameters - pointers : 0;

    uint64_t single = number(device, CL_DEVICE_SINGLE_FP_CONFIG);
    facts->flushes_denormals = !(single & CL_FP_DENORM);
    bool exact = single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    device->options =
        exact ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-std=CL1.2 -w";
}

static void close_device(ingot_gpu_device *base)
{
    opencl_device *device = own(base);
    if (device->kernels)
        device->cl.ReleaseCommandQueue(device->kernels);
    if (device->transfers)
        device->cl.ReleaseCommandQueue(device->transfers);
    if (device->context)
        device->cl.ReleaseContext(device->context);
    ingot_free(device);
}

static ingot_error *connect_device(opencl_device *device)
{
    int32_t status = CL_SUCCESS;
    device->context = device->cl.CreateContext(NULL, 1, &device->id, NULL, NULL, &status);
    if (!status)
        device->kernels = device->cl.CreateCommandQueue(device->context, device->id, 0, &status);
    if (!status)
        device->transfers = device->cl.CreateCommandQueue(device->context, device->id, 0, &status);
    return ingot_opencl_check(status, "opening the device");
}

static ingot_error *open_device(ingot_gpu_device **out)
{
    opencl_device *device = ingot_alloc_zeroed(1, sizeof *device);
    if (!device)
        return ingot_error_no_memory();
    ingot_error *err = ingot_opencl_load(&device->cl);
    if (!err)
        err = ingot_opencl_choose(&device->cl, &device->id);
    if (!err)
        err = connect_device(device);
    if (err) {
        close_device(&device->base);
        return err;
    }
    learn_facts(device);
    *out = &device->base;
    return NULL;
}

/* OpenCL's own wait has no timeout, so this polls: at first without sleeping, for latency. */
static ingot_error *await(opencl_device *device, cl_handle event, double timeout_s, bool *ended)
{
    const double spin_s = 1e-3;
    for (double start = ingot_waking_seconds();;) {
        int32_t state = CL_COMPLETE;
        int32_t status = device->cl.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                                 sizeof state, &state, NULL);
        *ended = status || state <= CL_COMPLETE;
        /* A status is no synchronisation point: only this makes the command's writes visible to
         * the host and to the other queue. It returns at once. */
        if (!status && state == CL_COMPLETE)
            status = device->cl.WaitForEvents(1, &event);
        if (*ended)
            return ingot_opencl_check(status ? status : state, "running a command");
        double waited = ingot_waking_seconds() - start;
        if (waited >= timeout_s)
            return NULL;
        if (waited < spin_s)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
}

static ingot_error *allocate(ingot_gpu_device *base, void *host, size_t bytes,
                             ingot_gpu_buffer **out)
{
    int32_t status = CL_SUCCESS;
    uint64_t flags = CL_MEM_READ_WRITE | (host ? CL_MEM_USE_HOST_PTR : 0);
    *out = own(base)->cl.CreateBuffer(own(base)->context, flags, bytes, host, &status);
    return ingot_opencl_check(status, "making a buffer");
}

static void release(ingot_gpu_device *base, ingot_gpu_buffer *buffer)
{
    own(base)->cl.ReleaseMemObject(buffer);
}

static ingot_error *end_transfer(opencl_device *device, int32_t status, cl_handle event)
{
    if (status)
        return ingot_opencl_check(status, "copying a buffer");
    bool ended = false;
    ingot_error *err = ingot_opencl_check(device->cl.Flush(device->transfers), "copying a buffer");
    if (!err)
        err = await(device, event, TRANSFER_TIMEOUT_S, &ended);
    if (!err && !ended)
        err = ingot_error_new(INGOT_ERROR_ENGINE, "OpenCL did not copy a buffer within %d s",
                              TRANSFER_TIMEOUT_S);
    device->cl.ReleaseEvent(event);
    return err;
}

static ingot_error *upload(ingot_gpu_device *base, ingot_gpu_buffer *buffer, const void *host,
                           size_t bytes)
{
    opencl_device *device = own(base);
    cl_handle event = NULL;
    int32_t status = device->cl.EnqueueWriteBuffer(device->transfers, buffer, false, 0, bytes, host,
                                                   0, NULL, &event);
    return end_transfer(device, status, event);
}

static ingot_error *download(ingot_gpu_device *base, ingot_gpu_buffer *buffer, void *host,
                             size_t bytes)
{
    opencl_device *device = own(base);
    cl_handle event = NULL;
    int32_t status = device->cl.EnqueueReadBuffer(device->transfers, buffer, false, 0, bytes, host,
                                                  0, NULL, &event);
    return end_transfer(device, status, event);
}

static ingot_error *build_failure(opencl_device *device, cl_handle program, int32_t status)
{
    size_t size = 0;
    device->cl.GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = ingot_alloc_zeroed(size + 1, 1);
    if (!log)
        return ingot_error_no_memory();
    device->cl.GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    ingot_error *err = ingot_error_new(
        INGOT_ERROR_ENGINE, "the OpenCL compiler reported error %d: %.2000s", status, log);
    ingot_free(log);
    return err;
}

static ingot_error *build(ingot_gpu_device *base, const char *source, ingot_gpu_program **out,
                          int *max_group_size)
{
    opencl_device *device = own(base);
    int32_t status = CL_SUCCESS;
    cl_handle program =
        device->cl.CreateProgramWithSource(device->context, 1, &source, NULL, &status);
    if (status)
        return ingot_opencl_check(status, "reading a kernel");
    status = device->cl.BuildProgram(program, 1, &device->id, device->options, NULL, NULL);
    if (!status)
        *out = device->cl.CreateKernel(program, INGOT_GPU_ENTRY, &status);
    ingot_error *err = status ? build_failure(device, program, status) : NULL;
    device->cl.ReleaseProgram(program); /* the kernel holds it */
    if (err)
        return err;
    size_t threads = 0;
    device->cl.GetKernelWorkGroupInfo(*out, device->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof threads,
                                      &threads, NULL);
    *max_group_size = (int)threads;
    return NULL;
}

static void unload(ingot_gpu_device *base, ingot_gpu_program *program)
{
    own(base)->cl.ReleaseKernel(program);
}

static ingot_error *dispatch(ingot_gpu_device *base, const ingot_gpu_dispatch *work)
{
    opencl_device *device = own(base);
    uint32_t count = (uint32_t)work->buffer_count;
    int32_t status =
        device->cl.SetKernelArg(work->program, count, work->argument_bytes, work->arguments);
    for (uint32_t b = 0; b < count && !status; b++)
        status = device->cl.SetKernelArg(work->program, b, sizeof(cl_handle),
                                         (const void *)&work->buffers[b]);
    size_t group = work->group_size;
    size_t grid = group * work->group_count;
    if (!status)
        status = device->cl.EnqueueNDRangeKernel(device->kernels, work->program, 1, NULL, &grid,
                                                 &group, 0, NULL, NULL);
    return ingot_opencl_check(status, "launching a kernel");
}

static ingot_error *commit(ingot_gpu_device *base)
{
    opencl_device *device = own(base);
    cl_handle marker = NULL;
    int32_t status = device->cl.EnqueueMarkerWithWaitList(device->kernels, 0, NULL, &marker);
    if (!status)
        status = device->cl.Flush(device->kernels);
    if (!status)
        device->markers[device->committed++ % INGOT_GPU_MAX_BATCHES] = marker;
    else if (marker)
        device->cl.ReleaseEvent(marker);
    return ingot_opencl_check(status, "starting kernels");
}

static ingot_error *finish(ingot_gpu_device *base, double timeout_s, bool *finished)
{
    opencl_device *device = own(base);
    cl_handle marker = device->markers[device->finished % INGOT_GPU_MAX_BATCHES];
    ingot_error *err = await(device, marker, timeout_s, finished);
    if (*finished) {
        device->cl.ReleaseEvent(marker);
        device->finished++;
    }
    return err;
}

const ingot_gpu_driver ingot_opencl_driver = {
    .dialect = &ingot_dialect_opencl,
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .build = build,
    .unload = unload,
    .dispatch = dispatch,
    .commit = commit,
    .finish = finish,
};
