#include "backends/cpu/program.h"

#include "base/dtype.h"
#include "base/numeric.h"

typedef struct {
    ingot_program *program;
    int lanes;
    bool stacks;
    int views;
    ingot_register registers[INGOT_MAX_INSTRS];
    ingot_register totals[INGOT_MAX_INSTRS];
    /* Tiles are used again as soon as they are free, to stay in the first-level cache. */
    int32_t free_tiles[2][INGOT_MAX_INSTRS]; /* for lanes of 4 and of 8 bytes */
    int free_count[2];
} allocator;

static ingot_register fresh_register(allocator *a, ingot_dtype type, bool wide)
{
    ingot_register reg = {.offset = a->program->scratch_bytes,
                          .spill = INGOT_NOT_KEPT,
                          .step = wide,
                          .lane_bytes = ingot_dtype_size(type) == 8 ? 8 : 4};
    int bytes = reg.lane_bytes * a->lanes * (wide ? TILE_VECTORS : 1);
    a->program->scratch_bytes += (bytes + 127) & ~127;
    return reg;
}

static ingot_register temporary_tile(allocator *a, ingot_dtype type)
{
    int width = ingot_dtype_size(type) == 8;
    if (!a->free_count[width])
        return fresh_register(a, type, true);
    return (ingot_register){.offset = a->free_tiles[width][--a->free_count[width]],
                            .spill = INGOT_NOT_KEPT,
                            .step = 1,
                            .lane_bytes = width ? 8 : 4};
}

static bool is_temporary(const ingot_schedule *schedule, int value)
{
    const ingot_instr *instr = &schedule->ir->instrs[value];
    const ingot_placement *placement = &schedule->placements[value];
    return placement->wide && placement->kept == INGOT_NOT_KEPT && instr->opcode != INGOT_REDUCE &&
           !ingot_instr_stores(instr);
}

static bool is_tile(const allocator *a, const ingot_placement *placement)
{
    if (placement->wide || !a->stacks || placement->home < 0)
        return placement->wide;
    return !a->program->schedule->middle_count || placement->home % 2;
}

static void give_lasting_registers(allocator *a)
{
    const ingot_schedule *schedule = a->program->schedule;
    for (int i = 0; i < schedule->ir->instr_count; i++) {
        const ingot_instr *instr = &schedule->ir->instrs[i];
        const ingot_placement *placement = &schedule->placements[i];
        bool tile_holds_row = a->stacks && !schedule->middle_count;
        bool spilled = schedule->ir->along && placement->kept != INGOT_NOT_KEPT && !tile_holds_row;
        a->registers[i] = a->totals[i] = (ingot_register){.spill = INGOT_NOT_KEPT};
        if (is_temporary(schedule, i) || ingot_instr_stores(instr))
            continue;
        a->registers[i] = fresh_register(a, instr->type, is_tile(a, placement) && !spilled);
        if (spilled) {
            a->registers[i].spill = (int16_t)placement->kept;
            a->registers[i].step = 1;
        }
        if (ingot_is_long_sum(instr))
            a->totals[i] = fresh_register(a, INGOT_F64, is_tile(a, placement));
    }
}

/* Copying operands one at a time leaves memory idle for most of a tile. A store may not take its
 * value from memory that an earlier store has changed. */
static bool may_stay_in_memory(const ingot_schedule *schedule, ingot_value value)
{
    const ingot_ir *ir = schedule->ir;
    const ingot_instr *load = &ir->instrs[value];
    if (load->opcode != INGOT_LOAD || load->args[0] != INGOT_NO_VALUE)
        return false;
    const ingot_operand *operand = &ir->operands[load->ref];
    for (int i = value; i < ir->instr_count && ir->stored_bindings >> operand->binding & 1; i++)
        if (ingot_instr_stores(&ir->instrs[i]) && ir->instrs[i].args[0] == value)
            return false;
    return (operand->dtype == INGOT_F32 || operand->dtype == INGOT_I32) &&
           operand->dense >> schedule->lane & 1;
}

static ingot_action action_for(const allocator *a, ingot_value value, bool folds)
{
    const ingot_instr *instrs = a->program->schedule->ir->instrs;
    const ingot_instr *instr = &instrs[value];
    ingot_action action = {.instr = instr, .result = a->registers[value]};
    for (int i = 0; i < 3; i++)
        action.args[i] = instr->args[i] == INGOT_NO_VALUE
                             ? (ingot_register){.spill = INGOT_NOT_KEPT}
                             : a->registers[instr->args[i]];
    if (instr->args[0] != INGOT_NO_VALUE)
        action.input_type = instrs[instr->args[0]].type;
    if (instr->opcode == INGOT_REDUCE) {
        action.kind = folds ? INGOT_DO_FOLD : INGOT_DO_FINISH;
        action.args[0] = folds ? action.args[0] : action.result;
        action.args[1] = a->totals[value];
    }
    action.is_plain = action.result.spill == INGOT_NOT_KEPT;
    for (int i = 0; i < 3; i++)
        action.is_plain &= action.args[i].spill == INGOT_NOT_KEPT;
    return action;
}

static int argument_count(const ingot_instr *instr, bool folds)
{
    if (instr->opcode == INGOT_REDUCE)
        return folds;
    int count = 0;
    while (count < 3 && instr->args[count] != INGOT_NO_VALUE)
        count++;
    return count;
}

static bool translate(allocator *a, ingot_value_list list, bool folds, ingot_arena *arena,
                      ingot_action_list *out)
{
    const ingot_schedule *schedule = a->program->schedule;
    const ingot_instr *instrs = schedule->ir->instrs;
    *out = (ingot_action_list){ingot_arena_alloc(arena, (size_t)list.count, sizeof *out->actions),
                               list.count};
    if (!out->actions)
        return false;
    int last_use[INGOT_MAX_INSTRS] = {0};
    for (int n = 0; n < list.count; n++)
        for (int i = 0; i < argument_count(&instrs[list.values[n]], folds); i++)
            last_use[instrs[list.values[n]].args[i]] = n;

    for (int n = 0; n < list.count; n++) {
        ingot_value value = list.values[n];
        if (is_temporary(schedule, value)) {
            a->registers[value] = temporary_tile(a, instrs[value].type);
            if (a->views < INGOT_MOST_VIEWS && may_stay_in_memory(schedule, value))
                a->registers[value].view = (uint8_t)++a->views;
        }
        out->actions[n] = action_for(a, value, folds);
        for (int i = 0; i < argument_count(&instrs[value], folds); i++) {
            ingot_value arg = instrs[value].args[i];
            if (last_use[arg] != n || !is_temporary(schedule, arg))
                continue;
            int width = a->registers[arg].lane_bytes == 8;
            a->free_tiles[width][a->free_count[width]++] = a->registers[arg].offset;
            last_use[arg] = -1;
        }
    }
    return true;
}

static bool build(const ingot_schedule *schedule, int lanes, bool stacks, ingot_arena *arena,
                  ingot_program *out)
{
    *out = (ingot_program){.schedule = schedule};
    out->stages = ingot_arena_alloc(arena, (size_t)schedule->stage_count, sizeof *out->stages);
    allocator a = {.program = out, .lanes = lanes, .stacks = stacks};
    give_lasting_registers(&a);
    bool built = out->stages && translate(&a, schedule->setup, false, arena, &out->setup);
    for (int s = 0; s < schedule->stage_count && built; s++)
        built = translate(&a, schedule->stages[s].uniform, s % 2, arena, &out->stages[s][0]) &&
                translate(&a, schedule->stages[s].wide, s % 2, arena, &out->stages[s][1]);
    return built;
}

/* Two scatters to one target would meet there in another order than in compiled code. */
static bool can_stack(const ingot_schedule *schedule)
{
    const ingot_ir *ir = schedule->ir;
    uint64_t targets = 0;
    for (int i = 0; i < ir->instr_count; i++) {
        if (ir->instrs[i].opcode != INGOT_SCATTER)
            continue;
        uint64_t target = (uint64_t)1 << ir->operands[ir->instrs[i].ref].binding;
        if (targets & target)
            return false;
        targets |= target;
    }
    return schedule->middle_count || schedule->outer != INGOT_NO_DIM;
}

bool ingot_program_build(const ingot_schedule *schedule, int lanes, ingot_arena *arena,
                         ingot_program *out)
{
    if (!build(schedule, lanes, false, arena, out))
        return false;
    if (!can_stack(schedule))
        return true;
    ingot_program *stacked = ingot_arena_alloc(arena, 1, sizeof *stacked);
    if (!stacked || !build(schedule, lanes, true, arena, stacked))
        return false;
    out->stacked = stacked;
    out->scratch_bytes = stacked->scratch_bytes =
        (int32_t)ingot_greatest(out->scratch_bytes, stacked->scratch_bytes);
    return true;
}
