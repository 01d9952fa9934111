/* scatter_keys.c: makes the loop that computes only the offsets of another's scatters. */
#include "backends/gpu/sorted_scatter.h"
#include "base/alloc.h"
#include "base/error.h"

typedef struct {
    const ingot_launch *whole;
    ingot_key_launch *out;
    ingot_ir ir;
    ingot_instr instrs[INGOT_MAX_INSTRS];
    ingot_operand operands[INGOT_MAX_OPERANDS];
    ingot_value copies[INGOT_MAX_INSTRS]; /* plus one */
} slice;

static int add_operand(slice *s, ingot_operand operand, ingot_memory *memory, ingot_layout layout)
{
    if (memory) {
        operand.binding = 0;
        while (operand.binding < s->ir.binding_count && s->out->memories[operand.binding] != memory)
            operand.binding++;
        s->ir.binding_count += operand.binding == s->ir.binding_count;
        s->out->memories[operand.binding] = memory;
    }
    s->out->layouts[s->ir.operand_count] = layout;
    s->operands[s->ir.operand_count] = operand;
    return s->ir.operand_count++;
}

static ingot_value add(slice *s, ingot_instr instr)
{
    s->instrs[s->ir.instr_count] = instr;
    return (ingot_value)s->ir.instr_count++;
}

static ingot_value copy(slice *s, ingot_value value)
{
    const ingot_ir *ir = &s->whole->kernel->ir;
    if (s->copies[value])
        return (ingot_value)(s->copies[value] - 1);
    ingot_instr instr = ir->instrs[value];
    for (int a = 0; a < 3 && instr.args[a] != INGOT_NO_VALUE; a++)
        instr.args[a] = copy(s, instr.args[a]);
    if (ingot_instr_has_operand(&instr)) {
        ingot_operand operand = ir->operands[instr.ref];
        bool is_bound = operand.binding != INGOT_NO_BINDING;
        instr.ref = add_operand(s, operand, is_bound ? s->whole->memories[operand.binding] : NULL,
                                s->whole->layouts[instr.ref]);
    }
    s->copies[value] = (ingot_value)(add(s, instr) + 1);
    return (ingot_value)(s->copies[value] - 1);
}

static ingot_instr unary(ingot_opcode opcode, ingot_dtype type, ingot_value argument, int ref)
{
    return (ingot_instr){.opcode = opcode,
                         .type = type,
                         .args = {argument, INGOT_NO_VALUE, INGOT_NO_VALUE},
                         .ref = ref};
}

ingot_error *ingot_make_key_launch(const ingot_job *sorted, ingot_memory *keys,
                                   ingot_key_launch *out)
{
    const ingot_launch *whole = sorted->launch;
    const ingot_ir *ir = &whole->kernel->ir;
    const ingot_scatter_sizes *sizes = (const ingot_scatter_sizes *)sorted->routine->sizes;
    ingot_dtype dtype = sorted->routine->dtype;
    slice *s = ingot_alloc_zeroed(1, sizeof *s);
    if (!s)
        return ingot_error_no_memory();
    s->whole = whole;
    s->out = out;
    s->ir = (ingot_ir){.rank = ir->rank,
                       .binding_count = 1,
                       .param_count = ir->param_count,
                       .axis_count = ir->axis_count,
                       .stored_bindings = 1,
                       .instrs = s->instrs,
                       .operands = s->operands};
    out->memories[0] = keys;
    ingot_operand target = {.dtype = dtype};
    ingot_layout layout = {0};
    for (int d = 0; d < ir->rank; d++) {
        layout.strides[d] = sizes->strides[d];
        out->sizes[d] = sizes->strides[d] ? whole->sizes[d] : 1;
        target.moves |= (sizes->strides[d] != 0) << d;
        target.dense |= (sizes->strides[d] == 1) << d;
    }
    for (int i = 0; i < ir->instr_count; i++) {
        if (ir->instrs[i].opcode != INGOT_SCATTER)
            continue;
        ingot_value key = copy(s, ir->instrs[i].args[1]);
        if (dtype != INGOT_I64)
            key = add(s, unary(INGOT_CAST, dtype, key, 0));
        add(s, unary(INGOT_STORE, dtype, key, add_operand(s, target, keys, layout)));
        layout.offset += sizes->keys;
    }
    out->launch = (ingot_launch){.sizes = out->sizes,
                                 .memories = out->memories,
                                 .overwritten = 1,
                                 .layouts = out->layouts,
                                 .params = whole->params,
                                 .axes = whole->axes};
    ingot_error *err = ingot_kernel_intern(&s->ir, whole->kernel->name, &out->launch.kernel);
    ingot_free(s);
    return err;
}
