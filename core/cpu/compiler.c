#include "cpu/compiler.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "base/runtime.h"
#include "cpu/library.h"
#include "cpu/source.h"

/* A compiler starts at a low priority, on cycles that the program does not want. A busy program
 * leaves none, so once the interpreter has lost as much as the compile takes, it gets a normal
 * share. That is never worse than twice the best choice that hindsight could make. */
static const double URGENT_WASTE = 1;

struct ingot_job {
    const ingot_isa *isa;
    ingot_text source;
    ingot_hash key;
    void *handle;
    _Atomic(ingot_compiled) code;
    /* Under the queue's lock: */
    bool requested, abandoned;
    double waste;
    ingot_job *next;
};

/* The worker never takes the runtime's lock, so it is safe to wait for it under that lock. */
static struct {
    pthread_mutex_t lock;
    pthread_t worker;
    bool started; /* and not yet joined */
    bool working, stopping;
    ingot_shell shell; /* the worker's, while it is working */
    bool idling;       /* the shell runs at a low priority */
    ingot_job *waiting, *current;
    atomic_bool cancel;
    bool given_up;
    ingot_error *failure; /* until it is reported */
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void adopt(ingot_job *job, void *handle)
{
    if (!handle)
        return;
    ingot_compiled code = NULL;
    void *symbol = dlsym(handle, INGOT_KERNEL_SYMBOL);
    memcpy((void *)&code, (const void *)&symbol, sizeof code);
    job->handle = handle;
    ingot_text_free(&job->source);
    atomic_store(&job->code, code);
}

ingot_job *ingot_job_new(const ingot_isa *isa, ingot_text *source)
{
    ingot_job *job = source->failed ? NULL : ingot_alloc_zeroed(1, sizeof *job);
    if (!job) {
        ingot_text_free(source);
        return NULL;
    }
    job->isa = isa;
    job->source = *source;
    job->key = ingot_library_key(isa, source->data);
    adopt(job, ingot_library_load(job->key));
    return job;
}

static ingot_error *build(ingot_job *job, ingot_manner manner)
{
    void *handle = NULL;
    ingot_error *err = ingot_library_build(job->isa, job->source.data, job->key, manner, &handle);
    adopt(job, handle);
    return err;
}

ingot_error *ingot_job_build(ingot_job *job)
{
    if (job->handle)
        return NULL;
    ingot_rt.stats.compiles++;
    return build(job, (ingot_manner){0});
}

ingot_compiled ingot_job_code(const ingot_job *job)
{
    return atomic_load(&job->code);
}

static void destroy(ingot_job *job)
{
    if (job->handle)
        dlclose(job->handle);
    ingot_text_free(&job->source);
    ingot_free(job);
}

static ingot_job **find_hottest(void)
{
    ingot_job **hottest = &queue.waiting;
    for (ingot_job **job = hottest; *job; job = &(*job)->next)
        if ((*job)->waste > (*hottest)->waste)
            hottest = job;
    return hottest;
}

static bool can_idle(void)
{
    return (*find_hottest())->waste < URGENT_WASTE;
}

static ingot_job *take_hottest(void)
{
    ingot_job **hottest = find_hottest();
    ingot_job *job = *hottest;
    *hottest = job->next;
    return job;
}

static void enqueue(ingot_job *job)
{
    job->next = queue.waiting;
    queue.waiting = job;
}

/* Ends when there is nothing to do, so an idle process has no thread of ours. Ends too when it
 * needs another shell, which only the host's threads may open: the next request starts it again. */
static void *serve(void *unused)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.waiting && !queue.given_up && !queue.stopping && !queue.shell.has_ended &&
           queue.idling == can_idle()) {
        ingot_job *job = queue.current = take_hottest();
        ingot_manner manner = {.shell = &queue.shell, .cancel = &queue.cancel};
        atomic_store(&queue.cancel, false);
        pthread_mutex_unlock(&queue.lock);
        ingot_error *err = build(job, manner);
        pthread_mutex_lock(&queue.lock);
        queue.current = NULL;
        bool cancelled = err && atomic_load(&queue.cancel);
        queue.given_up = err && !cancelled;
        queue.failure = cancelled ? NULL : err;
        if (cancelled)
            ingot_error_free(err);
        if (job->abandoned)
            destroy(job);
        else if (cancelled)
            enqueue(job);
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

/* The child has no worker. The job that was under way stays with the interpreter. */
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

ingot_error *ingot_job_request(ingot_job *job, double waste)
{
    lock_queue();
    job->waste += waste;
    if (!job->requested && !queue.given_up) {
        job->requested = true;
        enqueue(job);
        ingot_rt.stats.compiles++;
    }
    if (queue.current && queue.idling && job->waste >= URGENT_WASTE)
        atomic_store(&queue.cancel, true);
    if (queue.waiting && !queue.working && !queue.given_up)
        start_worker();
    ingot_error *failure = queue.failure;
    queue.failure = NULL;
    unlock_queue();
    return failure;
}

void ingot_job_free(ingot_job *job)
{
    if (!job)
        return;
    lock_queue();
    for (ingot_job **place = &queue.waiting; *place; place = &(*place)->next) {
        if (*place == job) {
            *place = job->next;
            break;
        }
    }
    if (job == queue.current)
        job->abandoned = true;
    else
        destroy(job);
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
