#include "base/runtime.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/numeric.h"
#include "base/status.h"

ingot_runtime ingot_rt;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int waiting_threads;

bool ingot_lock_is_wanted(void)
{
    return waiting_threads > 0;
}

void ingot_lock(void)
{
    if (pthread_mutex_trylock(&lock) != 0) {
        waiting_threads++;
        pthread_mutex_lock(&lock);
        waiting_threads--;
    }
    ingot_status->locked = true;
}

bool ingot_try_lock(void)
{
    return pthread_mutex_trylock(&lock) == 0;
}

/* The counters change only under the lock, so the page is always up to date. */
static void update_status(void)
{
    ingot_status_page *page = ingot_status;
    page->locked = false;
    page->ops_recorded = ingot_rt.stats.ops_recorded;
    page->flushes = ingot_rt.stats.flushes;
    memcpy(page->kernels_launched, ingot_rt.stats.kernels_launched, sizeof page->kernels_launched);
    page->bytes_allocated = ingot_rt.stats.bytes_allocated;
    page->memory_limit = (int64_t)ingot_rt.settings.memory_limit;
}

void ingot_unlock(void)
{
    update_status();
    void (*callback)(void) = ingot_rt.after_unlock;
    ingot_rt.after_unlock = NULL;
    pthread_mutex_unlock(&lock);
    if (callback)
        callback();
}

static void publish_status(void)
{
    ingot_lock();
    ingot_status_publish();
    ingot_unlock();
}

static void prepare_fork(void)
{
    ingot_lock();
    if (ingot_rt.before_fork)
        ingot_rt.before_fork();
}

static void enter_child(void)
{
    ingot_rt.forked = ingot_rt.ready;
    waiting_threads = 0;
    ingot_status_detach();
    ingot_unlock();
    /* Not at once, since most children never use ingot. */
    ingot_rt.after_unlock = publish_status;
}

static void add_fork_handlers(void)
{
    pthread_atfork(prepare_fork, ingot_unlock, enter_child);
}

void ingot_watch_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_fork_handlers);
}

ingot_error *ingot_check_ready(void)
{
    return ingot_rt.ready ? NULL : ingot_error_new(INGOT_ERROR_VALUE, "call ingot_init first");
}

void ingot_warn(const char *format, ...)
{
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (ingot_rt.host.warn)
        ingot_rt.host.warn(message);
    else
        fprintf(stderr, "ingot: %s\n", message);
}

double ingot_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double ingot_waking_seconds(void)
{
    enum { LONGEST_GAP_NS = 100000000 };
    static _Atomic int64_t last_ns;
    static _Atomic int64_t awake_ns;
    int64_t now = (int64_t)(ingot_seconds() * 1e9);
    int64_t gap = now - atomic_exchange(&last_ns, now); /* negative if another thread overtook */
    gap = ingot_greatest(0, ingot_least(gap, LONGEST_GAP_NS));
    return (double)(atomic_fetch_add(&awake_ns, gap) + gap) * 1e-9;
}
