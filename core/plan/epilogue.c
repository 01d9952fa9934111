/* epilogue.c: finds the steps that can run inside the matmul before them, on each result as it is
 * made. The two stay separate steps, for the engines that cannot do so. */
#include "base/numeric.h"
#include "plan/planner.h"

/* True if the operand's element at point number i is the product's element number i. */
static bool reads_in_order(const ingot_step *step, int operand, ingot_dtype dtype)
{
    const ingot_ir *ir = &step->kernel->ir;
    const ingot_layout *layout = &step->layouts[operand];
    int64_t stride = 1;
    for (int d = ir->rank - 1; d >= 0; d--) {
        if (layout->strides[d] != stride)
            return false;
        stride *= step->sizes[d];
    }
    return layout->offset == 0 && ir->operands[operand].dtype == dtype;
}

static bool is_epilogue(const ingot_planner *planner, const ingot_step *matmul,
                        const ingot_step *step)
{
    const ingot_work *work = planner->batch->nodes[matmul->node];
    const ingot_ir *ir = &step->kernel->ir;
    int64_t results = ingot_volume(3, work->sizes, INGOT_ALL_DIMS);
    if (ir->reduced_rank || results == 1 || step->slot_count + 2 > planner->caps.max_bindings ||
        ingot_volume(ir->rank, step->sizes, INGOT_ALL_DIMS) != results)
        return false;
    bool reads_product = false;
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        if (instr->opcode != INGOT_LOAD && !ingot_instr_stores(instr))
            continue;
        int slot = step->slots[ir->operands[instr->ref].binding];
        bool is_product = slot == matmul->slots[0];
        if (ingot_instr_stores(instr) &&
            (is_product || slot == matmul->slots[1] || slot == matmul->slots[2]))
            return false;
        if (is_product && (instr->args[0] != INGOT_NO_VALUE || !ingot_is_float(instr->type) ||
                           !reads_in_order(step, instr->ref, work->uses[0].dtype)))
            return false;
        reads_product |= is_product;
    }
    return reads_product;
}

void ingot_find_epilogues(ingot_planner *planner)
{
    ingot_step *steps = planner->plan->steps;
    for (int i = 0; planner->caps.has_epilogues && i + 1 < planner->plan->step_count; i++)
        steps[i].has_epilogue = steps[i].kind == INGOT_WORK_MATMUL &&
                                steps[i + 1].kind == INGOT_WORK_LOOP &&
                                is_epilogue(planner, &steps[i], &steps[i + 1]);
}
