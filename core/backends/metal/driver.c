/* driver.c: the GPU driver for Metal.
 *
 * Buffers and programs are Metal's own objects, and a batch is a command buffer.
 * An encoder runs its dispatches in turn, and Metal orders the encoders and command buffers of a
 * queue that touch the same buffer. Callers' threads have no autorelease pool, so each entry opens
 * one. */
#include "backends/gpu/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "backends/metal/product.h"
#include "base/alloc.h"
#include "base/error.h"
#include "base/runtime.h"

/* The Metal Feature Set Tables give these for every Mac. */
enum { BUFFER_SLOTS = 31, INLINE_BYTES = 4096, GROUP_THREADS = 1024 };

/* Metal blocks, with no timeout, when a queue has this many unfinished command buffers. */
enum { QUEUE_LENGTH = 4 * INGOT_GPU_MAX_BATCHES };

typedef struct {
    ingot_gpu_device base;
    objc_id device, queue;
    bool has_math_mode;
    objc_id batch, encoder; /* nil unless one is open */
    objc_id committed[INGOT_GPU_MAX_BATCHES];
    int oldest, committed_count;
} metal_device;

/* Its address is the program INGOT_GPU_SYSTEM_PRODUCT. */
static char system_product;

static bool is_system_product(const ingot_gpu_program *program)
{
    return (const char *)program == &system_product;
}

static objc_id process_info(void)
{
    return INGOT_SEND(ingot_objc.find_class("NSProcessInfo"), process_info);
}

static bool runs_macos(int major)
{
    return INGOT_SEND(process_info(), system_is_at_least, (ns_version){.major = major});
}

static const char *reason(objc_id error)
{
    return ingot_objc_text(INGOT_SEND(error, description), "Metal gave no reason");
}

/* The list comes first because it needs no window server, which a remote login may lack. */
static objc_id create_device(void)
{
    objc_id all = ingot_objc.copy_all_devices();
    objc_id device = INGOT_SEND(all, count) ? INGOT_SEND(INGOT_SEND(all, item, 0), retain)
                                            : ingot_objc.create_default_device();
    INGOT_SEND(all, release);
    return device;
}

static void read_facts(objc_id device, ingot_gpu_facts *facts)
{
    *facts = (ingot_gpu_facts){
        .is_coherent = true,
        .flushes_denormals = true,
        .has_system_product = true,
        .share_alignment = (size_t)sysconf(_SC_PAGESIZE),
        .max_buffer_bytes = INGOT_SEND(device, max_buffer_bytes),
        .memory_bytes = INGOT_SEND(device, working_set_bytes),
        .group_memory_bytes = INGOT_SEND(device, max_group_bytes),
        .max_argument_bytes = INLINE_BYTES,
        .max_bindings = BUFFER_SLOTS - 1,
        .max_group_size = GROUP_THREADS,
    };
    /* The driver and the compiler come with the system, whose version names its build. */
    const char *name = ingot_objc_text(INGOT_SEND(device, name), "unnamed GPU");
    const char *system = ingot_objc_text(INGOT_SEND(process_info(), system_version), "unknown");
    snprintf(facts->name, sizeof facts->name, "%s", name);
    snprintf(facts->identity, sizeof facts->identity, "Metal; %s; macOS %s", name, system);
}

static ingot_error *attach(metal_device *metal)
{
    if (!runs_macos(14)) /* for version 3.1 of the language */
        return ingot_error_new(INGOT_ERROR_ENGINE, "the Metal engine needs macOS 14 or later");
    metal->has_math_mode = runs_macos(15);
    /* Apple's driver is reported to kill less of the work that holds up the display if this is set
     * when the first device is made. It is undocumented, so batches are kept short as well. */
    setenv("AGX_RELAX_CDM_CTXSTORE_TIMEOUT", "1", 0);
    metal->device = create_device();
    if (!metal->device)
        return ingot_error_new(INGOT_ERROR_ENGINE, "Metal lists no GPU; a sandbox may hide it");
    metal->queue = INGOT_SEND(metal->device, new_queue, QUEUE_LENGTH);
    if (!metal->queue)
        return ingot_error_new(INGOT_ERROR_ENGINE, "Metal could not make a command queue");
    read_facts(metal->device, &metal->base.facts);
    return NULL;
}

static void release_object(objc_id object)
{
    void *pool = ingot_objc.push_pool();
    INGOT_SEND(object, release);
    ingot_objc.pop_pool(pool);
}

static void metal_close(ingot_gpu_device *device)
{
    metal_device *metal = (metal_device *)device;
    release_object(metal->batch); /* one whose only dispatch failed */
    release_object(metal->queue);
    release_object(metal->device);
    ingot_free(metal);
}

static ingot_error *metal_open(ingot_gpu_device **out)
{
    *out = NULL;
    ingot_error *err = ingot_objc_load();
    if (err)
        return err;
    metal_device *metal = ingot_alloc_zeroed(1, sizeof *metal);
    if (!metal)
        return ingot_error_no_memory();
    void *pool = ingot_objc.push_pool();
    err = attach(metal);
    ingot_objc.pop_pool(pool);
    if (err)
        metal_close(&metal->base);
    else
        *out = &metal->base;
    return err;
}

static ingot_error *metal_allocate(ingot_gpu_device *device, void *host, size_t bytes,
                                   ingot_gpu_buffer **out)
{
    *out = NULL;
    if (bytes > device->facts.max_buffer_bytes)
        return ingot_error_new(INGOT_ERROR_MEMORY, "%zu bytes pass Metal's limit of %zu a buffer",
                               bytes, device->facts.max_buffer_bytes);
    objc_id gpu = ((metal_device *)device)->device;
    uint64_t options = MTLResourceStorageModeShared;
    void *pool = ingot_objc.push_pool();
    *out = (ingot_gpu_buffer *)(host ? INGOT_SEND(gpu, new_buffer_on, host, bytes, options, NULL)
                                     : INGOT_SEND(gpu, new_buffer, bytes, options));
    ingot_objc.pop_pool(pool);
    return *out ? NULL : ingot_error_new(INGOT_ERROR_MEMORY, "Metal refused %zu bytes", bytes);
}

static void metal_release(ingot_gpu_device *device, ingot_gpu_buffer *buffer)
{
    (void)device;
    release_object((objc_id)buffer);
}

static void *contents_of(ingot_gpu_buffer *buffer)
{
    void *pool = ingot_objc.push_pool();
    void *contents = INGOT_SEND((objc_id)buffer, contents);
    ingot_objc.pop_pool(pool);
    return contents;
}

/* Shared storage needs no flush, and no copy where the buffer was made on the host's bytes. */
static ingot_error *copy(void *target, const void *source, size_t bytes)
{
    if (!target || !source)
        return ingot_error_new(INGOT_ERROR_MEMORY, "Metal could not map a buffer");
    if (target != source)
        memcpy(target, source, bytes);
    return NULL;
}

static ingot_error *metal_upload(ingot_gpu_device *device, ingot_gpu_buffer *buffer,
                                 const void *host, size_t bytes)
{
    (void)device;
    return copy(contents_of(buffer), host, bytes);
}

static ingot_error *metal_download(ingot_gpu_device *device, ingot_gpu_buffer *buffer, void *host,
                                   size_t bytes)
{
    (void)device;
    return copy(host, contents_of(buffer), bytes);
}

/* Fast math is the default. It assumes that there are no NaNs, and its tanh overflows. */
static objc_id new_options(const metal_device *metal)
{
    objc_id blank = INGOT_SEND(ingot_objc.find_class("MTLCompileOptions"), alloc);
    objc_id options = INGOT_SEND(blank, init);
    INGOT_SEND(options, set_language, MTLLanguageVersion3_1);
    if (metal->has_math_mode) {
        INGOT_SEND(options, set_math_mode, MTLMathModeSafe);
        INGOT_SEND(options, set_math_functions, MTLMathFloatingPointFunctionsPrecise);
    } else {
        INGOT_SEND(options, set_fast_math, false);
    }
    return options;
}

/* Metal reports warnings through `error` too, so only a nil result means failure. */
static ingot_error *compile(const metal_device *metal, const char *source, objc_id *library)
{
    objc_id error = NULL;
    objc_id text = ingot_objc_string(source);
    objc_id options = new_options(metal);
    *library = NULL;
    if (text && options)
        *library = INGOT_SEND(metal->device, new_library, text, options, &error);
    INGOT_SEND(options, release);
    return *library ? NULL
                    : ingot_error_new(INGOT_ERROR_ENGINE, "the Metal compiler failed: %s",
                                      reason(error));
}

static ingot_error *make_pipeline(const metal_device *metal, objc_id library, objc_id *pipeline)
{
    objc_id function = INGOT_SEND(library, new_function, ingot_objc_string(INGOT_GPU_ENTRY));
    if (!function)
        return ingot_error_new(INGOT_ERROR_ENGINE, "the source has no kernel " INGOT_GPU_ENTRY);
    objc_id error = NULL;
    *pipeline = INGOT_SEND(metal->device, new_pipeline, function, &error);
    INGOT_SEND(function, release);
    return *pipeline ? NULL
                     : ingot_error_new(INGOT_ERROR_ENGINE, "Metal could not make a pipeline: %s",
                                       reason(error));
}

static ingot_error *load_system_product(const metal_device *metal, ingot_gpu_program **out)
{
    void *pool = ingot_objc.push_pool();
    ingot_error *err = ingot_objc_load_products(metal->device);
    ingot_objc.pop_pool(pool);
    *out = err ? NULL : (ingot_gpu_program *)&system_product;
    return err;
}

static ingot_error *metal_build(ingot_gpu_device *device, const char *source,
                                ingot_gpu_program **out, int *max_group_size)
{
    const metal_device *metal = (metal_device *)device;
    *max_group_size = GROUP_THREADS;
    if (strcmp(source, INGOT_GPU_SYSTEM_PRODUCT) == 0)
        return load_system_product(metal, out);
    objc_id library = NULL;
    objc_id pipeline = NULL;
    void *pool = ingot_objc.push_pool();
    ingot_error *err = compile(metal, source, &library);
    err = err ? err : make_pipeline(metal, library, &pipeline);
    INGOT_SEND(library, release);
    *max_group_size = (int)INGOT_SEND(pipeline, max_threads);
    ingot_objc.pop_pool(pool);
    *out = (ingot_gpu_program *)pipeline;
    return err;
}

static void metal_unload(ingot_gpu_device *device, ingot_gpu_program *program)
{
    (void)device;
    if (!is_system_product(program))
        release_object((objc_id)program);
}

static ingot_error *open_batch(metal_device *metal)
{
    objc_id batch = metal->batch ? NULL : INGOT_SEND(metal->queue, command_buffer);
    if (batch)
        metal->batch = INGOT_SEND(batch, retain);
    return metal->batch
               ? NULL
               : ingot_error_new(INGOT_ERROR_ENGINE, "Metal could not start a command buffer");
}

static ingot_error *open_encoder(metal_device *metal)
{
    if (!metal->encoder)
        metal->encoder = INGOT_SEND(INGOT_SEND(metal->batch, encoder), retain);
    return metal->encoder ? NULL
                          : ingot_error_new(INGOT_ERROR_ENGINE, "Metal could not start an encoder");
}

static void close_encoder(metal_device *metal)
{
    INGOT_SEND(metal->encoder, end_encoding);
    INGOT_SEND(metal->encoder, release);
    metal->encoder = NULL;
}

static void encode(objc_id encoder, const ingot_gpu_dispatch *work)
{
    INGOT_SEND(encoder, set_pipeline, (objc_id)work->program);
    for (int slot = 0; slot < work->buffer_count; slot++)
        INGOT_SEND(encoder, set_buffer, (objc_id)work->buffers[slot], 0, slot);
    INGOT_SEND(encoder, set_bytes, work->arguments, work->argument_bytes, work->buffer_count);
    mtl_size groups = {work->group_count, 1, 1};
    mtl_size threads = {work->group_size, 1, 1};
    INGOT_SEND(encoder, dispatch, groups, threads);
}

/* Past a limit Metal aborts the process, or skips the work and reports nothing. */
static ingot_error *check_limits(const ingot_gpu_dispatch *work)
{
    uint64_t most_threads = INGOT_SEND((objc_id)work->program, max_threads);
    if (work->buffer_count < BUFFER_SLOTS && work->argument_bytes <= INLINE_BYTES &&
        work->group_count > 0 && work->group_size > 0 && work->group_size <= most_threads)
        return NULL;
    return ingot_error_new(INGOT_ERROR_ENGINE,
                           "%u groups of %u threads, with %d buffers and %zu bytes of arguments, "
                           "are outside Metal's limits",
                           work->group_count, work->group_size, work->buffer_count,
                           work->argument_bytes);
}

static ingot_error *add_kernel(metal_device *metal, const ingot_gpu_dispatch *work)
{
    ingot_error *err = check_limits(work);
    err = err ? err : open_batch(metal);
    err = err ? err : open_encoder(metal);
    if (!err)
        encode(metal->encoder, work);
    return err;
}

/* It makes an encoder of its own. */
static ingot_error *add_product(metal_device *metal, const ingot_gpu_dispatch *work)
{
    close_encoder(metal);
    ingot_error *err = open_batch(metal);
    return err ? err : ingot_metal_multiply(metal->device, metal->batch, work);
}

static ingot_error *metal_dispatch(ingot_gpu_device *device, const ingot_gpu_dispatch *work)
{
    metal_device *metal = (metal_device *)device;
    void *pool = ingot_objc.push_pool();
    ingot_error *err =
        is_system_product(work->program) ? add_product(metal, work) : add_kernel(metal, work);
    ingot_objc.pop_pool(pool);
    return err;
}

static ingot_error *metal_commit(ingot_gpu_device *device)
{
    metal_device *metal = (metal_device *)device;
    void *pool = ingot_objc.push_pool();
    close_encoder(metal);
    INGOT_SEND(metal->batch, commit);
    ingot_objc.pop_pool(pool);
    int place = (metal->oldest + metal->committed_count++) % INGOT_GPU_MAX_BATCHES;
    metal->committed[place] = metal->batch;
    metal->batch = NULL;
    return NULL;
}

/* waitUntilCompleted has no timeout, so this polls. It spins at first, because a sleep may overrun
 * by more than a short wait lasts; after that, each nap adds at most a sixteenth to the wait. */
static uint64_t await_status(objc_id batch, double timeout_s)
{
    const double spin_s = 1e-3;
    const double longest_nap_s = 1e-3;
    double start = ingot_seconds();
    for (;;) {
        uint64_t status = INGOT_SEND(batch, status);
        double waited = ingot_seconds() - start;
        if (status >= MTLCommandBufferStatusCompleted || waited >= timeout_s)
            return status;
        double nap_s = waited / 16 < longest_nap_s ? waited / 16 : longest_nap_s;
        if (waited > spin_s)
            nanosleep(&(struct timespec){.tv_nsec = (long)(nap_s * 1e9)}, NULL);
    }
}

static ingot_error *failure_of(objc_id batch)
{
    objc_id error = INGOT_SEND(batch, error);
    bool exhausted = INGOT_SEND(error, code) == MTLCommandBufferErrorOutOfMemory;
    return ingot_error_new(exhausted ? INGOT_ERROR_MEMORY : INGOT_ERROR_ENGINE,
                           "a Metal command buffer failed: %s", reason(error));
}

static ingot_error *metal_finish(ingot_gpu_device *device, double timeout_s, bool *finished)
{
    metal_device *metal = (metal_device *)device;
    objc_id batch = metal->committed[metal->oldest];
    void *pool = ingot_objc.push_pool();
    uint64_t status = await_status(batch, timeout_s);
    ingot_error *err = status == MTLCommandBufferStatusError ? failure_of(batch) : NULL;
    *finished = status >= MTLCommandBufferStatusCompleted;
    if (*finished) {
        INGOT_SEND(batch, release);
        metal->oldest = (metal->oldest + 1) % INGOT_GPU_MAX_BATCHES;
        metal->committed_count--;
    }
    ingot_objc.pop_pool(pool);
    return err;
}

const ingot_gpu_driver ingot_metal_driver = {
    .dialect = &ingot_dialect_metal,
    .open = metal_open,
    .close = metal_close,
    .allocate = metal_allocate,
    .release = metal_release,
    .upload = metal_upload,
    .download = metal_download,
    .build = metal_build,
    .unload = metal_unload,
    .dispatch = metal_dispatch,
    .commit = metal_commit,
    .finish = metal_finish,
};
