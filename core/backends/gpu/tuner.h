/* tuner.h: finds the fastest schedule for each class of job (see family.h), on the device at hand.
 *
 * Each time a class has had enough work, its best schedule so far races one other on a real job.
 * That kernel is built in the background and has the usual trial. Results are cached by the
 * device's identity. */
#ifndef INGOT_GPU_TUNER_H
#define INGOT_GPU_TUNER_H

#include "backends/gpu/variant.h"

typedef struct ingot_gpu ingot_gpu;
typedef struct ingot_job_class ingot_job_class;

typedef struct {
    ingot_job_class *classes;
    int class_count;
    double started_at, seconds; /* since when it has watched, and how long its races have taken */
} ingot_tuner;

/* When a race may be run. Tests and benchmarks change these. */
typedef struct {
    double share;     /* of the time since the first job */
    double work;      /* that a class must have had since its last race, */
    double jobs;      /* which is also so many times the job's */
    double least_job; /* one with less work takes as long as a launch does, and is left alone */
    double (*clock)(void);
} ingot_tuning_budget;

extern ingot_tuning_budget ingot_budget_for_tuning;

typedef enum {
    INGOT_TUNED_AS_USUAL,
    INGOT_TUNED_OTHERWISE,
    INGOT_TUNED_APART, /* the routine and its epilogue are faster as two jobs */
} ingot_tuning;

/* Gives `variant`, which is the kind's own choice, the best schedule that is known. With `runs` it
 * may first hold a race, which writes the job's results. */
ingot_tuning ingot_tune(ingot_gpu *gpu, const ingot_job *job, bool runs, ingot_variant *variant);

/* Whether some class that has run since the last call has schedules left to try. */
bool ingot_tuner_is_busy(ingot_engine *gpu);

void ingot_tuner_close(ingot_tuner *tuner);

#endif
