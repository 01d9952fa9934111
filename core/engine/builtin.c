#include "engine/builtin.h"

#include "base/dtype.h"

enum { MOST_ROUNDS = 8 };

static ingot_instr instr(ingot_opcode opcode, ingot_dtype type, int arg, int ref, int detail)
{
    return (ingot_instr){.opcode = opcode,
                         .type = type,
                         .args = {(ingot_value)arg, INGOT_NO_VALUE, INGOT_NO_VALUE},
                         .ref = ref,
                         .detail = detail};
}

static ingot_error *intern(ingot_ir ir, const char *name, ingot_kernel **out)
{
    ir.operand_count = ir.binding_count = 2;
    ir.stored_bindings = 1;
    return ingot_kernel_intern(&ir, name, out);
}

ingot_error *ingot_builtin_column_sums(ingot_dtype dtype, ingot_kernel **out)
{
    ingot_dtype type = ingot_value_type(dtype);
    const ingot_operand operands[] = {{dtype, 0, 1, 1}, {type, 1, 3, 1}};
    const ingot_instr instrs[] = {instr(INGOT_LOAD, type, INGOT_NO_VALUE, 1, 0),
                                  instr(INGOT_REDUCE, type, 0, 0, INGOT_ADD),
                                  instr(INGOT_STORE, type, 1, 0, 0)};
    return intern(
        (ingot_ir){
            .rank = 2, .reduced_rank = 1, .instr_count = 3, .instrs = instrs, .operands = operands},
        "sum", out);
}

ingot_error *ingot_builtin_cast(ingot_dtype to, ingot_dtype from, bool is_dense, ingot_kernel **out)
{
    const ingot_operand operands[] = {{to, 0, 7, 4}, {from, 1, 7, is_dense ? 4 : 0}};
    const ingot_instr instrs[] = {instr(INGOT_LOAD, INGOT_F32, INGOT_NO_VALUE, 1, 0),
                                  instr(INGOT_STORE, INGOT_F32, 0, 0, 0)};
    return intern((ingot_ir){.rank = 3, .instr_count = 2, .instrs = instrs, .operands = operands},
                  "cast", out);
}

ingot_error *ingot_builtin_chain(int rounds, ingot_kernel **out)
{
    const ingot_operand operands[] = {{INGOT_F32, 0, 1, 1}, {INGOT_F32, 1, 1, 1}};
    ingot_instr instrs[2 * MOST_ROUNDS + 3] = {instr(INGOT_LOAD, INGOT_F32, INGOT_NO_VALUE, 1, 0),
                                               instr(INGOT_NEG, INGOT_F32, 0, 0, 0)};
    int count = 2;
    for (; count < 2 + 2 * rounds; count++)
        instrs[count] = instr(count % 2 ? INGOT_TANH : INGOT_EXP, INGOT_F32, count - 1, 0, 0);
    instrs[count] = instr(INGOT_STORE, INGOT_F32, count - 1, 0, 0);
    return intern(
        (ingot_ir){.rank = 1, .instr_count = count + 1, .instrs = instrs, .operands = operands},
        rounds ? "neg+exp+tanh" : "neg", out);
}
