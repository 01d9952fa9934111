/* bits.c: moves half types as integers, so that a copy keeps every bit.
 *
 * Widening to f32 and rounding back would change NaNs, and programs keep packed integers in half
 * tensors. This comes after fusion, which thus sees one dtype for values that are moved and values
 * that are computed with. */
#include "plan/planner.h"

typedef struct {
    ingot_draft_writer *writer;
    ingot_dtype dtype;
    bool moved[INGOT_MAX_INSTRS]; /* at some points it is an element of `dtype`, as loaded */
    ingot_value bits[INGOT_MAX_INSTRS];
} mover;

static bool is_moved(const mover *m, const ingot_instr *instr)
{
    if (instr->opcode == INGOT_LOAD)
        return m->writer->uses[instr->ref].dtype == m->dtype;
    if (instr->opcode == INGOT_NARROW)
        return instr->detail == (int)m->dtype && m->moved[instr->args[0]];
    return instr->opcode == INGOT_WHERE && (m->moved[instr->args[1]] || m->moved[instr->args[2]]);
}

static ingot_value bits_of(mover *m, ingot_value value)
{
    if (m->bits[value] != INGOT_NO_VALUE)
        return m->bits[value];
    ingot_instr instr = m->writer->instrs[value];
    if (instr.opcode == INGOT_NARROW && instr.detail == (int)m->dtype)
        return bits_of(m, instr.args[0]);
    if (!m->moved[value])
        instr = (ingot_instr){.opcode = INGOT_ENCODE,
                              .args = {value, INGOT_NO_VALUE, INGOT_NO_VALUE},
                              .detail = m->dtype};
    for (int a = 1; a < 3 && instr.opcode == INGOT_WHERE; a++)
        instr.args[a] = bits_of(m, instr.args[a]);
    instr.type = INGOT_I32;
    m->bits[value] = ingot_writer_add(m->writer, instr);
    return m->bits[value];
}

static void move_as_bits(ingot_draft_writer *writer, ingot_dtype dtype)
{
    mover m = {.writer = writer, .dtype = dtype};
    for (int i = 0, count = writer->draft.instr_count; i < count && !writer->overflowed; i++) {
        ingot_instr *instr = &writer->instrs[i];
        m.moved[i] = is_moved(&m, instr);
        m.bits[i] = INGOT_NO_VALUE;
        bool replaces = ingot_instr_stores(instr) && !instr->detail;
        if (replaces && writer->uses[instr->ref].dtype == dtype && m.moved[instr->args[0]]) {
            instr->args[0] = bits_of(&m, instr->args[0]);
            instr->type = INGOT_I32;
        }
    }
}

void ingot_move_halves_as_bits(ingot_draft_writer *writer)
{
    move_as_bits(writer, INGOT_F16);
    move_as_bits(writer, INGOT_BF16);
}
