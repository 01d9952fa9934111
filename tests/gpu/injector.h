/* injector.h: a driver that passes calls on to the tested engine's, and injects faults. */
#ifndef INGOT_TESTS_INJECTOR_H
#define INGOT_TESTS_INJECTOR_H

#include "scene.h"

typedef struct {
    /* These take effect when the device opens. */
    bool no_device, no_sharing, no_f64, keeps_denormals;
    int cores, max_bindings;
    size_t memory_bytes;
    /* These at once. */
    const char *replace,
        *with; /* in the text of each new kernel; without `with`, it does not build */
    bool builds_hang, dispatches_fail, commits_fail, batches_fail, batches_hang, copies_fail;
    const char *favoured; /* the dispatches of new kernels with this text are counted apart */
    /* By number. */
    int64_t failing_dispatch; /* is refused */
    int64_t failing_batch;    /* does half of each dispatch twice, and fails */
    int64_t hanging_batch;    /* never ends */
    int64_t failing_download; /* copies half */

    bool runs_one_group; /* of each dispatch, for launches that would take too long */
    bool suspends; /* the next wait stops the whole process for three seconds, as Ctrl-Z would */
} injection;

typedef struct {
    int64_t builds, dispatches, favoured_dispatches, uploads, downloads, finishes, live_buffers;
    int64_t committed, finished; /* batches */
    int64_t groups, most_groups; /* in all, and in one batch */
} driver_calls;

extern driver_calls calls;

/* Installs the injector if need be, and sets what it does. */
void inject(injection what);

bool keeps_journal(void);

/* As run_on_both, where the first batch fails, and the CPU repeats its work. A card with its own
 * memory keeps no journal under a named engine, and has nothing to compare. */
void compare_after_failure(void (*scene)(int), int variant, double tolerance);

/* While they are held, no batch is reported to have ended. Any thread may call these two. */
void hold_batches(bool held);
bool is_held_batch_awaited(void); /* since they were last held */

#endif
