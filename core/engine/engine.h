/* engine.h: all that the executor and the memory pool know of a back end. Used under the lock. */
#ifndef INGOT_ENGINE_H
#define INGOT_ENGINE_H

#include "engine/job.h"

/* What the planner keeps within. */
typedef struct {
    int max_bindings;      /* of one kernel */
    int64_t wanted_rows;   /* a long reduction with fewer rows than this is cut into chunks */
    bool has_epilogues;    /* a routine may run together with the step after it */
    bool updates_in_place; /* at no more cost than writing elsewhere */
    bool takes_stand_ins; /* a loop that nothing fuses with runs as the host's kernel, if offered */
} ingot_caps;

/* The least of several timings, since noise only ever adds to one. */
typedef struct {
    float seconds;
    uint32_t count;
} ingot_best_time;

enum { INGOT_TIMINGS_OF_A_KIND = 3 }; /* before its own rate is believed */

/* How long things take, in seconds. */
typedef struct {
    double launch;       /* of a kernel with nothing to do, among others */
    double wait;         /* for such a kernel alone, beyond its launch */
    double byte;         /* read or written */
    double operation;    /* one unit of ingot_ir_cost at one point */
    double multiply_add; /* of f32, in a matmul */
    double copy;         /* of a small memory between the host and the engine */
    double copied_byte;  /* of a large one; next to nothing where they share it */
    ingot_best_time of_kind[INGOT_KIND_COUNT]; /* a multiply-add, in the program's own routines */
} ingot_rates;

typedef enum {
    INGOT_TAKEN,
    INGOT_LATER,  /* its kernel is being built */
    INGOT_UNABLE, /* whatever the user must know of it has been said */
} ingot_answer;

/* A point in the order of an engine's work. 0 has always been passed. */
typedef uint64_t ingot_fence;

/* The further slots of a device: an engine that works by itself while the host goes on, on its own
 * copy of each memory or on the host's bytes. */
typedef struct {
    /* As `submit`, but it only readies the job's kernels. */
    ingot_answer (*prepare)(ingot_engine *, const ingot_job *);
    void (*commit)(ingot_engine *); /* starts what has been submitted */

    /* What must pass before the host uses `memory` in that way; with NULL, all work so far. */
    ingot_fence (*fence)(ingot_engine *, const ingot_memory *memory, ingot_access);
    ingot_fence (*fence_for_room)(ingot_engine *); /* before `submit` can queue more */
    /* Does not wait. A fence also passes when the work before it has failed or timed out. */
    bool (*has_passed)(ingot_engine *, ingot_fence);
    ingot_error *(*take_failure)(ingot_engine *); /* a lost result that no read has reported */
    void (*before_fork)(ingot_engine *);
    /* Waits for its older work, if it can with the newer still running. After two calls it is idle.
     */
    void (*catch_up)(ingot_engine *);

    /* Seconds that it adds to a step for storing `bytes`; `updates` if it does so in place. */
    double (*price_store)(const ingot_engine *, double bytes, bool updates);

    /* Whether it would have to copy the memory, or wait, before a job writes over it. */
    bool (*needs_value)(ingot_engine *, const ingot_memory *, bool job_reads_it);

    /* For a memory whose `device` it is. */
    ingot_error *(*give_to_host)(ingot_memory *, ingot_access); /* may wait */
    ingot_location (*locate)(const ingot_memory *);
    /* No new job will read the contents. `is_held` if the block stays out of use for its sake. */
    void (*discard)(ingot_memory *, bool is_held);
    bool (*recycle)(ingot_memory *); /* for a new owner; false if it must be destroyed instead */
    bool (*detach)(ingot_memory *);  /* false if the device may still touch the host's bytes */
} ingot_device_vtable;

typedef struct {
    /* Seconds at the engine's rates, or INFINITY if it cannot run such work at present. */
    double (*price)(ingot_engine *, ingot_kind, const ingot_cost *);
    /* Jobs take effect in the order given. One that is not taken, or fails, has written nothing.
     * Only a device declines a job that it has priced. */
    ingot_error *(*submit)(ingot_engine *, const ingot_job *, ingot_answer *out);
    void (*forget)(ingot_engine *, ingot_kernel *); /* frees what it keeps in `prepared` */
    void (*close)(ingot_engine *);
    const ingot_device_vtable *device; /* NULL if a job has ended when `submit` returns */
} ingot_engine_vtable;

struct ingot_engine {
    const ingot_engine_vtable *vtable;
    ingot_engine_id id; /* under which its launches are counted */
    const char *name;   /* of the processor, for people */
    ingot_caps caps;
    ingot_rates rates;
    size_t max_buffer_bytes;
    bool is_unified; /* it computes on the host's memory */
    bool is_forced;  /* it gets all that it can run, whatever the price */
    bool learns;     /* while it is open, plans are timed: see exec/stopwatch.h */
};

/* A middling CPU, for estimates that need no measuring. */
extern const ingot_rates ingot_nominal_rates;

/* The usual price: a launch, and the longer of moving and computing. */
double ingot_rates_price(const ingot_rates *rates, const ingot_cost *cost, double f64_slowdown);

/* The same, at the kind's own rate if that is known. */
double ingot_rates_price_kind(const ingot_rates *rates, ingot_kind kind, const ingot_cost *cost,
                              double f64_slowdown);

/* What is left of a timing without its overhead. Noise must not make work look free. */
double ingot_rates_beyond(double seconds, double overhead);

/* For work of the library's own. A job that is declined is an error. */
ingot_error *ingot_engine_run(ingot_engine *engine, const ingot_job *job);

/* Waits for all its work, with the lock held, and reports a failure that nobody has seen. */
ingot_error *ingot_engine_finish(ingot_engine *engine);

/* Between two looks at a fence: returns at once at first, and sleeps as the wait grows longer. */
void ingot_pause(double waiting_since);

#endif
