#include "backends/cpu/compiler.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "backends/cpu/library.h"
#include "backends/cpu/source.h"
#include "base/runtime.h"

/* A compiler starts at a low priority, on cycles that the program does not want. A busy program
 * leaves none, so once the interpreter has lost as much as the compile takes, it gets a normal
 * share. That costs at most twice as much as the best choice would have. */
static const double URGENT_WASTE = 1;

struct ingot_compilation {
    const ingot_isa *isa;
    ingot_text source;
    ingot_hash key;
    void *handle;
    _Atomic(ingot_compiled) code;
    /* Under the queue's lock: */
    bool requested, released;
    double waste;
    ingot_compilation *next;
};

/* The worker never takes the runtime's lock, so it is safe to wait for it under that lock. */
static struct {
    pthread_mutex_t lock;
    pthread_t worker;
    bool started; /* and not yet joined */
    bool working, stopping;
    ingot_shell shell; /* the worker's, while it is working */
    bool idling;       /* the shell runs at a low priority */
    ingot_compilation *waiting, *current;
    atomic_bool cancel;
    bool given_up;
    ingot_error *failure; /* until it is reported */
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void adopt(ingot_compilation *compilation, void *handle)
{
    if (!handle)
        return;
    ingot_compiled code = NULL;
    void *symbol = dlsym(handle, INGOT_KERNEL_SYMBOL);
    memcpy((void *)&code, (const void *)&symbol, sizeof code);
    compilation->handle = handle;
    ingot_text_free(&compilation->source);
    atomic_store(&compilation->code, code);
}

ingot_compilation *ingot_compilation_new(const ingot_isa *isa, ingot_text *source)
{
    ingot_compilation *compilation =
        source->failed ? NULL : ingot_alloc_zeroed(1, sizeof *compilation);
    if (!compilation) {
        ingot_text_free(source);
        return NULL;
    }
    compilation->isa = isa;
    compilation->source = *source;
    compilation->key = ingot_library_key(isa, source->data);
    adopt(compilation, ingot_library_load(compilation->key));
    return compilation;
}

static ingot_error *build(ingot_compilation *compilation, ingot_manner manner)
{
    void *handle = NULL;
    ingot_error *err = ingot_library_build(compilation->isa, compilation->source.data,
                                           compilation->key, manner, &handle);
    adopt(compilation, handle);
    return err;
}

ingot_error *ingot_compilation_build(ingot_compilation *compilation)
{
    if (compilation->handle)
        return NULL;
    ingot_rt.stats.compiles++;
    return build(compilation, (ingot_manner){0});
}

ingot_compiled ingot_compilation_code(const ingot_compilation *compilation)
{
    return atomic_load(&compilation->code);
}

static void destroy(ingot_compilation *compilation)
{
    if (compilation->handle)
        dlclose(compilation->handle);
    ingot_text_free(&compilation->source);
    ingot_free(compilation);
}

static ingot_compilation **find_hottest(void)
{
    ingot_compilation **hottest = &queue.waiting;
    for (ingot_compilation **compilation = hottest; *compilation;
         compilation = &(*compilation)->next)
        if ((*compilation)->waste > (*hottest)->waste)
            hottest = compilation;
    return hottest;
}

static bool can_idle(void)
{
    return (*find_hottest())->waste < URGENT_WASTE;
}

static ingot_compilation *take_hottest(void)
{
    ingot_compilation **hottest = find_hottest();
    ingot_compilation *compilation = *hottest;
    *hottest = compilation->next;
    return compilation;
}

static void enqueue(ingot_compilation *compilation)
{
    compilation->next = queue.waiting;
    queue.waiting = compilation;
}

/* Ends when there is nothing to do, so an idle process has no thread of ours. Ends too when it
 * needs another shell, which only the host's threads may open: the next request starts it again. */
static void *serve(void *unused)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.waiting && !queue.given_up && !queue.stopping && !queue.shell.has_ended &&
           queue.idling == can_idle()) {
        ingot_compilation *compilation = queue.current = take_hottest();
        ingot_manner manner = {.shell = &queue.shell, .cancel = &queue.cancel};
        atomic_store(&queue.cancel, false);
        pthread_mutex_unlock(&queue.lock);
        ingot_error *err = build(compilation, manner);
        pthread_mutex_lock(&queue.lock);
        queue.current = NULL;
        bool cancelled = err && atomic_load(&queue.cancel);
        queue.given_up = err && !cancelled;
        queue.failure = cancelled ? NULL : err;
        if (cancelled)
            ingot_error_free(err);
        if (compilation->released)
            destroy(compilation);
        else if (cancelled)
            enqueue(compilation);
    }
    ingot_shell_close(&queue.shell);
    queue.working = false;
    pthread_mutex_unlock(&queue.lock);
    return unused;
}

static void lock_queue(void)
{
    pthread_mutex_lock(&queue.lock);
}

static void unlock_queue(void)
{
    pthread_mutex_unlock(&queue.lock);
}

/* The child has no worker. The compilation that was under way stays with the interpreter. */
static void enter_child(void)
{
    queue.started = queue.working = false;
    queue.current = NULL;
    ingot_shell_close(&queue.shell);
    unlock_queue();
}

/* Before the runtime's own handlers, so that a fork takes the runtime's lock first. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_queue, unlock_queue, enter_child);
}

static void start_worker(void)
{
    static bool stops_at_exit;
    if (!stops_at_exit)
        stops_at_exit = atexit(ingot_compiler_stop) == 0;
    if (queue.started)
        pthread_join(queue.worker, NULL);
    queue.started = false;
    queue.idling = can_idle();
    queue.failure = ingot_shell_open(&queue.shell, queue.idling);
    queue.given_up = queue.failure != NULL;
    if (queue.given_up)
        return;
    /* Signals are for the host's threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    queue.started = queue.working = pthread_create(&queue.worker, NULL, serve, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!queue.started)
        ingot_shell_close(&queue.shell);
}

ingot_error *ingot_compilation_request(ingot_compilation *compilation, double waste)
{
    lock_queue();
    compilation->waste += waste;
    if (!compilation->requested && !queue.given_up) {
        compilation->requested = true;
        enqueue(compilation);
        ingot_rt.stats.compiles++;
    }
    if (queue.current && queue.idling && compilation->waste >= URGENT_WASTE)
        atomic_store(&queue.cancel, true);
    if (queue.waiting && !queue.working && !queue.given_up)
        start_worker();
    ingot_error *failure = queue.failure;
    queue.failure = NULL;
    unlock_queue();
    return failure;
}

void ingot_compilation_free(ingot_compilation *compilation)
{
    if (!compilation)
        return;
    lock_queue();
    for (ingot_compilation **place = &queue.waiting; *place; place = &(*place)->next) {
        if (*place == compilation) {
            *place = compilation->next;
            break;
        }
    }
    if (compilation == queue.current)
        compilation->released = true;
    else
        destroy(compilation);
    unlock_queue();
}

void ingot_compiler_stop(void)
{
    lock_queue();
    bool started = queue.started;
    pthread_t worker = queue.worker;
    queue.started = false;
    queue.stopping = true;
    atomic_store(&queue.cancel, true);
    unlock_queue();
    if (started)
        pthread_join(worker, NULL);
    lock_queue();
    queue.stopping = false;
    ingot_error_free(queue.failure);
    queue.failure = NULL;
    queue.given_up = false;
    unlock_queue();
}
