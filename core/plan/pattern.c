#include "plan/pattern.h"

const ingot_instr *ingot_task_only_store(const ingot_task *task)
{
    const ingot_draft *draft = &task->draft;
    if (task->is_opaque || draft->box.reduced)
        return NULL;
    for (int i = 0; i < draft->instr_count - 1; i++)
        if (ingot_instr_stores(&draft->instrs[i]))
            return NULL;
    const ingot_instr *store = &draft->instrs[draft->instr_count - 1];
    if (store->opcode != INGOT_STORE)
        return NULL;
    const ingot_instr *value = &draft->instrs[store->args[0]];
    bool rounds = value->opcode == INGOT_NARROW && value->detail == draft->uses[store->ref].dtype;
    return rounds ? &draft->instrs[value->args[0]] : value;
}

ingot_use *ingot_task_target(const ingot_task *task)
{
    return &task->draft.uses[task->draft.instrs[task->draft.instr_count - 1].ref];
}

const ingot_use *ingot_task_whole_input(const ingot_planner *planner, const ingot_task *task,
                                        const ingot_instr *value)
{
    if (value->opcode != INGOT_LOAD)
        return NULL;
    const ingot_use *input = &task->draft.uses[value->ref];
    const ingot_use *target = ingot_task_target(task);
    const ingot_slot *slots = planner->batch->slots;
    bool alike = target->covers && ingot_same_elements(input, target, task->draft.box.rank) &&
                 slots[input->slot].bytes == slots[target->slot].bytes;
    return alike ? input : NULL;
}

bool ingot_task_is_zero_fill(const ingot_task *task)
{
    const ingot_instr *value = ingot_task_only_store(task);
    return value && value->opcode == INGOT_CONST && value->literal.integer == 0 &&
           ingot_task_target(task)->covers;
}

bool ingot_task_is_whole_sum(const ingot_planner *planner, const ingot_task *task,
                             const ingot_use *terms[2])
{
    const ingot_instr *sum = ingot_task_only_store(task);
    if (!sum || sum->opcode != INGOT_ADD || task->draft.use_count != 3)
        return false;
    for (int t = 0; t < 2; t++)
        terms[t] = ingot_task_whole_input(planner, task, &task->draft.instrs[sum->args[t]]);
    return terms[0] && terms[1] && terms[0]->slot != terms[1]->slot;
}

bool ingot_slot_dies_in(const ingot_planner *planner, int slot, const ingot_task *task)
{
    return planner->last_nodes[slot] == task->node &&
           planner->batch->slots[slot].liveness == INGOT_DEAD;
}
