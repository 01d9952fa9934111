/* builder.h: how a lowering or a decomposition writes nodes. Used under the lock.
 *
 * A builder collects nodes, which its owner then takes all or none of. It remembers the first error
 * or refusal and ignores what follows, so lowerings need no checks between calls.
 *
 *     ingot_begin(b, x.rank, x.sizes, 1U << dim);
 *     ingot_value v = ingot_load(b, &x);
 *     ingot_store(b, &out, ingot_binary(b, INGOT_SUB, v, ingot_reduce(b, INGOT_MAX, v)));
 *     ingot_end(b);
 */
#ifndef INGOT_BUILDER_H
#define INGOT_BUILDER_H

#include "nodes/node.h"

enum {
    INGOT_OP_NODES = 8192, /* planning takes memory for each */
    INGOT_NODE_INSTRS = 192,
    INGOT_NODE_OPERANDS = 28,
    INGOT_NODE_PARAMS = 16,
    INGOT_NODE_AXES = 8,
};

/* That some values are in [low, high), which is known only once a node has run. */
typedef struct {
    ingot_buffer *farthest; /* one i64: the greatest of value - low, as unsigned numbers */
    int64_t low, high;
    ingot_error_kind kind;
    const char *complaint; /* static; NULL for indices */
} ingot_check;

typedef struct {
    const char *name;
    ingot_error *error;
    bool declined;
    bool depends_on_values; /* its nodes would not do for other tensors of the same layouts */
    ingot_node *first, *last;
    ingot_buffer *created; /* the buffers of its new tensors, chained by `next_created` */
    int check_count;
    ingot_check checks[INGOT_MAX_RANK];
    /* The rest is private. */
    ingot_arena *arena;
    int node_count;
    int rank;
    unsigned reduced; /* without the dimensions of size 1 */
    int64_t points;
    int64_t sizes[INGOT_MAX_RANK];
    int instr_count, use_count, param_count, axis_count;
    ingot_instr instrs[INGOT_NODE_INSTRS];
    ingot_use uses[INGOT_NODE_OPERANDS];
    ingot_scalar params[INGOT_NODE_PARAMS];
    ingot_axis axes[INGOT_NODE_AXES];
} ingot_builder;

/* `name` is static. Nodes and buffers are made in `arena`, or with NULL each by itself. */
void ingot_builder_start(ingot_builder *b, const char *name, ingot_arena *arena);

/* Leaves the op to the host. The builder also declines by itself when it gets too many nodes or one
 * is too large, a tensor reaches past its buffer or does not broadcast, a primitive gets the wrong
 * types, a stored tensor overlaps itself, or a node stores where it loads or stores at another
 * point. */
void ingot_decline(ingot_builder *b);

static inline bool ingot_builder_ok(const ingot_builder *b)
{
    return !b->error && !b->declined;
}

/* Both are NULL after a failure. The copy's uses are still on the model's buffers. */
ingot_buffer *ingot_new_buffer(ingot_builder *b, size_t bytes);
ingot_node *ingot_add_copy(ingot_builder *b, const ingot_node *model);

/* A tensor on a fresh buffer, for a result or a temporary. NULL `strides` means contiguous. */
ingot_tensor ingot_new_tensor(ingot_builder *b, ingot_dtype dtype, int rank, const int64_t *sizes,
                              const int64_t *strides);

/* The byte after the tensor's last one; 0 if it is empty, INT64_MAX if it makes no sense. */
int64_t ingot_tensor_end(const ingot_tensor *tensor);
bool ingot_tensor_fits(const ingot_tensor *tensor); /* in its buffer */

/* The real (0) or imaginary (1) part of a complex tensor. */
ingot_tensor ingot_part(const ingot_tensor *tensor, int part);

/* A node: one loop over `sizes`. Bit d of `reduced` marks a dimension that ingot_reduce folds, or
 * along which a scatter's points may collide. Tensors broadcast to `sizes` as in NumPy; a reduced
 * result is stored to a tensor with size 1 in the reduced dimensions. A node with no points records
 * nothing, unless it has rows to store: then it declines. Loads do not see the node's own stores.
 */
void ingot_begin(ingot_builder *b, int rank, const int64_t *sizes, unsigned reduced);
void ingot_end(ingot_builder *b);

/* Narrow dtypes load as i32 or f32 (ingot_value_type). No complex tensors: see ingot_part. */
ingot_value ingot_load(ingot_builder *b, const ingot_tensor *tensor);

/* Converts `value` to the tensor's dtype. */
void ingot_store(ingot_builder *b, const ingot_tensor *tensor, ingot_value value);
void ingot_store_complex(ingot_builder *b, const ingot_tensor *tensor, ingot_value real,
                         ingot_value imag);

/* A constant is part of the kernel; a parameter is not. Whatever the user chose is a parameter.
 * Both are made in the value type of `dtype`, without rounding to a narrow one. */
ingot_value ingot_const(ingot_builder *b, ingot_dtype dtype, double value);
ingot_value ingot_param(ingot_builder *b, ingot_dtype dtype, double value);
ingot_value ingot_param_int(ingot_builder *b, ingot_dtype dtype, int64_t value);

/* i64: the position along one dimension, or the sum of all positions times `strides`. */
ingot_value ingot_position(ingot_builder *b, int dim);
ingot_value ingot_iota(ingot_builder *b, const int64_t *strides);

ingot_dtype ingot_type_of(const ingot_builder *b, ingot_value value);
ingot_value ingot_unary(ingot_builder *b, ingot_opcode primitive, ingot_value x);
ingot_value ingot_binary(ingot_builder *b, ingot_opcode primitive, ingot_value x, ingot_value y);
ingot_value ingot_where(ingot_builder *b, ingot_value condition, ingot_value x, ingot_value y);

/* x * y + z, of floats. */
ingot_value ingot_fma(ingot_builder *b, ingot_value x, ingot_value y, ingot_value z);

/* Converts, and rounds or wraps if `dtype` is narrow. */
ingot_value ingot_cast(ingot_builder *b, ingot_value x, ingot_dtype dtype);

/* Between an f32 or f64 and the integer of its size that has the same bits. */
ingot_value ingot_reinterpret(ingot_builder *b, ingot_value x);

/* Folds by ADD, MUL, MIN, MAX, AND or OR. The result may be used at every point of its row. */
ingot_value ingot_reduce(ingot_builder *b, ingot_opcode primitive, ingot_value x);

/* Turns an index into an offset in elements. A negative index counts from the end. Kernels clamp
 * and never report, so the lowering checks the range too. Add offsets to index several axes. */
ingot_value ingot_index(ingot_builder *b, ingot_value index, int64_t size, int64_t stride);

/* `tensor` lays out the dimensions that are not indexed, and has stride 0 along the others. For a
 * scatter, exactly those with stride 0 are the node's reduced ones. `offset` is a sum of indexes.
 */
ingot_value ingot_gather(ingot_builder *b, const ingot_tensor *tensor, ingot_value offset);
void ingot_scatter(ingot_builder *b, const ingot_tensor *tensor, ingot_value offset,
                   ingot_value value, bool accumulate);

/* Whole nodes, outside ingot_begin and ingot_end. */

/* All three have rank 3, one float or complex dtype, and no size 0. `out` is contiguous, from
 * ingot_new_tensor. */
void ingot_record_matmul(ingot_builder *b, const ingot_tensor *out, const ingot_tensor *x,
                         const ingot_tensor *y);

/* An op whose arguments have been checked, since the host must not find fault with them later. */
typedef struct {
    int op, arg_count, result_count;
    const ingot_arg *args;
    const ingot_tensor *results; /* from ingot_new_tensor; one with a NULL buffer is undefined */
    const void *details;         /* what the kind's header defines, or NULL */
    size_t detail_bytes;
} ingot_op_record;

/* A routine that reads the op's tensors and fills its results. Everything is copied. */
void ingot_record_routine(ingot_builder *b, ingot_kind kind, const ingot_op_record *op);

/* Offers the host's kernel for the op in the place of its one node, a loop. They must give the same
 * values, since the planner takes the offer only where nothing fuses with the loop. */
void ingot_offer_stand_in(ingot_builder *b, const ingot_op_record *op);

#endif
