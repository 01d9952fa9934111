/* writer.c: writing new drafts. */
#include "base/dtype.h"
#include "plan/draft.h"

void ingot_writer_start(ingot_draft_writer *writer, const ingot_box *box)
{
    writer->draft = (ingot_draft){.box = *box, .instrs = writer->instrs, .uses = writer->uses};
    writer->overflowed = false;
}

ingot_value ingot_writer_add(ingot_draft_writer *writer, ingot_instr instr)
{
    ingot_draft *draft = &writer->draft;
    if (instr.opcode == INGOT_REDUCE &&
        ingot_box_rows(&draft->box) == ingot_box_points(&draft->box))
        return instr.args[0];
    /* An equal instruction comes after its arguments. */
    int64_t first = ingot_greatest(instr.args[0], ingot_greatest(instr.args[1], instr.args[2])) + 1;
    for (int64_t i = first; i < draft->instr_count; i++)
        if (draft->instrs[i].opcode == instr.opcode &&
            draft->instrs[i].literal.integer == instr.literal.integer &&
            draft->instrs[i].type == instr.type &&
            memcmp(draft->instrs[i].args, instr.args, sizeof instr.args) == 0)
            return (ingot_value)i;
    if (draft->instr_count == INGOT_MAX_INSTRS) {
        writer->overflowed = true;
        return 0;
    }
    draft->instrs[draft->instr_count] = instr;
    return (ingot_value)draft->instr_count++;
}

static int add_use(ingot_draft_writer *writer, const ingot_use *use)
{
    ingot_draft *draft = &writer->draft;
    for (int u = 0; u < draft->use_count && !use->writes; u++)
        if (draft->uses[u].slot == use->slot && !draft->uses[u].writes &&
            ingot_same_elements(&draft->uses[u], use, draft->box.rank))
            return u;
    if (draft->use_count == sizeof writer->uses / sizeof *writer->uses) {
        writer->overflowed = true;
        return 0;
    }
    draft->uses[draft->use_count] = *use;
    return draft->use_count++;
}

static ingot_value add_access(ingot_draft_writer *writer, ingot_use use, ingot_value stored)
{
    use.writes = stored != INGOT_NO_VALUE;
    use.covers &= use.writes;
    return ingot_writer_add(writer, (ingot_instr){.opcode = use.writes ? INGOT_STORE : INGOT_LOAD,
                                                  .type = ingot_value_type(use.dtype),
                                                  .args = {stored, INGOT_NO_VALUE, INGOT_NO_VALUE},
                                                  .ref = add_use(writer, &use)});
}

ingot_value ingot_writer_load(ingot_draft_writer *writer, const ingot_use *use)
{
    return add_access(writer, *use, INGOT_NO_VALUE);
}

void ingot_writer_store(ingot_draft_writer *writer, const ingot_use *use, ingot_value value)
{
    add_access(writer, *use, value);
}

void ingot_copier_start(ingot_copier *copier, ingot_draft_writer *writer, const ingot_draft *source,
                        const ingot_dim_map *map)
{
    copier->writer = writer;
    copier->source = source;
    copier->map = map;
    for (int i = 0; i < source->instr_count; i++)
        copier->copies[i] = INGOT_NO_VALUE;
}

ingot_value ingot_copy_value(ingot_copier *copier, ingot_value value)
{
    if (copier->copies[value] != INGOT_NO_VALUE)
        return copier->copies[value];
    ingot_instr instr = copier->source->instrs[value];
    for (int a = 0; a < 3 && instr.args[a] != INGOT_NO_VALUE; a++)
        instr.args[a] = ingot_copy_value(copier, instr.args[a]);
    if (ingot_instr_has_operand(&instr)) {
        ingot_use use = copier->source->uses[instr.ref];
        if (copier->map)
            ingot_dim_map_apply(copier->map, &use);
        instr.ref = add_use(copier->writer, &use);
    }
    copier->copies[value] = ingot_writer_add(copier->writer, instr);
    return copier->copies[value];
}

void ingot_copy_stores(ingot_copier *copier)
{
    for (int i = 0; i < copier->source->instr_count; i++)
        if (ingot_instr_stores(&copier->source->instrs[i]))
            ingot_copy_value(copier, (ingot_value)i);
}

bool ingot_writer_keep(const ingot_draft_writer *writer, ingot_arena *arena, ingot_draft *out)
{
    ingot_draft kept = writer->draft;
    kept.instrs =
        ingot_arena_copy(arena, kept.instrs, (size_t)kept.instr_count, sizeof *kept.instrs);
    kept.uses = ingot_arena_copy(arena, kept.uses, (size_t)kept.use_count, sizeof *kept.uses);
    if (!kept.instrs || !kept.uses)
        return false;
    *out = kept;
    return true;
}
