#include "ir/ir.h"

#include <math.h>

#include "base/dtype.h"

#define TYPE_BIT(TYPE, ...) | 1U << INGOT_##TYPE
#define AS_INFO(id, name, form, types, cost) \
    [INGOT_##id] = {#name, INGOT_##form, 0 types(TYPE_BIT, 0), cost},

const ingot_opcode_info ingot_opcodes[INGOT_OPCODE_COUNT] = {
    [INGOT_CONST] = {.name = "const"},
    [INGOT_PARAM] = {.name = "param"},
    [INGOT_LOAD] = {.name = "load", .cost = 1},
    [INGOT_IOTA] = {.name = "iota", .cost = 2},
    [INGOT_INDEX] = {.name = "index", .cost = 4},
    [INGOT_CAST] = {.name = "cast", .cost = 1},
    [INGOT_NARROW] = {.name = "narrow", .cost = 2},
    [INGOT_ENCODE] = {.name = "encode", .cost = 1},
    [INGOT_DECODE] = {.name = "decode", .cost = 1},
    [INGOT_REDUCE] = {.name = "reduce", .cost = 1},
    [INGOT_STORE] = {.name = "store", .cost = 1},
    [INGOT_SCATTER] = {.name = "scatter", .cost = 4},
    INGOT_PRIMITIVES(AS_INFO)};

int ingot_ir_analyse(const ingot_ir *ir, ingot_dependence *out)
{
    int last_phase = 0;
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        ingot_dependence own = {0};
        for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++) {
            ingot_dependence arg = out[instr->args[a]];
            own.varies |= arg.varies;
            own.phase = arg.phase > own.phase ? arg.phase : own.phase;
        }
        if (ingot_instr_has_operand(instr))
            own.varies |= ir->operands[instr->ref].moves;
        if (instr->opcode == INGOT_SCATTER)
            own.varies |= ingot_ir_reduced(ir);
        if (instr->opcode == INGOT_REDUCE) {
            own.varies &= ~ingot_ir_reduced(ir);
            own.phase++;
        }
        out[i] = own;
        last_phase = own.phase > last_phase ? own.phase : last_phase;
    }
    return last_phase;
}

unsigned ingot_ir_index_dims(const ingot_ir *ir)
{
    ingot_dependence dependence[INGOT_MAX_INSTRS] = {0};
    ingot_ir_analyse(ir, dependence);
    unsigned dims = 0;
    for (int i = 0; i < ir->instr_count; i++)
        if (ir->instrs[i].opcode == INGOT_SCATTER)
            dims |= ingot_ir_reduced(ir) | dependence[ir->instrs[i].args[1]].varies;
    return dims;
}

ingot_scalar ingot_reduce_identity(ingot_opcode primitive, ingot_dtype type)
{
    int sign = primitive == INGOT_MIN ? 1 : primitive == INGOT_MAX ? -1 : 0;
    if (ingot_is_float(type))
        return (ingot_scalar){.real = sign ? sign * (double)INFINITY : primitive == INGOT_MUL};
    int64_t largest = type == INGOT_I32 ? INT32_MAX : INT64_MAX;
    if (sign)
        return (ingot_scalar){.integer = sign > 0 ? largest : -largest - 1};
    if (primitive == INGOT_AND)
        return (ingot_scalar){.integer = type == INGOT_BOOL ? 1 : -1};
    return (ingot_scalar){.integer = primitive == INGOT_MUL};
}

int ingot_ir_cost(const ingot_ir *ir)
{
    int cost = 0;
    for (int i = 0; i < ir->instr_count; i++)
        cost += ingot_opcodes[ir->instrs[i].opcode].cost;
    return cost;
}

ingot_hash ingot_ir_hash(const ingot_ir *ir)
{
    ingot_hash hash = {0};
    int header[] = {ir->rank, ir->reduced_rank, ir->along, ir->instr_count, ir->operand_count};
    ingot_hash_bytes(&hash, header, sizeof header);
    ingot_hash_bytes(&hash, ir->instrs, (size_t)ir->instr_count * sizeof *ir->instrs);
    ingot_hash_bytes(&hash, ir->operands, (size_t)ir->operand_count * sizeof *ir->operands);
    return hash;
}
