#include "exec/rename.h"

#include "base/error.h"

/* Those of the `bindings` whose address nobody outside knows. */
static uint64_t movable(const ingot_replay *r, const ingot_step *step, uint64_t bindings)
{
    uint64_t found = 0;
    for (; bindings; bindings &= bindings - 1) {
        int slot = step->slots[__builtin_ctzll(bindings)];
        const ingot_memory *memory = *ingot_replay_memory(r, slot);
        bool is_mapped = slot < r->batch->slot_count && r->batch->slots[slot].buffer->mappings;
        found |= memory->blank || memory->exposed || is_mapped ? 0 : bindings & -bindings;
    }
    return found;
}

static uint64_t needed(ingot_engine *gpu, const ingot_launch *launch, uint64_t bindings, bool read)
{
    uint64_t found = 0;
    for (; bindings; bindings &= bindings - 1)
        if (gpu->vtable->device->needs_value(gpu, launch->memories[__builtin_ctzll(bindings)],
                                             read))
            found |= bindings & -bindings;
    return found;
}

/* The kernel whose stores to the `split` bindings go to further ones, in the same order. */
static ingot_error *split_bindings(const ingot_kernel *kernel, uint64_t split, ingot_kernel **out)
{
    ingot_ir ir = kernel->ir;
    ingot_operand operands[INGOT_MAX_OPERANDS];
    ir.operands = memcpy(operands, ir.operands, (size_t)ir.operand_count * sizeof *operands);
    ir.binding_count += __builtin_popcountll(split);
    ir.stored_bindings &= ~split;
    for (const ingot_instr *instr = ir.instrs; instr < ir.instrs + ir.instr_count; instr++) {
        uint64_t bit =
            instr->opcode == INGOT_STORE ? 1ULL << kernel->ir.operands[instr->ref].binding : 0;
        if (!(split & bit))
            continue;
        int binding = kernel->ir.binding_count + __builtin_popcountll(split & (bit - 1));
        operands[instr->ref].binding = (uint8_t)binding;
        ir.stored_bindings |= 1ULL << binding;
    }
    return ingot_kernel_intern(&ir, kernel->name, out);
}

static ingot_error *add_moves(ingot_renaming *out, const ingot_replay *r, const ingot_step *step,
                              uint64_t swapped, uint64_t split)
{
    int further = step->slot_count;
    for (uint64_t rest = swapped | split; rest; rest &= rest - 1) {
        int old = __builtin_ctzll(rest);
        int binding = split >> old & 1 ? further++ : old;
        ingot_error *err =
            ingot_replay_new_memory(r, step->slots[old], false, &out->memories[binding]);
        if (err)
            return err;
        out->launch.overwritten |= 1ULL << binding;
        out->moves[out->move_count].place = ingot_replay_memory(r, step->slots[old]);
        out->moves[out->move_count++].fresh = out->memories[binding];
    }
    return split ? split_bindings(step->kernel, split, &out->launch.kernel) : NULL;
}

void ingot_renaming_begin(ingot_renaming *out, const ingot_replay *r, ingot_engine *gpu,
                          const ingot_step *step, ingot_job *job)
{
    out->move_count = 0;
    if (!job->launch)
        return;
    uint64_t swapped = needed(gpu, job->launch, movable(r, step, step->overwritten), false);
    /* All or none, so that a step has only two kernels to build. */
    uint64_t split = movable(r, step, step->replaced);
    int bindings = step->slot_count + __builtin_popcountll(split) +
                   (job->routine ? job->routine->operand_count - 1 : 0);
    if (bindings > gpu->caps.max_bindings || !needed(gpu, job->launch, split, true))
        split = 0;
    if (!(swapped | split))
        return;
    out->launch = *job->launch;
    out->launch.memories = memcpy((void *)out->memories, (const void *)job->launch->memories,
                                  (size_t)step->slot_count * sizeof(void *));
    ingot_error *err = add_moves(out, r, step, swapped, split);
    if (err) {
        ingot_error_free(err);
        ingot_renaming_end(out, false);
        out->move_count = 0;
    } else {
        job->launch = &out->launch;
    }
}

void ingot_renaming_end(const ingot_renaming *renaming, bool was_taken)
{
    for (int m = 0; m < renaming->move_count; m++) {
        ingot_memory *old = *renaming->moves[m].place;
        ingot_memory *fresh = renaming->moves[m].fresh;
        if (was_taken) {
            fresh->plans_served = old->plans_served;
            *renaming->moves[m].place = fresh;
        }
        ingot_memory_release(was_taken ? old : fresh);
    }
}
