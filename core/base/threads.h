/* threads.h: work on the host's threads. */
#ifndef INGOT_THREADS_H
#define INGOT_THREADS_H

#include <stdint.h>

/* At least 1. */
int64_t ingot_thread_count(void);

/* Calls body(context, begin, end) over [0, count), on the host's threads if it provides them. */
void ingot_parallel_for(int64_t count, void (*body)(void *, int64_t, int64_t), void *context);

/* Calls run(context, item, worker) once for each of `count` items. No two calls at a time have the
 * same worker, which is below `workers`.
 *
 * Each worker begins with its own stretch of the items, as in PyTorch's kernels, so it tends to
 * meet data that its core has just written. It then helps the others, since a thread may start late
 * or lose its core to a compiler. */
void ingot_spread(int64_t count, int64_t workers, void (*run)(void *, int64_t, int64_t),
                  void *context);

#endif
