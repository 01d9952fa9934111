#include "backends/cpu/compiler.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "backends/cpu/common.h"
#include "backends/cpu/finisher.h"
#include "base/runtime.h"

/* Rough figures for GCC. A call pays for starting, the prelude and linking, however many kernels it
 * has. They decide only when a kernel is built, and with which others. */
static const double CALL_SECONDS = 0.06, KERNEL_SECONDS = 0.04, KERNEL_SECONDS_PER_COST = 6e-4;

/* No kernel of a call can be used until all are built. */
static const double LONGEST_CALL_SECONDS = 2;
enum { MOST_IN_A_CALL = 64 };

/* A compiler starts at a low priority, on cycles that the program does not want. A busy program
 * leaves none. With a normal share, the compiler holds up one of its threads and so all of them,
 * and a short program never earns that back. So it gets one only when some kernels have lost more
 * than their call takes. Such a call also takes those that are well on their way. */
static const double PATIENCE = 2.5, WELL_ON_ITS_WAY = 0.5;

struct ingot_compilation {
    const ingot_isa *isa;
    ingot_text source;
    ingot_hash key;
    double seconds; /* that it adds to a call */
    void *handle;
    _Atomic(ingot_compiled) code;
    /* Under the queue's lock: */
    bool requested, taken, released;
    double lost_seconds; /* over PATIENCE */
    ingot_compilation *next;
};

/* The worker never takes the runtime's lock, so it is safe to wait for it under that lock. */
static struct {
    pthread_mutex_t lock;
    pthread_t worker;
    bool started; /* and not yet joined */
    bool working, stopping;
    ingot_shell shell;          /* the worker's, while it is working */
    bool idling;                /* the shell runs at a low priority */
    ingot_compilation *waiting; /* with those that the worker has taken */
    atomic_bool cancel;
    bool given_up;
    ingot_error *failure; /* until it is reported */
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void adopt(ingot_compilation *compilation, ingot_loaded loaded)
{
    if (!loaded.code)
        return;
    compilation->handle = loaded.handle;
    ingot_text_free(&compilation->source);
    atomic_store(&compilation->code, loaded.code);
}

static ingot_source source_of(const ingot_compilation *compilation)
{
    return (ingot_source){.key = compilation->key, .text = compilation->source.data};
}

ingot_compilation *ingot_compilation_new(const ingot_isa *isa, ingot_text *source, int cost)
{
    ingot_compilation *compilation =
        source->failed ? NULL : ingot_alloc_zeroed(1, sizeof *compilation);
    if (!compilation) {
        ingot_text_free(source);
        return NULL;
    }
    compilation->isa = isa;
    compilation->source = *source;
    compilation->key = ingot_source_key(isa, source->data);
    compilation->seconds = KERNEL_SECONDS + KERNEL_SECONDS_PER_COST * cost;
    ingot_loaded common = {.code = ingot_common_kernels_find(compilation->key)};
    adopt(compilation, common.code ? common : ingot_library_load(compilation->key));
    return compilation;
}

ingot_error *ingot_compilation_build(ingot_compilation *compilation)
{
    if (ingot_compilation_code(compilation))
        return NULL;
    ingot_rt.stats.compiles++;
    const ingot_source source = source_of(compilation);
    ingot_loaded loaded;
    ingot_error *err = ingot_library_build(
        &(ingot_build){.isa = compilation->isa, .sources = &source, .count = 1}, &loaded);
    adopt(compilation, loaded);
    return err;
}

ingot_compiled ingot_compilation_code(const ingot_compilation *compilation)
{
    return atomic_load(&compilation->code);
}

static void destroy(ingot_compilation *compilation)
{
    ingot_library_unload(&(ingot_loaded){.handle = compilation->handle});
    ingot_text_free(&compilation->source);
    ingot_free(compilation);
}

static void dequeue(const ingot_compilation *compilation)
{
    ingot_compilation **place = &queue.waiting;
    while (*place && *place != compilation)
        place = &(*place)->next;
    if (*place)
        *place = compilation->next;
}

static bool can_idle(void)
{
    double gain = 0;
    for (const ingot_compilation *c = queue.waiting; c; c = c->next)
        if (c->lost_seconds > c->seconds && !c->released)
            gain += c->lost_seconds - c->seconds;
    return gain < CALL_SECONDS;
}

static double heat(const ingot_compilation *compilation)
{
    return compilation->lost_seconds / compilation->seconds;
}

static ingot_compilation *take_hottest(double least_heat)
{
    ingot_compilation *hottest = NULL;
    for (ingot_compilation *c = queue.waiting; c; c = c->next)
        if (!c->taken && heat(c) >= least_heat && (!hottest || heat(c) > heat(hottest)))
            hottest = c;
    if (hottest)
        hottest->taken = true;
    return hottest;
}

typedef struct {
    ingot_compilation *members[MOST_IN_A_CALL];
    ingot_loaded loaded[MOST_IN_A_CALL];
    int count;
    bool is_final; /* those that it has not built never will be */
} call;

static bool fill(call *out)
{
    out->count = 0;
    for (double seconds = 0; out->count < MOST_IN_A_CALL && seconds < LONGEST_CALL_SECONDS;) {
        ingot_compilation *hottest = take_hottest(queue.idling ? 0 : WELL_ON_ITS_WAY);
        if (!hottest)
            break;
        out->members[out->count++] = hottest;
        seconds += hottest->seconds;
    }
    return out->count;
}

/* Without the queue's lock. Another process may have built some since they were first looked for;
 * those are handed over at once, and the others wait for the next call. */
static ingot_error *perform(call *c)
{
    ingot_source sources[MOST_IN_A_CALL];
    bool found = false;
    for (int m = 0; m < c->count; m++) {
        sources[m] = source_of(c->members[m]);
        c->loaded[m] = ingot_library_load(sources[m].key);
        found |= c->loaded[m].code != NULL;
    }
    const ingot_build build = {.isa = c->members[0]->isa,
                               .sources = sources,
                               .count = c->count,
                               .manner = {.shell = &queue.shell, .cancel = &queue.cancel}};
    ingot_error *err = found ? NULL : ingot_library_build_most(&build, c->loaded);
    c->is_final = !found && !err;
    return err;
}

static void settle(const call *c)
{
    for (int m = 0; m < c->count; m++) {
        ingot_compilation *member = c->members[m];
        member->taken = false;
        adopt(member, c->loaded[m]);
        if (c->loaded[m].code || c->is_final || member->released)
            dequeue(member);
        if (member->released)
            destroy(member);
    }
}

/* Ends when there is nothing to do, so an idle process has no thread of ours. Ends too when it
 * needs another shell, which only the host's threads may open: the next request starts it again. */
static void *serve(void *unused)
{
    call c;
    pthread_mutex_lock(&queue.lock);
    while (!queue.given_up && !queue.stopping && !queue.shell.has_ended &&
           queue.idling == can_idle() && fill(&c)) {
        atomic_store(&queue.cancel, false);
        pthread_mutex_unlock(&queue.lock);
        ingot_error *err = perform(&c);
        pthread_mutex_lock(&queue.lock);
        bool cancelled = err && atomic_load(&queue.cancel);
        queue.given_up = err && !cancelled;
        queue.failure = cancelled ? NULL : err;
        if (cancelled)
            ingot_error_free(err);
        settle(&c);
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

/* The child has no worker. */
static void enter_child(void)
{
    queue.started = queue.working = false;
    for (ingot_compilation *c = queue.waiting; c; c = c->next)
        c->taken = c->released;
    ingot_shell_close(&queue.shell);
    unlock_queue();
}

/* Before the runtime's own handlers, so that a fork takes the runtime's lock first. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_queue, unlock_queue, enter_child);
}

static void stop_worker(void)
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
}

/* The queue stays stopped, since other threads of the host may still be launching kernels. */
static void leave_to_finisher(void)
{
    static ingot_source sources[INGOT_MOST_FINISHED];
    stop_worker();
    lock_queue();
    int count = 0;
    for (ingot_compilation *c = take_hottest(0); c && count < INGOT_MOST_FINISHED;
         c = take_hottest(0))
        sources[count++] = source_of(c);
    if (count && !queue.given_up)
        ingot_finisher_start(queue.waiting->isa, sources, count);
    unlock_queue();
}

static void start_worker(void)
{
    static bool stops_at_exit;
    if (!stops_at_exit)
        stops_at_exit = atexit(leave_to_finisher) == 0;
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

ingot_error *ingot_compilation_request(ingot_compilation *compilation, double lost_seconds)
{
    lock_queue();
    compilation->lost_seconds += lost_seconds / PATIENCE;
    if (!compilation->requested && !queue.given_up) {
        compilation->requested = true;
        compilation->next = queue.waiting;
        queue.waiting = compilation;
        ingot_rt.stats.compiles++;
    }
    if (queue.working && queue.idling && heat(compilation) > 1 && !can_idle())
        atomic_store(&queue.cancel, true);
    if (queue.waiting && !queue.working && !queue.given_up && !queue.stopping)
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
    compilation->released = true;
    if (!compilation->taken) {
        dequeue(compilation);
        destroy(compilation);
    }
    unlock_queue();
}

void ingot_compiler_stop(void)
{
    stop_worker();
    lock_queue();
    queue.stopping = false;
    ingot_error_free(queue.failure);
    queue.failure = NULL;
    queue.given_up = false;
    unlock_queue();
}
