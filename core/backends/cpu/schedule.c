#include "backends/cpu/schedule.h"

#include "base/numeric.h"

enum { SPILL_COST = 6, UNPLACED = -2, SETUP = -1 };

/* Memory is quicker to read in long runs, but the accumulators must stay in cache. */
enum { MOST_TILES_ACROSS = 8 };

typedef struct {
    ingot_schedule *schedule;
    ingot_dependence dependence[INGOT_MAX_INSTRS];
    int stage_of[INGOT_MAX_INSTRS]; /* of a row value or a store; UNPLACED for the others */
    int cost[INGOT_MAX_INSTRS];     /* of computing it again, up to SPILL_COST */
} scheduler;

static bool is_row_value(const scheduler *s, int i)
{
    return !(s->dependence[i].varies & ingot_ir_reduced(s->schedule->ir));
}

static bool is_wide(const scheduler *s, int i)
{
    const ingot_schedule *schedule = s->schedule;
    const ingot_instr *instr = &schedule->ir->instrs[i];
    if (instr->opcode == INGOT_REDUCE)
        return !schedule->ir->along;
    if (ingot_instr_stores(instr))
        return !schedule->ir->along || !is_row_value(s, i);
    bool wide = s->dependence[i].varies >> schedule->lane & 1;
    for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++)
        wide |= schedule->placements[instr->args[a]].wide;
    return wide;
}

static bool is_loaded(const ingot_ir *ir, int binding)
{
    for (int i = 0; i < ir->instr_count; i++)
        if (ir->instrs[i].opcode == INGOT_LOAD &&
            ir->operands[ir->instrs[i].ref].binding == binding)
            return true;
    return false;
}

/* A store to memory that the kernel also loads waits until nothing will load it again. */
static int stage_of_store(const scheduler *s, int i, int last_pass)
{
    const ingot_ir *ir = s->schedule->ir;
    if (is_row_value(s, i))
        return s->schedule->stage_count - 1;
    bool waits = is_loaded(ir, ir->operands[ir->instrs[i].ref].binding);
    return 2 * (waits ? last_pass : s->dependence[i].phase) + 1;
}

static int find_last_pass(const scheduler *s)
{
    const ingot_ir *ir = s->schedule->ir;
    int last = -1;
    for (int i = 0; i < ir->instr_count; i++) {
        if (ir->instrs[i].opcode == INGOT_REDUCE)
            last = (int)ingot_greatest(last, s->dependence[i].phase - 1);
        else if (!is_row_value(s, i))
            last = (int)ingot_greatest(last, s->dependence[i].phase);
    }
    return last;
}

static bool skips_through_memory(const ingot_schedule *schedule, const ingot_instr *instr)
{
    const ingot_operand *operand =
        instr->opcode == INGOT_LOAD ? &schedule->ir->operands[instr->ref] : NULL;
    return operand && (operand->moves & ~operand->dense) >> schedule->lane & 1;
}

static void place_values(scheduler *s, int last_pass)
{
    const ingot_ir *ir = s->schedule->ir;
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        ingot_placement *placement = &s->schedule->placements[i];
        *placement =
            (ingot_placement){.wide = is_wide(s, i), .home = UNPLACED, .kept = INGOT_NOT_KEPT};
        s->stage_of[i] = UNPLACED;
        s->cost[i] = 0;
        if (ingot_instr_stores(instr))
            s->stage_of[i] = stage_of_store(s, i, last_pass);
        else if (!s->dependence[i].varies && !s->dependence[i].phase)
            s->stage_of[i] = SETUP;
        else if (is_row_value(s, i))
            s->stage_of[i] = 2 * s->dependence[i].phase;
        else if (placement->wide)
            s->cost[i] = skips_through_memory(s->schedule, instr)
                             ? SPILL_COST
                             : ingot_opcodes[instr->opcode].cost;
        for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE && s->cost[i]; a++)
            s->cost[i] = (int)ingot_least(s->cost[i] + s->cost[instr->args[a]], SPILL_COST);
    }
}

/* Decides whether `stage` computes the value that it needs, or takes it from an earlier stage. */
static bool computes(scheduler *s, ingot_value value, int stage)
{
    ingot_schedule *schedule = s->schedule;
    ingot_placement *placement = &schedule->placements[value];
    bool fixed = s->stage_of[value] != UNPLACED;
    if (fixed ? s->stage_of[value] == stage : placement->home == UNPLACED)
        return true;
    /* Across the rows, a spill would be as large as the tensor. */
    if (!fixed && (!schedule->ir->along || s->cost[value] < SPILL_COST))
        return true;
    if (placement->wide && placement->kept == INGOT_NOT_KEPT)
        placement->kept = schedule->kept_count++;
    return false;
}

static bool folds_in(const scheduler *s, int i, int stage)
{
    return s->schedule->ir->instrs[i].opcode == INGOT_REDUCE && s->stage_of[i] == stage + 1;
}

static bool list_values(scheduler *s, const bool *wanted, int stage, bool wide, ingot_arena *arena,
                        ingot_value_list *out)
{
    const ingot_ir *ir = s->schedule->ir;
    ingot_value values[INGOT_MAX_INSTRS];
    int count = 0;
    /* Stores come last, so that every load sees memory as it was. */
    for (int stores = 0; stores < 2; stores++) {
        for (int i = 0; i < ir->instr_count; i++) {
            ingot_placement *placement = &s->schedule->placements[i];
            bool folds = folds_in(s, i, stage);
            if (!wanted[i] || (folds || placement->wide) != wide ||
                ingot_instr_stores(&ir->instrs[i]) != stores)
                continue;
            values[count++] = (ingot_value)i;
            if (!folds && placement->home == UNPLACED)
                placement->home = stage;
        }
    }
    *out =
        (ingot_value_list){ingot_arena_copy(arena, values, (size_t)count, sizeof *values), count};
    return out->values;
}

static void find_wanted(scheduler *s, int stage, bool *wanted)
{
    const ingot_ir *ir = s->schedule->ir;
    for (int i = 0; i < ir->instr_count; i++)
        wanted[i] = s->stage_of[i] == stage || folds_in(s, i, stage);
    for (int i = ir->instr_count - 1; i >= 0; i--) {
        const ingot_instr *instr = &ir->instrs[i];
        if (!wanted[i] || (instr->opcode == INGOT_REDUCE && !folds_in(s, i, stage)))
            continue;
        for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++)
            wanted[instr->args[a]] |= computes(s, instr->args[a], stage);
    }
}

static int count_tiles_across(const ingot_schedule *schedule)
{
    int held = schedule->kept_count;
    for (int i = 0; i < schedule->ir->instr_count; i++)
        held += schedule->ir->instrs[i].opcode == INGOT_REDUCE;
    return held && !schedule->ir->along ? (int)ingot_greatest(1, MOST_TILES_ACROSS / held) : 1;
}

static bool may_repeat(const ingot_ir *ir)
{
    for (const ingot_instr *instr = ir->instrs; instr < ir->instrs + ir->instr_count; instr++)
        if (instr->opcode == INGOT_SCATTER ||
            (instr->opcode == INGOT_STORE && is_loaded(ir, ir->operands[instr->ref].binding)))
            return false;
    return !ir->reduced_rank;
}

bool ingot_schedule_build(const ingot_ir *ir, ingot_arena *arena, ingot_schedule *out)
{
    int kept_rank = ir->rank - ir->reduced_rank;
    *out = (ingot_schedule){.ir = ir,
                            .outer = ir->along ? kept_rank - 1 : kept_rank - 2,
                            .lane = ir->along ? ir->rank - 1 : kept_rank - 1,
                            .first_middle = kept_rank,
                            .middle_count = ir->reduced_rank - ir->along};
    scheduler s;
    s.schedule = out;
    ingot_ir_analyse(ir, s.dependence);
    int last_pass = find_last_pass(&s);
    out->stage_count = 2 * last_pass + 3;
    out->stages = ingot_arena_alloc(arena, (size_t)out->stage_count, sizeof *out->stages);
    out->placements = ingot_arena_alloc(arena, (size_t)ir->instr_count, sizeof *out->placements);
    if (!out->stages || !out->placements)
        return false;
    place_values(&s, last_pass);

    bool wanted[INGOT_MAX_INSTRS] = {false};
    for (int i = 0; i < ir->instr_count; i++)
        wanted[i] = s.stage_of[i] == SETUP;
    bool built = list_values(&s, wanted, SETUP, false, arena, &out->setup);
    for (int stage = 0; stage < out->stage_count && built; stage++) {
        find_wanted(&s, stage, wanted);
        built = list_values(&s, wanted, stage, false, arena, &out->stages[stage].uniform) &&
                list_values(&s, wanted, stage, true, arena, &out->stages[stage].wide);
    }
    out->may_repeat = may_repeat(ir);
    out->tiles_across = count_tiles_across(out);
    return built;
}
