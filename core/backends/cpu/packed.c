/* In the generated code, w<i> is value i in packed lanes. A bool is 0 or all ones. */
#include "backends/cpu/packed.h"

typedef struct {
    const ingot_schedule *schedule;
    const ingot_ir *ir;
    ingot_value_list list;
    ingot_dtype lane;
    bool fits[INGOT_MAX_INSTRS];    /* a lane holds the whole value, not only its low bits */
    bool used[INGOT_MAX_INSTRS];    /* it is the same in all lanes, and the loop needs it */
    bool guarded[INGOT_MAX_INSTRS]; /* and runs only if that fits */
} packer;

static const char *const SCALARS[INGOT_DTYPE_COUNT] = {[INGOT_BOOL] = "uint8_t",
                                                       [INGOT_U8] = "uint8_t",
                                                       [INGOT_I8] = "int8_t",
                                                       [INGOT_I16] = "int16_t"};

/* In terms of the arguments a, b and c, whose type is vp. */
static const char *const FORMULAS[INGOT_PRIMITIVE_COUNT] = {
    [INGOT_NEG] = "-a",
    [INGOT_ABS] = "V_PACKED_WHERE((vp)(a < 0), -a, a)",
    [INGOT_NOT] = "~a",
    [INGOT_ADD] = "a + b",
    [INGOT_SUB] = "a - b",
    [INGOT_MUL] = "a * b",
    [INGOT_MIN] = "V_PACKED_WHERE((vp)(b < a), b, a)",
    [INGOT_MAX] = "V_PACKED_WHERE((vp)(b > a), b, a)",
    [INGOT_AND] = "a & b",
    [INGOT_OR] = "a | b",
    [INGOT_XOR] = "a ^ b",
    [INGOT_EQ] = "(vp)(a == b)",
    [INGOT_NE] = "(vp)(a != b)",
    [INGOT_LT] = "(vp)(a < b)",
    [INGOT_LE] = "(vp)(a <= b)",
    [INGOT_WHERE] = "V_PACKED_WHERE(a, b, c)",
};

static bool accesses_memory(const ingot_instr *instr)
{
    return instr->opcode == INGOT_LOAD || instr->opcode == INGOT_STORE;
}

/* The narrowest dtype that holds all that the loop loads and stores. */
static bool choose_lane(packer *p)
{
    unsigned seen = 0;
    for (int n = 0; n < p->list.count; n++) {
        const ingot_instr *instr = &p->ir->instrs[p->list.values[n]];
        if (!accesses_memory(instr))
            continue;
        ingot_dtype dtype = ingot_accessed_dtype(p->ir, instr);
        bool gathers = instr->opcode == INGOT_LOAD && instr->args[0] != INGOT_NO_VALUE;
        if (!SCALARS[dtype] || gathers ||
            !(p->ir->operands[instr->ref].dense >> p->schedule->lane & 1))
            return false;
        seen |= 1U << dtype;
    }
    seen &= ~(1U << INGOT_BOOL);
    p->lane = !seen || seen == 1U << INGOT_U8 ? INGOT_U8 : INGOT_I16;
    p->lane = seen == 1U << INGOT_I8 ? INGOT_I8 : p->lane;
    return true;
}

static bool needs_only_low_bits(ingot_opcode opcode)
{
    return opcode == INGOT_NEG || opcode == INGOT_NOT || opcode == INGOT_ADD ||
           opcode == INGOT_SUB || opcode == INGOT_MUL || opcode == INGOT_AND ||
           opcode == INGOT_OR || opcode == INGOT_XOR || opcode == INGOT_NARROW ||
           opcode == INGOT_STORE;
}

static bool can_pack(packer *p, ingot_value value)
{
    const ingot_instr *instr = &p->ir->instrs[value];
    bool is_modular = needs_only_low_bits(instr->opcode);
    for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++) {
        ingot_value arg = instr->args[a];
        ingot_dtype type = p->ir->instrs[arg].type;
        p->used[arg] = !p->schedule->placements[arg].wide;
        p->guarded[arg] |= p->used[arg] && type == INGOT_I32 && !is_modular;
        if (type != INGOT_BOOL &&
            (type != INGOT_I32 || !(is_modular || p->used[arg] || p->fits[arg])))
            return false;
    }
    p->fits[value] = instr->opcode == INGOT_NARROW || (!is_modular && instr->opcode != INGOT_ABS);
    if (instr->type != INGOT_BOOL && instr->type != INGOT_I32)
        return false;
    if (instr->opcode == INGOT_NARROW)
        return instr->detail == (int)p->lane;
    if (instr->opcode < INGOT_PRIMITIVE_COUNT)
        return FORMULAS[instr->opcode] != NULL;
    return accesses_memory(instr) || instr->opcode == INGOT_CAST;
}

static void print_place(ingot_text *out, const packer *p, const ingot_instr *instr)
{
    const ingot_operand *operand = &p->ir->operands[instr->ref];
    int outer = p->schedule->outer;
    ingot_text_add(out, "(vp, %s, p%d + (l", SCALARS[ingot_accessed_dtype(p->ir, instr)],
                   instr->ref);
    if (outer != INGOT_NO_DIM && operand->dense >> outer & 1)
        ingot_text_add(out, " + i%d", outer);
    else if (outer != INGOT_NO_DIM && operand->moves >> outer & 1)
        ingot_text_add(out, " + i%d * s%d_%d", outer, instr->ref, outer);
    ingot_text_add(out, ") * %d", (int)ingot_dtype_size(operand->dtype));
}

static void print_value(ingot_text *out, const packer *p, ingot_value value)
{
    const ingot_instr *instr = &p->ir->instrs[value];
    bool is_bool = instr->type == INGOT_BOOL;
    ingot_text_add(out, instr->opcode == INGOT_STORE ? "{\n" : "vp w%d;\n{\n", value);
    for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++)
        ingot_text_add(out, "const vp %c = w%d;\n", 'a' + a, instr->args[a]);
    if (instr->opcode == INGOT_STORE) {
        ingot_text_add(out, "V_PACKED_STORE");
        print_place(out, p, instr);
        ingot_text_add(out, is_bool ? ", a & 1);\n}\n" : ", a);\n}\n");
        return;
    }
    ingot_text_add(out, "w%d = ", value);
    if (instr->opcode == INGOT_LOAD) {
        ingot_text_add(out, "(vp)(V_PACKED_LOAD");
        print_place(out, p, instr);
        ingot_text_add(out, is_bool ? ") != 0)" : "))");
    } else if (instr->opcode == INGOT_CAST) {
        ingot_text_add(out, is_bool ? "(vp)(a != 0)" : "a & 1");
    } else {
        ingot_text_add(out, "%s", instr->opcode == INGOT_NARROW ? "a" : FORMULAS[instr->opcode]);
    }
    ingot_text_add(out, ";\n}\n");
}

void ingot_print_packed_loop(ingot_text *out, const ingot_schedule *schedule)
{
    packer p = {.schedule = schedule, .ir = schedule->ir, .list = schedule->stages[0].wide};
    if (p.ir->reduced_rank || !choose_lane(&p))
        return;
    for (int n = 0; n < p.list.count; n++)
        if (!can_pack(&p, p.list.values[n]))
            return;
    const char *lane = SCALARS[p.lane];
    ingot_text_add(out, "if (1");
    for (int i = 0; i < p.ir->instr_count; i++)
        if (p.guarded[i])
            ingot_text_add(out, " && t%d[0] == (%s)t%d[0]", i, lane, i);
    ingot_text_add(out, ") {\ntypedef %s vp V_REGISTER;\n", lane);
    for (int i = 0; i < p.ir->instr_count; i++)
        if (p.used[i])
            ingot_text_add(out, "const vp w%d = (vp){0} + (%s)t%d[0];\n", i, lane, i);
    ingot_text_add(out, "const int64_t last = lanes - V_PACKED_COUNT(vp);\n");
    if (schedule->may_repeat)
        ingot_text_add(out, "for (; l < lanes && last >= 0; l += V_PACKED_COUNT(vp)) {\n"
                            "l = l < last ? l : last;\n");
    else
        ingot_text_add(out, "for (; l <= last; l += V_PACKED_COUNT(vp)) {\n");
    for (int n = 0; n < p.list.count; n++)
        print_value(out, &p, p.list.values[n]);
    ingot_text_add(out, "}\n}\n");
}
