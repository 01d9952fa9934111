/* driver.c: a GPU driver whose every batch has ended as soon as it is committed. It touches no
 * memory until the host asks for a result. */
#include "backends/gpu/element.h"
#include "base/alloc.h"
#include "base/dtype.h"
#include "base/error.h"
#include "simulator.h"

struct ingot_gpu_buffer {
    void *host; /* if it is shared */
    ingot_dtype dtype;
};

void make_up_values(void *data, size_t bytes, ingot_dtype dtype)
{
    size_t done = (size_t)ingot_dtype_size(dtype);
    if (!ingot_is_float(dtype) || bytes < done) {
        memset(data, 0, bytes);
        return;
    }
    ingot_element_write(data, dtype, 0, 1);
    for (; done < bytes; done *= 2)
        memcpy((char *)data + done, data, done < bytes - done ? done : bytes - done);
}

void set_dtype_of(ingot_gpu_buffer *buffer, ingot_dtype dtype)
{
    buffer->dtype = dtype;
}

static ingot_error *open_device(ingot_gpu_device **out)
{
    static ingot_gpu_device device;
    device.facts = facts_of_chip(simulated_chip());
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
    *out = ingot_alloc_zeroed(1, sizeof **out);
    if (!*out)
        return ingot_error_no_memory();
    (*out)->host = host;
    return NULL;
}

static void release(ingot_gpu_device *device, ingot_gpu_buffer *buffer)
{
    ingot_free(buffer);
}

static ingot_error *upload(ingot_gpu_device *device, ingot_gpu_buffer *buffer, const void *host,
                           size_t bytes)
{
    return NULL;
}

/* A shared buffer goes elsewhere only for the journal, which is read only after a failure. */
static ingot_error *download(ingot_gpu_device *device, ingot_gpu_buffer *buffer, void *host,
                             size_t bytes)
{
    if (!buffer->host || buffer->host == host)
        make_up_values(host, bytes, buffer->dtype);
    return NULL;
}

static ingot_error *build(ingot_gpu_device *device, const char *source, ingot_gpu_program **out,
                          int *max_group_size)
{
    *out = (ingot_gpu_program *)device; /* any address but NULL */
    *max_group_size = device->facts.max_group_size;
    return NULL;
}

static void unload(ingot_gpu_device *device, ingot_gpu_program *program)
{
}

static ingot_error *dispatch(ingot_gpu_device *device, const ingot_gpu_dispatch *work)
{
    const ingot_gpu_facts *facts = &device->facts;
    if (work->buffer_count <= facts->max_bindings &&
        work->argument_bytes <= facts->max_argument_bytes && work->group_count > 0 &&
        work->group_size > 0 && work->group_size <= (uint32_t)facts->max_group_size)
        return NULL;
    return ingot_error_new(INGOT_ERROR_ENGINE, "a dispatch is outside Metal's limits");
}

static ingot_error *commit(ingot_gpu_device *device)
{
    return NULL;
}

static ingot_error *finish(ingot_gpu_device *device, double timeout_s, bool *finished)
{
    *finished = true;
    return NULL;
}
// NOLINTEND(misc-unused-parameters)

const ingot_gpu_driver simulated_driver = {
    .dialect = &ingot_dialect_metal,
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
