/* runtime.h: the state that all layers share: the lock, settings, host and counters. */
#ifndef INGOT_RUNTIME_H
#define INGOT_RUNTIME_H

#include "base/settings.h"
#include "ingot.h"

typedef struct {
    bool ready;  /* between ingot_init and ingot_shutdown */
    bool forked; /* this process is a child of the one that called ingot_init */
    ingot_settings settings;
    ingot_host host;
    ingot_stats stats;
    void (*after_unlock)(void); /* called once, by the thread that next gives up the lock */
    void (*before_fork)(void);  /* called under the lock */
} ingot_runtime;

extern ingot_runtime ingot_rt;

/* Every public function takes this lock, which is not recursive. */
void ingot_lock(void);
bool ingot_try_lock(void);
void ingot_unlock(void);
bool ingot_lock_is_wanted(void); /* another thread is waiting for it */

/* From now on a fork waits for the lock, and takes it before any lock that a constructor guards. */
void ingot_watch_forks(void);

/* An error unless ingot_init has succeeded. */
ingot_error *ingot_check_ready(void);

void ingot_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
double ingot_seconds(void); /* monotonic */

/* The clock for timeouts, which any thread may read. It counts at most a tenth of a second between
 * two readings, so a wait that polls it does not expire under Ctrl-Z or while the machine sleeps.
 */
double ingot_waking_seconds(void);

static inline bool ingot_interrupted(void)
{
    return ingot_rt.host.interrupted && ingot_rt.host.interrupted();
}

static inline bool ingot_is_deterministic(void)
{
    return ingot_rt.host.deterministic && ingot_rt.host.deterministic();
}

static inline unsigned ingot_host_libraries(void)
{
    return ingot_rt.host.libraries ? ingot_rt.host.libraries() : 0;
}

static inline bool ingot_debugging(unsigned topics)
{
    return (ingot_rt.settings.debug & topics) != 0;
}

#endif
