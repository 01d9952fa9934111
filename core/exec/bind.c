/* bind.c: gives a plan's steps the memories, offsets and parameters of one batch. */
#include "base/dtype.h"
#include "exec/replay.h"

ingot_error *ingot_replay_new_memory(const ingot_replay *r, int slot, bool is_for_host,
                                     ingot_memory **out)
{
    size_t bytes = r->plan->slots[slot].bytes;
    if (!r->pads)
        return ingot_memory_acquire_unpadded(bytes, out);
    return is_for_host ? ingot_memory_acquire_for_host(bytes, out)
                       : ingot_memory_acquire(bytes, out);
}

ingot_error *ingot_replay_acquire(const ingot_replay *r, int index)
{
    const ingot_step *step = &r->plan->steps[index];
    bool is_for_host = !r->on_gpu || !r->on_gpu[index];
    ingot_error *err = NULL;
    for (int b = 0; b < step->slot_count && !err; b++) {
        ingot_memory **memory = ingot_replay_memory(r, step->slots[b]);
        if (!*memory)
            err = ingot_replay_new_memory(r, step->slots[b], is_for_host, memory);
    }
    return err;
}

static void release(const ingot_replay *r, int slot)
{
    ingot_memory **memory = ingot_replay_memory(r, slot);
    ingot_memory_release(*memory);
    *memory = NULL;
}

void ingot_replay_release(const ingot_replay *r, int index)
{
    const ingot_step *step = &r->plan->steps[index];
    for (int b = 0; b < step->slot_count; b++) {
        const ingot_plan_slot *slot = &r->plan->slots[step->slots[b]];
        if (slot->dies && slot->last_step == index)
            release(r, step->slots[b]);
    }
}

void ingot_replay_give_back(const ingot_replay *r)
{
    int first_unrun = r->next_step + (r->cut_done > 0);
    for (int s = 0; s < r->plan->slot_count; s++) {
        bool is_new = s >= r->batch->slot_count || !r->batch->slots[s].has_memory;
        if (is_new && r->plan->slots[s].first_step >= first_unrun)
            release(r, s);
    }
}

static ingot_layout layout_of(const ingot_replay *r, const ingot_use *use)
{
    ingot_layout layout = use->layout;
    if (use->slot == INGOT_NO_SLOT)
        return layout;
    if (use->slot < r->batch->slot_count)
        layout.offset += r->batch->slots[use->slot].base;
    layout.offset >>= __builtin_ctzll((uint64_t)ingot_dtype_size(use->dtype));
    return layout;
}

static void bind_launch(const ingot_replay *r, const ingot_step *step, ingot_bound_step *out)
{
    for (int p = 0; p < step->kernel->ir.param_count; p++) {
        const ingot_param_source *source = &step->params[p];
        out->params[p] = source->node == INGOT_NO_NODE
                             ? source->value
                             : r->batch->nodes[source->node]->params[source->index];
    }
    out->launch = (ingot_launch){.kernel = step->kernel,
                                 .sizes = out->sizes,
                                 .memories = out->memories,
                                 .overwritten = step->overwritten,
                                 .layouts = out->layouts,
                                 .params = out->params,
                                 .axes = step->axes};
    out->job = (ingot_job){.launch = &out->launch};
}

static void bind_routine(const ingot_replay *r, const ingot_step *step, ingot_bound_step *out)
{
    out->routine = (ingot_routine){
        .kind = step->kind,
        .dtype = step->uses[__builtin_ctzll(~step->stored)].dtype,
        .result_dtype = step->uses[step->stored ? __builtin_ctzll(step->stored) : 0].dtype,
        .sizes = out->sizes,
        .operand_count = step->use_count,
        .results = step->stored,
        .memories = out->memories,
        .layouts = out->layouts,
        .call = step->node == INGOT_NO_NODE ? NULL : r->batch->nodes[step->node]->call};
    for (int u = 0; u < step->use_count; u++) {
        if (step->uses[u].cast_to) {
            out->routine.dtype = step->uses[u].cast_to;
            out->routine.cast_from[u - INGOT_MATMUL_A] = step->uses[u].dtype;
        }
    }
    out->job = (ingot_job){.routine = &out->routine};
}

void ingot_replay_bind(const ingot_replay *r, const ingot_step *step, ingot_bound_step *out)
{
    memcpy(out->sizes, step->sizes, sizeof out->sizes);
    for (int b = 0; b < step->slot_count; b++)
        out->memories[b] = *ingot_replay_memory(r, step->slots[b]);
    for (int u = 0; u < step->use_count; u++)
        out->layouts[u] = layout_of(r, &step->uses[u]);
    if (step->kernel)
        bind_launch(r, step, out);
    else
        bind_routine(r, step, out);
}

void ingot_bound_step_skip(ingot_bound_step *bound, int dim, int64_t count)
{
    for (int o = 0; o < bound->launch.kernel->ir.operand_count; o++)
        bound->layouts[o].offset += count * bound->layouts[o].strides[dim];
}
