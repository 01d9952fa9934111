#include "backends/gpu/printer.h"

#include <stdio.h>

#include "backends/gpu/kind.h"
#include "base/dtype.h"
#include "ir/print.h"

ingot_field_name ingot_name_field(const ingot_printer *p, ingot_field field)
{
    static const char *const stems[] = {
        [INGOT_FIELD_SIZE] = "size",
        [INGOT_FIELD_MULTIPLIER] = "multiplier",
        [INGOT_FIELD_SHIFT] = "shift",
        [INGOT_FIELD_FIRST_GROUP] = "first_group",
        [INGOT_FIELD_OFFSET] = "offset",
        [INGOT_FIELD_STRIDE] = "stride",
        [INGOT_FIELD_PARAM] = "param",
        [INGOT_FIELD_AXIS_SIZE] = "axis_size",
        [INGOT_FIELD_AXIS_STRIDE] = "axis_stride",
        [INGOT_FIELD_ROUTINE_SIZE] = "routine_size",
        [INGOT_FIELD_ROUTINE_OFFSET] = "routine_offset",
        [INGOT_FIELD_KEEPS_RESULT] = "keeps_result",
    };
    const char *const *own = ingot_gpu_kinds[p->variant.kind]->field_names;
    const char *stem =
        field.id < INGOT_FIELD_OWN ? stems[field.id] : own[field.id - INGOT_FIELD_OWN];
    ingot_field_name name;
    snprintf(name.text, sizeof name.text, "%s%d_%d", stem, field.i, field.j);
    return name;
}

static int field_bytes(const ingot_printer *p, int id, int i, int j)
{
    if (id == INGOT_FIELD_PARAM)
        return ingot_dtype_size(j) == 8 ? 8 : 4;
    /* An iota's value is not an address, so nothing bounds it. */
    bool of_operand = id == INGOT_FIELD_OFFSET || id == INGOT_FIELD_STRIDE;
    bool of_iota = of_operand && p->ir->operands[i].binding == INGOT_NO_BINDING;
    return p->variant.wide || of_iota ? 8 : 4;
}

ingot_field_name ingot_use_field(ingot_printer *p, int id, int i, int j)
{
    ingot_field field = {id, i, j, field_bytes(p, id, i, j)};
    int at = 0;
    while (at < p->field_count && memcmp(&p->fields[at], &field, sizeof field) != 0)
        at++;
    if (at == p->field_count)
        p->fields[p->field_count++] = field;
    ingot_field_name name;
    snprintf(name.text, sizeof name.text, "a.%.29s", ingot_name_field(p, field).text);
    return name;
}

void ingot_print_coordinates(ingot_printer *p, const char *flat, int first, int end)
{
    ingot_text *out = &p->body;
    ingot_text_add(out, "const position r%d = %s;\n", end - 1, flat);
    for (int d = end - 1; d > first; d--) {
        ingot_field_name size = ingot_use_field(p, INGOT_FIELD_SIZE, d, 0);
        if (p->variant.wide) {
            ingot_text_add(out, "const position r%d = r%d / %s;\n", d - 1, d, size.text);
        } else {
            ingot_field_name multiplier = ingot_use_field(p, INGOT_FIELD_MULTIPLIER, d, 0);
            ingot_text_add(out, "const position r%d = divide_fast(r%d, %s, %s);\n", d - 1, d,
                           multiplier.text, ingot_use_field(p, INGOT_FIELD_SHIFT, d, 0).text);
        }
        ingot_text_add(out, "const position c%d = r%d - r%d * %s;\n", d, d, d - 1, size.text);
    }
    ingot_text_add(out, "const position c%d = r%d;\n", first, first);
}

/* The element offset of an operand at this point, moved by the value `by` if there is one. */
static void print_offset(ingot_printer *p, int ref, ingot_value by)
{
    const ingot_operand *operand = &p->ir->operands[ref];
    ingot_text_add(&p->body, "%s", ingot_use_field(p, INGOT_FIELD_OFFSET, ref, 0).text);
    for (int d = 0; d < p->ir->rank; d++) {
        if (operand->dense >> d & 1)
            ingot_text_add(&p->body, " + c%d", d);
        else if (operand->moves >> d & 1)
            ingot_text_add(&p->body, " + c%d * %s", d,
                           ingot_use_field(p, INGOT_FIELD_STRIDE, ref, d).text);
    }
    if (by != INGOT_NO_VALUE)
        ingot_text_add(&p->body, " + (position)t%d", by);
}

static void print_load(ingot_printer *p, const ingot_instr *instr)
{
    const ingot_operand *operand = &p->ir->operands[instr->ref];
    const char *dtype = ingot_dtype_name(ingot_accessed_dtype(p->ir, instr));
    if (p->result && operand->binding == p->result_binding) {
        ingot_text_add(&p->body, "v_narrow_%s(%s)", dtype, p->result);
        return;
    }
    if (p->guards_loads)
        ingot_text_add(&p->body, "!live ? (v%s)0 : ", ingot_dtype_name(instr->type));
    ingot_text_add(&p->body, "v_load_%s(m%d, ", dtype, operand->binding);
    print_offset(p, instr->ref, instr->args[0]);
    ingot_text_add(&p->body, ")");
}

static void print_value(ingot_printer *p, ingot_value i)
{
    const ingot_instr *instr = &p->ir->instrs[i];
    const char *type = ingot_dtype_name(instr->type);
    ingot_text *out = &p->body;
    ingot_text_add(out, "const v%s t%d = ", type, i);
    if (instr->opcode == INGOT_LOAD) {
        print_load(p, instr);
    } else if (instr->opcode == INGOT_PARAM) {
        ingot_text_add(out, "v_bits_%s((%s)%s)", type,
                       ingot_dtype_size(instr->type) == 8 ? "ulong" : "uint",
                       ingot_use_field(p, INGOT_FIELD_PARAM, instr->ref, instr->type).text);
    } else if (instr->opcode == INGOT_IOTA) {
        ingot_text_add(out, "(long)(");
        print_offset(p, instr->ref, INGOT_NO_VALUE);
        ingot_text_add(out, ")");
    } else if (instr->opcode == INGOT_INDEX) {
        ingot_field_name size = ingot_use_field(p, INGOT_FIELD_AXIS_SIZE, instr->ref, 0);
        ingot_text_add(out, "v_index(t%d, (long)%s, (long)%s)", instr->args[0], size.text,
                       ingot_use_field(p, INGOT_FIELD_AXIS_STRIDE, instr->ref, 0).text);
    } else {
        ingot_print_expression(out, p->ir, i);
    }
    ingot_text_add(out, ";\n");
}

void ingot_want_arguments(ingot_printer *p, int i)
{
    const ingot_instr *instr = &p->ir->instrs[i];
    for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++)
        p->wanted[instr->args[a]] = true;
}

void ingot_print_wanted(ingot_printer *p)
{
    for (int i = p->ir->instr_count - 1; i >= 0; i--)
        if (p->wanted[i] && !p->in_scope[i])
            ingot_want_arguments(p, i);
    for (int i = 0; i < p->ir->instr_count; i++) {
        if (p->wanted[i] && !p->in_scope[i])
            print_value(p, (ingot_value)i);
        p->in_scope[i] |= p->wanted[i];
        p->wanted[i] = false;
    }
}

void ingot_print_target(ingot_printer *p, int i)
{
    ingot_text_add(&p->body, "const position at%d = ", i);
    print_offset(p, p->ir->instrs[i].ref, p->ir->instrs[i].args[1]);
    ingot_text_add(&p->body, ";\n");
}

void ingot_print_store(ingot_printer *p, int i)
{
    const ingot_instr *instr = &p->ir->instrs[i];
    const ingot_operand *operand = &p->ir->operands[instr->ref];
    const char *dtype = ingot_dtype_name(ingot_accessed_dtype(p->ir, instr));
    ingot_text *out = &p->body;
    ingot_print_target(p, i);
    ingot_text_add(out, "v_store_%s(m%d, at%d, ", dtype, operand->binding, i);
    if (instr->opcode == INGOT_SCATTER && instr->detail)
        ingot_text_add(out, "v_add_%s(v_load_%s(m%d, at%d), t%d));\n",
                       ingot_dtype_name(instr->type), dtype, operand->binding, i, instr->args[0]);
    else
        ingot_text_add(out, "t%d);\n", instr->args[0]);
}

void ingot_print_point(ingot_printer *p, const char *flat)
{
    const ingot_ir *ir = p->ir;
    ingot_print_coordinates(p, flat, 0, ir->rank);
    for (int i = 0; i < ir->instr_count; i++)
        if (ingot_instr_stores(&ir->instrs[i]))
            ingot_want_arguments(p, i);
    ingot_print_wanted(p);
    for (int i = 0; i < ir->instr_count; i++)
        if (ingot_instr_stores(&ir->instrs[i]))
            ingot_print_store(p, i);
}
