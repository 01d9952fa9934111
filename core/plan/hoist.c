/* hoist.c: takes costly values out of the loops along which they do not change. */
#include "base/dtype.h"
#include "plan/planner.h"

enum {
    MIN_POINTS = 1 << 12,
    MIN_REPEATS = 4,
    MIN_COST = 8, /* anything cheaper is no worse than the load that would replace it */
};

/* Marks the largest subexpressions that are worth a smaller kernel. */
static void choose(const ingot_draft *draft, bool along, const ingot_dependence *dependence,
                   bool *chosen)
{
    const ingot_box *box = &draft->box;
    int inner = box->rank - 1 - (along ? 0 : __builtin_popcount(box->reduced));
    int costs[INGOT_MAX_INSTRS];
    bool worthy[INGOT_MAX_INSTRS];
    for (int i = 0; i < draft->instr_count; i++) {
        const ingot_instr *instr = &draft->instrs[i];
        unsigned varies = dependence[i].varies;
        bool keeps_going = !ingot_instr_stores(instr) && instr->opcode != INGOT_REDUCE;
        /* A load that skips through memory is worth packing. */
        bool packs =
            instr->opcode == INGOT_LOAD && draft->uses[instr->ref].layout.strides[inner] > 1;
        costs[i] =
            instr->opcode == INGOT_LOAD ? packs * MIN_COST : ingot_opcodes[instr->opcode].cost;
        for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++)
            costs[i] = (int)ingot_least(costs[i] + costs[instr->args[a]], MIN_COST);

        /* An engine already computes a row's own values once for each row. */
        unsigned visited = varies & box->reduced ? INGOT_ALL_DIMS : ~box->reduced;
        int64_t repeats = ingot_volume(box->rank, box->sizes, visited & ~varies);
        worthy[i] = keeps_going && varies && !dependence[i].phase &&
                    (packs || ingot_is_float(instr->type)) && costs[i] >= MIN_COST &&
                    repeats >= MIN_REPEATS;
        chosen[i] = false;
        for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++) {
            ingot_value arg = instr->args[a];
            chosen[arg] |= worthy[arg] && !worthy[i];
        }
    }
}

/* Emits one kernel for the chosen values that vary just as `first` does. */
static void emit_alike(ingot_planner *planner, const ingot_draft *draft,
                       const ingot_dependence *dependence, int first, bool *chosen,
                       const ingot_use *temporaries, const char *name)
{
    unsigned varies = dependence[first].varies;
    ingot_box box = {.rank = draft->box.rank};
    for (int d = 0; d < box.rank; d++)
        box.sizes[d] = varies >> d & 1 ? draft->box.sizes[d] : 1;
    ingot_copier copier;
    ingot_writer_start(planner->writer, &box);
    ingot_copier_start(&copier, planner->writer, draft, NULL);
    for (int i = first; i < draft->instr_count; i++) {
        if (chosen[i] && dependence[i].varies == varies) {
            chosen[i] = false;
            ingot_writer_store(planner->writer, &temporaries[i],
                               ingot_copy_value(&copier, (ingot_value)i));
        }
    }
    ingot_draft smaller;
    if (ingot_planner_keep(planner, planner->writer, &smaller))
        ingot_emit(planner, &smaller, name);
}

/* Unmarks the values that only other chosen values need, and counts the rest. */
static int keep_outermost(const ingot_draft *draft, bool *chosen)
{
    bool needed[INGOT_MAX_INSTRS] = {false};
    int count = 0;
    for (int i = draft->instr_count - 1; i >= 0; i--) {
        const ingot_instr *instr = &draft->instrs[i];
        needed[i] |= ingot_instr_stores(instr);
        chosen[i] &= needed[i];
        count += chosen[i];
        for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++)
            needed[instr->args[a]] |= needed[i] && !chosen[i];
    }
    return count;
}

void ingot_hoist(ingot_planner *planner, ingot_draft *draft, bool along, const char *name)
{
    if (draft->box.rank < 2 || ingot_box_points(&draft->box) < MIN_POINTS)
        return;
    const ingot_dependence *dependence = ingot_draft_analyse(planner, draft);
    bool chosen[INGOT_MAX_INSTRS];
    if (!dependence)
        return;
    choose(draft, along, dependence, chosen);
    int count = keep_outermost(draft, chosen);
    if (!count || draft->use_count + count > planner->caps.max_bindings ||
        draft->instr_count + count > INGOT_MAX_INSTRS)
        return;

    const ingot_draft whole = *draft;
    ingot_use *temporaries = ingot_planner_alloc(planner, &planner->arena,
                                                 (size_t)whole.instr_count, sizeof *temporaries);
    if (!temporaries)
        return;
    ingot_copier copier;
    ingot_writer_start(planner->writer, &whole.box);
    ingot_copier_start(&copier, planner->writer, &whole, NULL);
    for (int i = 0; i < whole.instr_count; i++) {
        if (!chosen[i])
            continue;
        temporaries[i] =
            ingot_add_temporary(planner, whole.instrs[i].type, &whole.box, dependence[i].varies);
        copier.copies[i] = ingot_writer_load(planner->writer, &temporaries[i]);
    }
    ingot_copy_stores(&copier);
    ingot_planner_keep(planner, planner->writer, draft);
    for (int i = 0; i < whole.instr_count && !planner->error; i++)
        if (chosen[i])
            emit_alike(planner, &whole, dependence, i, chosen, temporaries, name);
}
