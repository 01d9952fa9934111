/* sorted_scatter.h: a loop that scatters in the order of its targets.
 *
 * In the plain schedule, every thread that shares a row reads all its indices. For long rows, one
 * kernel stores the offsets instead, as keys, and a stable sort brings equal ones together. The
 * loop then goes through the sorted keys, and visits each element once. Its job has a routine that
 * only brings those along, so the CPU's version of it is the loop alone. */
#ifndef INGOT_GPU_SORTED_SCATTER_H
#define INGOT_GPU_SORTED_SCATTER_H

#include "backends/gpu/loop.h"

/* The routine's operands. Each scatter has a part of each, in turn. The keys have the routine's
 * dtype, a point's number in its row is an i64, and a span's sum has 8 bytes. */
enum { INGOT_SCATTER_SUMS, INGOT_SCATTER_KEYS, INGOT_SCATTER_POINTS, INGOT_SCATTER_OPERANDS };

/* The routine's sizes. */
typedef struct {
    ingot_count span; /* a thread takes so many keys of a row, which is a power of two */
    ingot_count length, threads, keys;   /* of a row; and for each scatter, of the other two */
    ingot_count strides[INGOT_MAX_RANK]; /* of the keys, along the loop's dimensions */
} ingot_scatter_sizes;

/* The loop kind's `rewrite`. */
ingot_answer ingot_offer_loop(ingot_engine *gpu, const ingot_job *job, bool runs);

/* The seconds that it takes to keep a step's scatters in order. */
double ingot_price_scatter(const ingot_engine *gpu, const ingot_cost *cost);

/* Whether a span with one target is summed by itself. A half type rounds after every term. */
static inline bool ingot_scatter_sums_spans(const ingot_ir *ir, const ingot_instr *instr)
{
    return instr->opcode == INGOT_SCATTER && instr->detail &&
           !ingot_is_half(ir->operands[instr->ref].dtype);
}

int ingot_count_scatters(const ingot_ir *ir);

/* How many stages the kernel has before its other work: one for each scatter, after one
 * for the spans' sums if there are any. */
int ingot_scatter_stages(const ingot_ir *ir);

void ingot_print_sorted_scatter(ingot_printer *p);

/* A loop that stores the keys of all another's scatters, before they are sorted. */
typedef struct {
    ingot_launch launch;
    int64_t sizes[INGOT_MAX_RANK];
    ingot_memory *memories[INGOT_MAX_OPERANDS];
    ingot_layout layouts[INGOT_MAX_OPERANDS];
} ingot_key_launch;

/* `sorted` is the job that will use them, whose routine has its sizes and dtype. */
ingot_error *ingot_make_key_launch(const ingot_job *sorted, ingot_memory *keys,
                                   ingot_key_launch *out);

#endif
