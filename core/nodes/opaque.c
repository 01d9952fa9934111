/* opaque.c: building the nodes that the planner cannot see into: matmuls and the host's ops. */
#include "base/dtype.h"
#include "base/error.h"
#include "base/numeric.h"
#include "base/runtime.h"
#include "nodes/staging.h"

static ingot_use *add_use(ingot_builder *b, const ingot_tensor *tensor, bool writes)
{
    if (b->use_count == INGOT_NODE_OPERANDS || !ingot_tensor_fits(tensor)) {
        ingot_decline(b);
        return NULL;
    }
    ingot_use *use = &b->uses[b->use_count++];
    *use = (ingot_use){.buffer = tensor->buffer,
                       .layout.offset = tensor->offset,
                       .dtype = tensor->dtype,
                       .writes = writes,
                       .covers = writes,
                       .indirect = true};
    return use;
}

void ingot_record_matmul(ingot_builder *b, const ingot_tensor *out, const ingot_tensor *x,
                         const ingot_tensor *y)
{
    const int64_t sizes[] = {out->sizes[0], out->sizes[1], out->sizes[2], x->sizes[2]};
    const ingot_tensor *tensors[] = {out, x, y};
    static const int rows[] = {1, 1, 3};
    static const int columns[] = {2, 3, 2};
    ingot_begin(b, 4, sizes, 0);
    if (!ingot_is_float(out->dtype) && !ingot_is_complex(out->dtype))
        ingot_decline(b);
    for (int t = 0; t < 3 && ingot_builder_ok(b); t++) {
        const ingot_tensor *tensor = tensors[t];
        if (tensor->rank != 3 || tensor->dtype != out->dtype || tensor->sizes[0] != sizes[0] ||
            tensor->sizes[1] != sizes[rows[t]] || tensor->sizes[2] != sizes[columns[t]] ||
            b->points == 0)
            ingot_decline(b);
        ingot_use *use = add_use(b, tensor, t == 0);
        if (use)
            memcpy(use->layout.strides, tensor->strides, 3 * sizeof *tensor->strides);
    }
    if (ingot_builder_ok(b))
        ingot_stage_node(b, INGOT_WORK_MATMUL);
}

static void *keep(ingot_builder *b, ingot_host_op *op, const void *data, size_t count, size_t size)
{
    void *copy = ingot_arena_copy(&op->arena, data, count, size);
    if (!copy)
        ingot_builder_fail(b, ingot_error_no_memory());
    return copy;
}

static void add_tensor(ingot_builder *b, ingot_host_op *op, ingot_tensor *tensor, bool writes)
{
    if (add_use(b, tensor, writes))
        op->tensors[b->use_count - 1] = tensor;
}

static ingot_arg *keep_args(ingot_builder *b, ingot_host_op *op, const ingot_arg *source, int count)
{
    ingot_arg *args = keep(b, op, source, (size_t)count, sizeof *args);
    for (int i = 0; i < count && ingot_builder_ok(b); i++) {
        ingot_arg *arg = &args[i];
        if (arg->kind == INGOT_ARG_TENSOR)
            add_tensor(b, op, &arg->tensor, false);
        else if (arg->kind == INGOT_ARG_STRING)
            arg->string = keep(b, op, arg->string, strlen(arg->string) + 1, 1);
        else if (arg->kind == INGOT_ARG_INTS)
            arg->ints = keep(b, op, arg->ints, (size_t)arg->count, sizeof *arg->ints);
        else if (arg->kind == INGOT_ARG_LIST)
            arg->list = keep_args(b, op, arg->list, arg->count);
    }
    return args;
}

void ingot_record_host_op(ingot_builder *b, int op, const ingot_arg *args, int count,
                          const ingot_tensor *results, int result_count)
{
    if (!ingot_rt.host.run_op)
        ingot_decline(b);
    if (!ingot_builder_ok(b))
        return;
    ingot_begin(b, 0, NULL, 0);
    ingot_tensor *tensors[INGOT_NODE_OPERANDS] = {0};
    ingot_host_op call = {
        .op = op, .arg_count = count, .result_count = result_count, .tensors = tensors};
    call.args = keep_args(b, &call, args, count);
    call.results = keep(b, &call, results, (size_t)result_count, sizeof *results);
    for (int r = 0; r < result_count && ingot_builder_ok(b); r++)
        if (results[r].buffer)
            add_tensor(b, &call, &call.results[r], true);
    call.tensors = (ingot_tensor **)keep(b, &call, (const void *)tensors, (size_t)b->use_count,
                                         sizeof *tensors);
    ingot_host_op *kept = keep(b, &call, &call, 1, sizeof call);
    ingot_node *node = ingot_builder_ok(b) ? ingot_stage_node(b, INGOT_WORK_HOST) : NULL;
    if (node) {
        kept->arena = call.arena;
        node->work.host_op = kept;
    } else {
        ingot_arena_free(&call.arena);
    }
}
