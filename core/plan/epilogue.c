/* epilogue.c: finds the steps that can run inside the routine before them, on each element of its
 * result as it is made. The two stay separate steps, for the engines that cannot do so. */
#include "base/numeric.h"
#include "plan/planner.h"

/* True if the use's element at point number i is the result's element number i. */
static bool reads_in_order(const ingot_step *step, const ingot_use *use, ingot_dtype dtype)
{
    int64_t stride = 1;
    for (int d = step->rank - 1; d >= 0; d--) {
        if (use->layout.strides[d] != stride)
            return false;
        stride *= step->sizes[d];
    }
    return use->layout.offset == 0 && use->dtype == dtype;
}

static bool uses_slot(const ingot_step *step, int slot)
{
    for (int b = 0; b < step->slot_count; b++)
        if (step->slots[b] == slot)
            return true;
    return false;
}

static bool is_epilogue(const ingot_planner *planner, const ingot_step *routine,
                        const ingot_step *step)
{
    const ingot_use *result = &routine->uses[__builtin_ctzll(routine->stored)];
    const ingot_ir *ir = &step->kernel->ir;
    if (ir->reduced_rank ||
        step->slot_count + routine->slot_count - 1 > planner->caps.max_bindings ||
        ingot_volume(step->rank, step->sizes, INGOT_ALL_DIMS) != routine->epilogue_points)
        return false;
    bool reads_result = false;
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        if (instr->opcode != INGOT_LOAD && !ingot_instr_stores(instr))
            continue;
        const ingot_use *use = &step->uses[instr->ref];
        if (ingot_instr_stores(instr) && uses_slot(routine, use->slot))
            return false;
        if (use->slot != result->slot)
            continue;
        if (instr->args[0] != INGOT_NO_VALUE || !ingot_is_float(instr->type) ||
            !reads_in_order(step, use, result->dtype))
            return false;
        reads_result = true;
    }
    return reads_result;
}

void ingot_find_epilogues(ingot_planner *planner)
{
    ingot_step *steps = planner->plan->steps;
    for (int i = 0; planner->caps.has_epilogues && i + 1 < planner->plan->step_count; i++)
        steps[i].has_epilogue = steps[i].epilogue_points > 1 && steps[i + 1].kernel &&
                                is_epilogue(planner, &steps[i], &steps[i + 1]);
}
