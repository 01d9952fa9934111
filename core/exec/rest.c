/* rest.c: turns the steps that a stopped plan has left into nodes.
 *
 * The batch's own nodes cannot stay, because fusion leaves no point at which some of them have run
 * and the others have not. A step is a loop or a routine, as a node is, so it can take their place.
 */
#include "base/error.h"
#include "exec/replay.h"

/* `buffers` is by slot. */
static ingot_node *node_for(const ingot_replay *r, int index, ingot_buffer *const *buffers)
{
    const ingot_step *step = &r->plan->steps[index];
    const ingot_ir *ir = step->kernel ? &step->kernel->ir : &(ingot_ir){0};
    int64_t done = index == r->next_step ? r->cut_done : 0;
    ingot_bound_step bound;
    ingot_replay_bind(r, step, &bound);
    if (done) {
        ingot_bound_step_skip(&bound, r->cut, done);
        bound.sizes[r->cut] -= done;
    }
    ingot_use uses[INGOT_MAX_OPERANDS];
    for (int u = 0; u < step->use_count; u++) {
        uses[u] = step->uses[u];
        uses[u].buffer = uses[u].slot == INGOT_NO_SLOT ? NULL : buffers[uses[u].slot];
        uses[u].layout = bound.layouts[u];
        uses[u].covers &= !done;
    }
    ingot_node model = {.kind = step->kind,
                        .name = step->name,
                        .rank = step->rank,
                        .reduced = ingot_ir_reduced(ir),
                        .instr_count = ir->instr_count,
                        .use_count = step->use_count,
                        .instrs = (ingot_instr *)ir->instrs,
                        .uses = uses,
                        .params = bound.params,
                        .axes = step->axes,
                        .is_step = true,
                        .profiled_call = r->batch->nodes[step->sources.nodes[0]]->profiled_call,
                        .along = ir->along};
    memcpy(model.sizes, bound.sizes, sizeof model.sizes);
    if (step->node != INGOT_NO_NODE)
        model.hash = r->batch->nodes[step->node]->hash;
    return ingot_node_new(NULL, &model, ir->param_count, ir->axis_count);
}

static bool make_buffers(const ingot_replay *r, ingot_buffer **buffers, ingot_execution *out)
{
    for (int s = 0; s < r->plan->slot_count; s++) {
        if (s < r->batch->slot_count) {
            buffers[s] = r->batch->slots[s].buffer;
        } else if (r->plan->slots[s].last_step >= r->next_step) {
            ingot_error_free(ingot_buffer_new(NULL, r->plan->slots[s].bytes, &buffers[s]));
            if (!buffers[s])
                return false;
            buffers[s]->next_created = out->created;
            out->created = buffers[s];
        }
    }
    return true;
}

static bool make_nodes(const ingot_replay *r, ingot_buffer *const *buffers, ingot_execution *out)
{
    for (int i = r->plan->step_count - 1; i >= r->next_step; i--) {
        ingot_node *node = node_for(r, i, buffers);
        if (!node)
            return false;
        node->next = out->rest;
        out->rest = node;
    }
    return true;
}

/* This comes last, since it cannot fail. */
static void hand_over(const ingot_replay *r, ingot_buffer *const *buffers, ingot_node *node)
{
    for (int s = r->batch->slot_count; s < r->plan->slot_count; s++) {
        if (buffers[s]) {
            buffers[s]->memory = *ingot_replay_memory(r, s);
            *ingot_replay_memory(r, s) = NULL;
        }
    }
    for (const ingot_step *step = &r->plan->steps[r->next_step]; node; node = node->next, step++) {
        if (step->node != INGOT_NO_NODE) {
            node->call = r->batch->nodes[step->node]->call;
            r->batch->nodes[step->node]->call = NULL;
        }
    }
}

static void discard(ingot_execution *out)
{
    for (ingot_node *node; (node = out->rest); ingot_node_free(node))
        out->rest = node->next;
    for (ingot_buffer *buffer; (buffer = out->created); ingot_buffer_free(buffer))
        out->created = buffer->next_created;
}

bool ingot_replay_leave_rest(const ingot_replay *r, ingot_execution *out)
{
    ingot_buffer **buffers =
        (ingot_buffer **)ingot_alloc_zeroed((size_t)r->plan->slot_count, sizeof(void *));
    bool is_made = buffers && make_buffers(r, buffers, out) && make_nodes(r, buffers, out);
    if (is_made)
        hand_over(r, buffers, out->rest);
    else
        discard(out);
    ingot_free((void *)buffers);
    return is_made;
}
