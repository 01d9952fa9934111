#include "injector.h"

#include <stdatomic.h>
#include <unistd.h>

#include "backends/gpu/shader.h"
#include "backends/probe.h"
#include "base/numeric.h"
#include "base/process.h"
#include "base/runtime.h"
#include "base/text.h"

driver_calls calls;

static const ingot_gpu_driver *real;
static injection doing;
static atomic_bool builds_hang, batches_held, held_batch_awaited;

/* The buffers that are made on host memory, and the last batch that used each. */
typedef struct {
    const ingot_gpu_buffer *buffer;
    const void *host;
    int64_t last_use;
} shared_buffer;

static shared_buffer shared_buffers[1024];
static int64_t open_groups;

static _Atomic(const ingot_gpu_program *) favoured_programs[16];
static atomic_int favoured_count;

static shared_buffer *find_shared_buffer(const ingot_gpu_buffer *buffer)
{
    for (size_t i = 0; i < sizeof shared_buffers / sizeof *shared_buffers; i++)
        if (shared_buffers[i].buffer == buffer)
            return &shared_buffers[i];
    return NULL;
}

/* A lost device is never closed, and the target of its last copy is never freed. Pointers to them
 * let the leak checker report all else. */
static void keep_reachable(const void *block)
{
    static const void *volatile held[1024];
    static size_t count;
    if (count && held[count - 1] == block)
        return;
    CHECK(count < sizeof held / sizeof *held);
    held[count++] = block;
}

static ingot_error *injected(const char *what)
{
    return ingot_error_new(INGOT_ERROR_ENGINE, "an injected fault in %s", what);
}

static ingot_error *open_device(ingot_gpu_device **out)
{
    ingot_error *err = doing.no_device ? injected("opening") : real->open(out);
    if (err)
        return err;
    ingot_gpu_facts *facts = &(*out)->facts;
    facts->share_alignment *= !doing.no_sharing;
    facts->is_coherent &= !doing.no_sharing;
    calls.finished = calls.committed; /* a lost device leaves some */
    facts->flushes_denormals &= !doing.keeps_denormals;
    facts->has_f64 &= !doing.no_f64;
    facts->cores = doing.cores ? doing.cores : facts->cores;
    facts->max_bindings = doing.max_bindings ? doing.max_bindings : facts->max_bindings;
    facts->memory_bytes = doing.memory_bytes ? doing.memory_bytes : facts->memory_bytes;
    return NULL;
}

static ingot_error *allocate(ingot_gpu_device *device, void *host, size_t bytes,
                             ingot_gpu_buffer **out)
{
    CHECK(!host || !doing.no_sharing);
    ingot_error *err = real->allocate(device, host, bytes, out);
    calls.live_buffers += !err;
    if (!err && host) {
        shared_buffer *place = find_shared_buffer(NULL);
        CHECK(place);
        *place = (shared_buffer){*out, host, 0};
    }
    return err;
}

static void release(ingot_gpu_device *device, ingot_gpu_buffer *buffer)
{
    calls.live_buffers--;
    shared_buffer *known = find_shared_buffer(buffer);
    if (known)
        *known = (shared_buffer){0};
    real->release(device, buffer);
}

static ingot_error *upload(ingot_gpu_device *device, ingot_gpu_buffer *buffer, const void *host,
                           size_t bytes)
{
    calls.uploads++;
    return doing.copies_fail ? injected("a copy") : real->upload(device, buffer, host, bytes);
}

static ingot_error *download(ingot_gpu_device *device, ingot_gpu_buffer *buffer, void *host,
                             size_t bytes)
{
    calls.downloads++;
    const shared_buffer *known = find_shared_buffer(buffer);
    if (known && known->host == host && !device->facts.is_coherent)
        CHECK(known->last_use <= calls.finished);
    if (calls.downloads == doing.failing_download) {
        CHECK_OK(real->download(device, buffer, host, bytes / 2));
        keep_reachable(device);
        keep_reachable(host);
        return injected("a copy");
    }
    return doing.copies_fail ? injected("a copy") : real->download(device, buffer, host, bytes);
}

static ingot_error *build(ingot_gpu_device *device, const char *source, ingot_gpu_program **out,
                          int *max_group_size)
{
    while (builds_hang)
        usleep(1000);
    calls.builds++;
    const char *at = doing.replace ? strstr(source, doing.replace) : NULL;
    if (!at) {
        ingot_error *err = real->build(device, source, out, max_group_size);
        for (int i = 0; i < favoured_count && !err; i++)
            if (favoured_programs[i] == *out) /* the address of one that was unloaded */
                favoured_programs[i] = NULL;
        if (!err && doing.favoured && strstr(source, doing.favoured))
            favoured_programs[favoured_count++] = *out;
        return err;
    }
    if (!doing.with)
        return injected("the compiler");
    ingot_text altered = {0};
    ingot_text_add(&altered, "%.*s%s%s", (int)(at - source), source, doing.with,
                   at + strlen(doing.replace));
    CHECK(!altered.failed);
    ingot_error *err = real->build(device, altered.data, out, max_group_size);
    ingot_text_free(&altered);
    return err;
}

static ingot_error *dispatch(ingot_gpu_device *device, const ingot_gpu_dispatch *work)
{
    CHECK(work->buffer_count <= device->facts.max_bindings);
    calls.dispatches++;
    for (int i = 0; i < favoured_count; i++)
        calls.favoured_dispatches += favoured_programs[i] == work->program;
    if (doing.dispatches_fail || calls.dispatches == doing.failing_dispatch)
        return injected("a dispatch");
    for (int b = 0; b < work->buffer_count; b++) {
        shared_buffer *known = find_shared_buffer(work->buffers[b]);
        if (known)
            known->last_use = calls.committed + 1;
    }
    calls.groups += work->group_count;
    open_groups += work->group_count;
    ingot_gpu_dispatch altered = *work;
    if (doing.runs_one_group)
        altered.group_count = 1;
    if (calls.committed + 1 == doing.failing_batch) {
        altered.group_count = (work->group_count + 1) / 2;
        CHECK_OK(real->dispatch(device, &altered));
    }
    return real->dispatch(device, &altered);
}

static ingot_error *commit(ingot_gpu_device *device)
{
    calls.committed++;
    calls.most_groups = ingot_greatest(calls.most_groups, open_groups);
    open_groups = 0;
    ingot_error *err = real->commit(device);
    return err || !doing.commits_fail ? err : injected("a commit");
}

static ingot_error *suspend(void)
{
    const char *const argv[] = {"sh", "-c", "kill -STOP $PPID; sleep 3; kill -CONT $PPID", NULL};
    ingot_text output = {0};
    ingot_error *err = ingot_process_run(&(ingot_process){.argv = argv, .timeout_s = 60}, &output);
    ingot_text_free(&output);
    return err;
}

static ingot_error *finish(ingot_gpu_device *device, double timeout_s, bool *finished)
{
    calls.finishes++;
    if (doing.suspends && timeout_s > 0) {
        doing.suspends = *finished = false;
        return suspend();
    }
    if (calls.finished + 1 == doing.hanging_batch)
        ingot_rt.settings.gpu_timeout_s = 0; /* which spares the test the wait */
    bool hangs = doing.batches_hang || calls.finished + 1 == doing.hanging_batch;
    if (hangs)
        keep_reachable(device);
    bool held = batches_held;
    if (held)
        held_batch_awaited = true;
    if (hangs || held) {
        usleep((useconds_t)(timeout_s * 1e6));
        *finished = false;
        return NULL;
    }
    ingot_error *err = real->finish(device, timeout_s, finished);
    calls.finished += *finished;
    bool fails = doing.batches_fail || calls.finished == doing.failing_batch;
    return !err && *finished && fails ? injected("a batch") : err;
}

void inject(injection what)
{
    static ingot_gpu_driver injector;
    if (!real) {
        real = ingot_gpu_drivers[tested_engine];
        injector =
            (ingot_gpu_driver){real->dialect, open_device, real->close,  allocate, release, upload,
                               download,      build,       real->unload, dispatch, commit,  finish};
        ingot_gpu_drivers[tested_engine] = &injector;
    }
    doing = what;
    builds_hang = what.builds_hang;
}

void hold_batches(bool held)
{
    held_batch_awaited = false;
    batches_held = held;
}

bool is_held_batch_awaited(void)
{
    return held_batch_awaited;
}

bool keeps_journal(void)
{
    return gpu_queue()->journal.open.block != NULL;
}

void compare_after_failure(void (*scene)(int), int variant, double tolerance)
{
    if (!keeps_journal())
        return;
    uint64_t failures = failures_on_gpu();
    inject((injection){.failing_batch = calls.committed + 1});
    run_on_both(scene, variant, tolerance);
    CHECK(failures_on_gpu() == failures + 1);
}
