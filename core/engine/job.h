/* job.h: one step of a plan, bound to memories, as an engine is handed it. */
#ifndef INGOT_JOB_H
#define INGOT_JOB_H

#include "base/alloc.h"
#include "engine/kernels.h"
#include "engine/kinds.h"
#include "engine/memory.h"

/* A kernel with its arguments. No size is zero. */
typedef struct {
    ingot_kernel *kernel;
    const int64_t *sizes;
    ingot_memory *const *memories; /* by binding */
    uint64_t overwritten;          /* bit b: binding b's old contents are not needed */
    const ingot_layout *layouts;   /* by operand */
    const ingot_scalar *params;
    const ingot_axis *axes;
} ingot_launch;

/* The op that a routine was recorded from, so that the host's own kernel can run it. */
typedef struct {
    ingot_arena arena; /* holds all of this */
    int op, arg_count, result_count;
    ingot_arg *args;
    ingot_tensor *results;
    ingot_tensor **tensors; /* by operand: where it stands in `args` or `results` */
    const void *details;    /* the checked arguments, in the struct that its kind defines */
} ingot_host_call;

/* Work of any kind but the loop. Each result fills a memory of its own. */
typedef struct {
    ingot_kind kind;
    ingot_dtype dtype, result_dtype; /* of its first input, and of its first result */
    const int64_t *sizes;
    int operand_count;
    uint64_t results;              /* bit o: operand o is written */
    ingot_memory *const *memories; /* by operand; two inputs may share one */
    const ingot_layout *layouts;
    const ingot_host_call *call; /* NULL for a matmul */
    /* Of a matmul's two factors. Unless 0, that one is stored in this dtype, and cast to `dtype`.
     */
    ingot_dtype cast_from[2];
} ingot_routine;

/* A matmul is as ingot_gemm, except that half types may have an f32 result. These are its sizes and
 * its operands, whose layouts have three strides: batch, row and column. */
enum { INGOT_MATMUL_BATCH, INGOT_MATMUL_M, INGOT_MATMUL_N, INGOT_MATMUL_K, INGOT_MATMUL_RANK };
enum { INGOT_MATMUL_OUT, INGOT_MATMUL_A, INGOT_MATMUL_B, INGOT_MATMUL_OPERANDS };

/* A launch, a routine, or both. Then the launch is the routine's epilogue: it reduces nothing, and
 * reads the routine's result at each point in order. Borrowed for the call. */
typedef struct {
    const ingot_launch *launch;
    const ingot_routine *routine;
    bool drops_result; /* only the epilogue reads the routine's result, so it need not be stored */
} ingot_job;

/* What a step asks of any engine. */
typedef struct {
    double bytes;         /* read and written */
    double operations;    /* in the units of ingot_ir_cost */
    double multiply_adds; /* of real numbers */
    double scattered;     /* the length of the rows that it scatters, which go in order */
    double indices;       /* how many it scatters by, where rows that share theirs count once */
    double launches;      /* beyond the first, of a routine that is unrolled */
    bool is_f64;
} ingot_cost;

#endif
