/* exec.h: the executor. It gets a batch's plan, places it, binds it to memory, submits it, and says
 * what became of it. Used under the lock.
 *
 * It checks first that the plan fits under the limit, and then gives each step its memory just
 * before it runs. A plan can stop between any two steps with nothing lost: the steps that are left
 * become nodes again. That is how it gives way to Ctrl-C, to a system that refuses memory, and to
 * another thread while a GPU is busy. */
#ifndef INGOT_EXEC_H
#define INGOT_EXEC_H

#include "plan/plan.h"

typedef struct {
    const ingot_batch *batch;
    const ingot_buffer *mapped; /* what the host is about to look at, or NULL */
    int64_t eager_bytes;        /* the most that eager execution held during the batch */
    bool is_atomic;             /* it takes all its memory first, and does not stop */
    bool on_cpu;                /* whatever the engine */
} ingot_request;

typedef enum {
    INGOT_NOT_STARTED, /* nothing has changed */
    INGOT_STOPPED,     /* `rest` does what is left */
    INGOT_FAILED,      /* the steps from `failed_step` on will never run */
    INGOT_FINISHED,
} ingot_progress;

typedef struct {
    ingot_progress progress;
    int failed_step;
    ingot_node *rest;      /* chained by `next`; the caller's */
    ingot_buffer *created; /* for their temporaries, chained by `next_created`; each has a holder */
} ingot_execution;

/* A plan with what the executor remembers of it. */
typedef struct ingot_cached_plan {
    const ingot_plan *plan;
    bool *on_gpu;                /* by step: its latest placement, */
    ingot_hash placed_for;       /* and what that depended on */
    ingot_best_time (*times)[2]; /* by step, on the CPU and on the GPU: see stopwatch.h */
    uint64_t runs;               /* that could have been timed */
    ingot_hash key, form;
    struct ingot_cached_plan *next_in_bucket, *next_model, *newer, *older;
} ingot_cached_plan;

/* Decides which nodes to decompose, and finds or builds the plan.
 * *out is good until the next call. */
ingot_error *ingot_exec_prepare(const ingot_request *request, ingot_cached_plan **out);

/* If it neither finishes nor gives an error, it has given way to another thread: the caller waits
 * with ingot_exec_wait, and goes on. */
ingot_error *ingot_exec_run(const ingot_request *request, ingot_cached_plan *cached,
                            ingot_execution *out);

ingot_engine *ingot_exec_gpu(void); /* NULL unless one is open */

/* Waits until the host may use `memory` in that way; with NULL, for all work so far. The lock is
 * given up meanwhile. Ctrl-C ends it with an error. */
ingot_error *ingot_exec_wait(const ingot_memory *memory, ingot_access access);

/* Waits for all work so far, and reports a failure that nobody has seen. */
ingot_error *ingot_exec_synchronize(void);

/* How finely a plan can stop. Tests lower these. */
typedef struct {
    double poll_s;  /* between two looks for Ctrl-C */
    double slice_s; /* a longer loop runs on the CPU in slices; at nominal rates */
} ingot_exec_pace;

extern ingot_exec_pace ingot_pace;

/* Frees the plans and kernels. */
void ingot_exec_clear(void);

#endif
