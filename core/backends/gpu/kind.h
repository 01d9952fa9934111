/* kind.h: all that the shared GPU code knows of a kind of work.
 *
 * Each kind that a GPU runs has one of these, in the file of its name, and a row in kind.c. A job
 * with a routine is of the routine's kind, which also prints the epilogue if there is one.
 *
 * A routine's `call` dies with its node, and may need the host. Neither would do for the journal or
 * a trial, so a kind whose routines have one rewrites them into routines that have not. */
#ifndef INGOT_GPU_KIND_H
#define INGOT_GPU_KIND_H

#include "backends/gpu/driver.h"
#include "backends/gpu/family.h"
#include "backends/gpu/mock.h"
#include "backends/gpu/tiles.h"

typedef struct {
    const char *name; /* of a routine, in warnings */
    int rank;         /* how many sizes its routines have, after `rewrite` */
    bool lacks_f64;

    /* Completes a variant whose bindings are set. NULL if there is nothing to choose. */
    void (*choose_variant)(const ingot_gpu_facts *, const ingot_job *, bool has_simd_matrix,
                           ingot_variant *);
    /* Optional, for the tuner. The variant is the kind's own choice; false if it has no rivals. */
    bool (*find_family)(const ingot_gpu_facts *, const ingot_job *, const ingot_variant *,
                        ingot_family *);
    /* Turns that variant into a candidate. One with another text must be `is_optional`. */
    void (*adopt)(int candidate, bool has_simd_matrix, ingot_variant *);
    ingot_grid (*choose_grid)(const ingot_gpu_facts *, const ingot_job *, const ingot_variant *);
    ingot_group_work *group_work;

    /* The text may depend only on the printer's variant and IR. */
    void (*print_body)(ingot_printer *);
    /* Its own members of the argument block, by their id less INGOT_FIELD_OWN. */
    const char *const *field_names;
    int64_t (*field_value)(ingot_field, const ingot_job *, const ingot_grid *, const ingot_piece *);

    /* Gives the mock its sizes, layouts and regions, so that the variant can run it. */
    void (*lay_out_mock)(ingot_mock *, const ingot_job *model, const ingot_variant *);

    /* Optional. Once a mock is filled, computes the inputs that must agree with the others. */
    ingot_error *(*complete_mock)(ingot_engine *for_loops, ingot_mock *);

    /* Optional. Passes other jobs to ingot_gpu_offer in this one's place, and answers for them all.
     * Any may be declined, and the fallback engine then writes all the job's results afresh. */
    ingot_answer (*rewrite)(ingot_engine *gpu, const ingot_job *, bool runs);
    /* Runs a routine that `rewrite` made with the help of the engine for matmuls. */
    ingot_error *(*run_rewritten)(ingot_engine *, const ingot_routine *);
} ingot_gpu_kind;

extern const ingot_gpu_kind ingot_gpu_loop, ingot_gpu_matmul, ingot_gpu_convolution,
    ingot_gpu_convolution_backward, ingot_gpu_attention;
extern const ingot_gpu_kind ingot_gpu_sort, ingot_gpu_scan, ingot_gpu_resample;

extern const ingot_gpu_kind ingot_gpu_sorted_scatter;

extern const ingot_gpu_kind ingot_gpu_unrolled; /* serves every kind that can be */

/* NULL for a kind that no GPU runs. */
extern const ingot_gpu_kind *const ingot_gpu_kinds[INGOT_KIND_COUNT];

static inline ingot_kind ingot_kind_of(const ingot_job *job)
{
    return job->routine ? job->routine->kind : INGOT_KIND_LOOP;
}

/* Queues the job as it is, or with `runs` false only readies its kernel. */
ingot_answer ingot_gpu_offer(ingot_engine *engine, const ingot_job *job, bool runs);

/* Runs what ingot_gpu_offer was given on the engines that `fallback` names. */
ingot_error *ingot_gpu_run_on_fallback(ingot_engine *(*fallback)(ingot_kind), const ingot_job *job);

#endif
