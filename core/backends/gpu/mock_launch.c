/* mock_launch.c: lays out the operands of an IR in a mock, for a loop or for an epilogue. */
#include "backends/gpu/mock.h"
#include "base/dtype.h"
#include "base/numeric.h"

enum { AXIS_SIZE = 5 };

/* The model has some dimension longer than 1. */
void ingot_mock_size_epilogue(ingot_mock *mock, const ingot_launch *model, int rank, int64_t *sizes)
{
    int left = rank;
    int outermost = 0;
    for (int d = model->kernel->ir.rank - 1; d >= 0; d--) {
        mock->sizes[d] = 1;
        if (model->sizes[d] == 1)
            continue;
        outermost = d;
        if (left) {
            mock->sizes[d] = sizes[--left];
        } else {
            mock->sizes[d] = 2;
            sizes[0] *= 2;
        }
    }
    while (left)
        mock->sizes[outermost] *= sizes[--left];
}

/* Returns the extent. */
static int64_t choose_strides(const ingot_mock *mock, int rank, ingot_operand operand, int padding,
                              ingot_layout *layout)
{
    int64_t extent = 1;
    for (int d = 0; d < rank; d++) {
        layout->strides[d] = operand.dense >> d & 1;
        extent += layout->strides[d] * (mock->sizes[d] - 1);
    }
    for (int d = INGOT_MAX_RANK - 1; d >= 0; d--) {
        if (d < rank && (operand.moves & ~operand.dense) >> d & 1) {
            layout->strides[d] = extent + padding;
            extent = layout->strides[d] * mock->sizes[d];
        }
    }
    return extent;
}

static bool is_indirect(const ingot_ir *ir, int operand)
{
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        bool gathers = instr->opcode == INGOT_LOAD && instr->args[0] != INGOT_NO_VALUE;
        if ((gathers || instr->opcode == INGOT_SCATTER) && instr->ref == operand)
            return true;
    }
    return false;
}

/* The first operand that has the same elements in the model, as an update in place does. */
static int first_alias(const ingot_launch *model, int o)
{
    const ingot_ir *ir = &model->kernel->ir;
    size_t bytes = offsetof(ingot_layout, strides) + (size_t)ir->rank * sizeof(int64_t);
    for (int earlier = 0; earlier < o && !is_indirect(ir, o); earlier++)
        if (memcmp(&ir->operands[earlier], &ir->operands[o], sizeof *ir->operands) == 0 &&
            memcmp(&model->layouts[earlier], &model->layouts[o], bytes) == 0 &&
            !is_indirect(ir, earlier))
            return earlier;
    return o;
}

/* Every axis steps over a whole operand, so that rows cannot scatter onto each other. Returns how
 * far a sum of indexes can reach. */
static int64_t choose_axes(ingot_mock *mock, const ingot_ir *ir, const int64_t *extents)
{
    int64_t stride = 1;
    for (int o = 0; o < ir->operand_count; o++)
        if (is_indirect(ir, o))
            stride = ingot_greatest(stride, extents[o]);
    for (int a = 0; a < ir->axis_count; a++)
        mock->axes[a] = (ingot_axis){AXIS_SIZE, stride};
    int64_t reach[INGOT_MAX_INSTRS];
    int64_t farthest = 0;
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        reach[i] = instr->opcode == INGOT_INDEX ? (AXIS_SIZE - 1) * stride : 0;
        for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++)
            if (instr->opcode == INGOT_ADD || instr->opcode == INGOT_WHERE)
                reach[i] += reach[instr->args[a]];
        farthest = ingot_greatest(farthest, reach[i]);
    }
    return farthest;
}

void ingot_mock_lay_out_launch(ingot_mock *mock, const ingot_launch *model, int result_binding,
                               int64_t result_offset)
{
    const ingot_ir *ir = &model->kernel->ir;
    int64_t extents[INGOT_MAX_OPERANDS];
    for (int o = 0; o < ir->operand_count; o++)
        extents[o] = choose_strides(mock, ir->rank, ir->operands[o],
                                    ir->operands[o].binding != result_binding, &mock->layouts[o]);
    int64_t reach = choose_axes(mock, ir, extents);
    int64_t points = ingot_volume(ir->rank, mock->sizes, INGOT_ALL_DIMS);
    for (int o = 0; o < ir->operand_count; o++) {
        const ingot_operand *operand = &ir->operands[o];
        int alias = first_alias(model, o);
        if (operand->binding == result_binding)
            mock->layouts[o].offset = result_offset;
        else if (alias != o)
            mock->layouts[o] = mock->layouts[alias];
        else if (operand->binding != INGOT_NO_BINDING)
            mock->layouts[o].offset = ingot_mock_add_region(
                mock, operand->binding, operand->dtype,
                extents[o] + (is_indirect(ir, o) ? reach : 0), extents[o] >= points);
    }
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        if (instr->opcode != INGOT_PARAM)
            continue;
        mock->params[instr->ref] = model->params[instr->ref];
        if (mock->mock_case == INGOT_MOCK_POSITIVE && ingot_is_float(instr->type))
            mock->params[instr->ref].real = 0.5 + instr->ref % 13 / 16.0;
    }
    mock->launch = (ingot_launch){.kernel = model->kernel,
                                  .sizes = mock->sizes,
                                  .memories = mock->memories,
                                  .layouts = mock->layouts,
                                  .params = mock->params,
                                  .axes = mock->axes};
    mock->job.launch = &mock->launch;
}
