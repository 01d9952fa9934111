#include "ir/print.h"

#include <inttypes.h>

#include "base/dtype.h"

void ingot_print_scalar(ingot_text *out, ingot_dtype type, ingot_scalar scalar)
{
    uint64_t bits = (uint64_t)scalar.integer;
    if (type == INGOT_F32) {
        union {
            float real;
            uint32_t bits;
        } single = {(float)scalar.real};
        bits = single.bits;
    }
    bool wide = ingot_dtype_size(type) == 8;
    ingot_text_add(out, "v_bits_%s(0x%" PRIx64 "%s)", ingot_dtype_name(type),
                   wide ? bits : (uint32_t)bits, wide ? "UL" : "U");
}

static void print_args(ingot_text *out, const ingot_instr *instr)
{
    ingot_text_add(out, "(");
    for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++)
        ingot_text_add(out, "%st%d", a ? ", " : "", instr->args[a]);
    ingot_text_add(out, ")");
}

bool ingot_print_expression(ingot_text *out, const ingot_ir *ir, ingot_value value)
{
    const ingot_instr *instr = &ir->instrs[value];
    if (instr->opcode == INGOT_CONST) {
        ingot_print_scalar(out, instr->type, instr->literal);
        return true;
    }
    const char *type = ingot_dtype_name(instr->type);
    if (instr->opcode == INGOT_CAST) {
        ingot_text_add(out, "v_%s_from_%s", type,
                       ingot_dtype_name(ir->instrs[instr->args[0]].type));
    } else if (instr->opcode == INGOT_NARROW) {
        ingot_text_add(out, "v_narrow_%s", ingot_dtype_name(instr->detail));
    } else if (instr->opcode == INGOT_ENCODE) {
        ingot_text_add(out, "v_to_bits_%s", ingot_dtype_name(instr->detail));
    } else if (instr->opcode == INGOT_DECODE) {
        ingot_text_add(out, "v_from_bits_%s", type);
    } else if (instr->opcode < INGOT_PRIMITIVE_COUNT) {
        const ingot_opcode_info *info = &ingot_opcodes[instr->opcode];
        if (info->form == INGOT_COMPARE)
            type = ingot_dtype_name(ir->instrs[instr->args[0]].type);
        ingot_text_add(out, "v_%s_%s", info->name, type);
    } else {
        return false;
    }
    print_args(out, instr);
    return true;
}

void ingot_print_listing(ingot_text *out, const ingot_instr *instrs, int count)
{
    for (int i = 0; i < count; i++) {
        const ingot_instr *instr = &instrs[i];
        ingot_text_add(out, "    %s t%d = %s", ingot_dtype_name(instr->type), i,
                       ingot_opcodes[instr->opcode].name);
        if (instr->opcode == INGOT_CONST && ingot_is_float(instr->type))
            ingot_text_add(out, " %g", instr->literal.real);
        else if (instr->opcode == INGOT_CONST)
            ingot_text_add(out, " %" PRId64, instr->literal.integer);
        else if (instr->opcode == INGOT_REDUCE)
            ingot_text_add(out, " %s", ingot_opcodes[instr->detail].name);
        else if (instr->opcode == INGOT_NARROW || instr->opcode == INGOT_ENCODE)
            ingot_text_add(out, " %s", ingot_dtype_name(instr->detail));
        else if (instr->opcode > INGOT_CONST && instr->opcode != INGOT_CAST &&
                 instr->opcode != INGOT_DECODE)
            ingot_text_add(out, " #%d", instr->ref);
        if (instr->args[0] != INGOT_NO_VALUE)
            print_args(out, instr);
        ingot_text_add(out, "\n");
    }
}
