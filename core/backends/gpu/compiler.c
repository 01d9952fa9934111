#include "backends/gpu/compiler.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/runtime.h"

enum { STACK_BYTES = 16 << 20 }; /* drivers run LLVM on it */

struct ingot_gpu_compiler {
    const ingot_gpu_driver *driver;
    ingot_gpu_device *device;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t woken;
    ingot_build *waiting;
    bool stopping;
    _Atomic(ingot_build *) current;
    _Atomic double current_since;
};

static ingot_gpu_compiler *_Atomic running;

static ingot_build *take_next(ingot_gpu_compiler *compiler)
{
    pthread_mutex_lock(&compiler->mutex);
    compiler->current = NULL;
    while (!compiler->waiting && !compiler->stopping)
        pthread_cond_wait(&compiler->woken, &compiler->mutex);
    ingot_build *build = compiler->stopping ? NULL : compiler->waiting;
    if (build)
        compiler->waiting = build->next;
    compiler->current_since = ingot_waking_seconds();
    compiler->current = build;
    pthread_mutex_unlock(&compiler->mutex);
    return build;
}

static void *serve(void *context)
{
    ingot_gpu_compiler *compiler = context;
    for (ingot_build *build; (build = take_next(compiler));) {
        build->error = compiler->driver->build(compiler->device, build->source, &build->program,
                                               &build->max_group_size);
        build->done = true;
    }
    return NULL;
}

bool ingot_gpu_compiler_is_stuck(ingot_gpu_compiler *compiler)
{
    return compiler->current &&
           ingot_waking_seconds() - compiler->current_since > ingot_rt.settings.gpu_timeout_s;
}

static void sleep_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
}

static bool stop_building(ingot_gpu_compiler *compiler)
{
    pthread_mutex_lock(&compiler->mutex);
    compiler->stopping = true;
    pthread_cond_signal(&compiler->woken);
    pthread_mutex_unlock(&compiler->mutex);
    while (compiler->current && !ingot_gpu_compiler_is_stuck(compiler))
        sleep_briefly();
    return !compiler->current;
}

/* A driver's destructors must not run under a build. */
static void stop_at_exit(void)
{
    ingot_gpu_compiler *compiler = running;
    if (compiler && !ingot_rt.forked)
        stop_building(compiler);
}

static int start_thread(ingot_gpu_compiler *compiler)
{
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure)
        return failure;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    /* Ctrl-C is for the host's threads. */
    sigset_t interrupt;
    sigset_t before;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    pthread_sigmask(SIG_BLOCK, &interrupt, &before);
    failure = pthread_create(&compiler->thread, &attributes, serve, compiler);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return failure;
}

ingot_error *ingot_gpu_compiler_start(const ingot_gpu_driver *driver, ingot_gpu_device *device,
                                      ingot_gpu_compiler **out)
{
    static bool stops_at_exit;
    ingot_gpu_compiler *compiler = ingot_alloc(sizeof *compiler);
    if (!compiler)
        return ingot_error_no_memory();
    *compiler = (ingot_gpu_compiler){.driver = driver,
                                     .device = device,
                                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                                     .woken = PTHREAD_COND_INITIALIZER};
    if (start_thread(compiler)) {
        ingot_free(compiler);
        return ingot_error_new(INGOT_ERROR_ENGINE, "cannot start a thread for the GPU's compiler");
    }
    stops_at_exit = stops_at_exit || atexit(stop_at_exit) == 0;
    running = *out = compiler;
    return NULL;
}

/* Where `build` is in the waiting list, or the end of the list. */
static ingot_build **place_of(ingot_gpu_compiler *compiler, const ingot_build *build)
{
    ingot_build **place = &compiler->waiting;
    while (*place && *place != build)
        place = &(*place)->next;
    return place;
}

void ingot_gpu_compiler_submit(ingot_gpu_compiler *compiler, ingot_build *build)
{
    pthread_mutex_lock(&compiler->mutex);
    *place_of(compiler, build) = build;
    pthread_cond_signal(&compiler->woken);
    pthread_mutex_unlock(&compiler->mutex);
}

void ingot_gpu_compiler_await(ingot_gpu_compiler *compiler, const ingot_build *build)
{
    while (!build->done && !ingot_gpu_compiler_is_stuck(compiler) && !ingot_interrupted())
        sleep_briefly();
}

bool ingot_gpu_compiler_withdraw(ingot_gpu_compiler *compiler, ingot_build *build)
{
    if (build->done || ingot_rt.forked)
        return true;
    pthread_mutex_lock(&compiler->mutex);
    ingot_build **place = place_of(compiler, build);
    bool was_waiting = *place != NULL;
    if (was_waiting)
        *place = build->next;
    pthread_mutex_unlock(&compiler->mutex);
    while (!was_waiting && !build->done && !ingot_gpu_compiler_is_stuck(compiler))
        sleep_briefly();
    return was_waiting || build->done;
}

bool ingot_gpu_compiler_stop(ingot_gpu_compiler *compiler)
{
    running = NULL;
    if (!ingot_rt.forked) { /* a child has no such thread */
        if (!stop_building(compiler))
            return false;
        pthread_join(compiler->thread, NULL);
    }
    ingot_free(compiler);
    return true;
}
