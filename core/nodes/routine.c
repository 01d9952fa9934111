/* routine.c: keeping an op's arguments with its node, so that the host can run it. */
#include "base/error.h"
#include "base/runtime.h"
#include "nodes/kind.h"
#include "nodes/staging.h"

typedef struct {
    ingot_builder *b;
    ingot_host_call call;
    ingot_hash hash;
} recorder;

ingot_use *ingot_stage_operand(ingot_builder *b, const ingot_tensor *tensor, bool writes)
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

static void *keep(recorder *r, const void *data, size_t count, size_t size)
{
    void *copy = ingot_arena_copy(&r->call.arena, data, count, size);
    if (!copy)
        ingot_builder_fail(r->b, ingot_error_no_memory());
    return copy;
}

static void add_tensor(recorder *r, ingot_tensor *tensor, bool writes)
{
    if (!ingot_stage_operand(r->b, tensor, writes))
        return;
    r->call.tensors[r->b->use_count - 1] = tensor;
    ingot_hash_word(&r->hash, (uint64_t)tensor->rank);
    ingot_hash_bytes(&r->hash, tensor->sizes, (size_t)tensor->rank * sizeof *tensor->sizes);
    ingot_hash_bytes(&r->hash, tensor->strides, (size_t)tensor->rank * sizeof *tensor->strides);
}

/* Numbers are hashed too, because a plan keeps those that a decomposition has used. */
static ingot_arg *keep_args(recorder *r, const ingot_arg *source, int count)
{
    ingot_arg *args = keep(r, source, (size_t)count, sizeof *args);
    for (int i = 0; i < count && ingot_builder_ok(r->b); i++) {
        ingot_arg *arg = &args[i];
        ingot_hash_word(&r->hash, arg->kind);
        if (arg->kind == INGOT_ARG_TENSOR) {
            add_tensor(r, &arg->tensor, false);
        } else if (arg->kind == INGOT_ARG_NUMBER) {
            ingot_hash_bytes(&r->hash, &arg->number.real, sizeof arg->number.real);
        } else if (arg->kind == INGOT_ARG_STRING) {
            ingot_hash_string(&r->hash, arg->string);
            arg->string = keep(r, arg->string, strlen(arg->string) + 1, 1);
        } else if (arg->kind == INGOT_ARG_INTS) {
            ingot_hash_word(&r->hash, (uint64_t)arg->count);
            for (int n = 0; n < arg->count; n++)
                ingot_hash_word(&r->hash, (uint64_t)arg->ints[n]);
            arg->ints = keep(r, arg->ints, (size_t)arg->count, sizeof *arg->ints);
        } else if (arg->kind == INGOT_ARG_LIST) {
            arg->list = keep_args(r, arg->list, arg->count);
        }
    }
    return args;
}

/* Leaves the op's tensors in the builder's uses, and in the call's `tensors` beside them. */
static void keep_op(recorder *r, const ingot_op_record *op)
{
    ingot_host_call *call = &r->call;
    ingot_begin(r->b, 0, NULL, 0);
    call->op = op->op;
    call->arg_count = op->arg_count;
    call->result_count = op->result_count;
    call->args = keep_args(r, op->args, op->arg_count);
    call->results = keep(r, op->results, (size_t)op->result_count, sizeof *op->results);
    for (int i = 0; i < op->result_count && ingot_builder_ok(r->b); i++)
        if (op->results[i].buffer)
            add_tensor(r, &call->results[i], true);
    call->details = op->details ? keep(r, op->details, 1, op->detail_bytes) : NULL;
}

static ingot_host_call *keep_call(recorder *r, ingot_tensor *const *tensors, int count)
{
    r->call.tensors =
        (ingot_tensor **)keep(r, (const void *)tensors, (size_t)count, sizeof *tensors);
    return keep(r, &r->call, 1, sizeof r->call);
}

void ingot_record_routine(ingot_builder *b, ingot_kind kind, const ingot_op_record *op)
{
    if (!ingot_rt.host.run_op && !ingot_kinds[kind]->decompose && !ingot_kinds[kind]->unroll)
        ingot_decline(b);
    if (!ingot_builder_ok(b))
        return;
    ingot_tensor *tensors[INGOT_NODE_OPERANDS] = {0};
    recorder r = {b, .call = {.tensors = tensors}};
    keep_op(&r, op);
    ingot_host_call *kept = keep_call(&r, tensors, b->use_count);
    if (ingot_builder_ok(b) && ingot_stage_node(b, kind, kept, r.hash))
        kept->arena = r.call.arena;
    else
        ingot_arena_free(&r.call.arena);
}

/* Gives each of the loop's uses that has a buffer the call's tensor on that buffer. Returns how
 * many there are, or 0 unless each finds one and each tensor is found. */
static int match_uses(const recorder *r, const ingot_node *loop, ingot_tensor **out)
{
    int count = 0;
    unsigned found = 0;
    for (const ingot_use *use = loop->uses; use < loop->uses + loop->use_count; use++) {
        int t = 0;
        while (use->buffer && t < r->b->use_count && r->b->uses[t].buffer != use->buffer)
            t++;
        if (t == r->b->use_count)
            return 0;
        if (use->buffer) {
            found |= 1U << t;
            out[count++] = r->call.tensors[t];
        }
    }
    return __builtin_popcount(found) == r->b->use_count ? count : 0;
}

void ingot_offer_stand_in(ingot_builder *b, const ingot_op_record *op)
{
    ingot_node *loop = b->first;
    if (!ingot_rt.host.run_op || !ingot_builder_ok(b) || !loop || loop != b->last)
        return;
    ingot_tensor *tensors[INGOT_NODE_OPERANDS] = {0};
    ingot_tensor *by_use[INGOT_NODE_OPERANDS];
    recorder r = {b, .call = {.tensors = tensors}};
    keep_op(&r, op);
    int count = ingot_builder_ok(b) ? match_uses(&r, loop, by_use) : 0;
    loop->call = count ? keep_call(&r, by_use, count) : NULL;
    if (!loop->call) {
        ingot_arena_free(&r.call.arena);
        return;
    }
    loop->call->arena = r.call.arena;
    ingot_hash_word(&loop->form, INGOT_KIND_HOST_OP);
    ingot_hash_word(&loop->hash, INGOT_KIND_HOST_OP);
}
