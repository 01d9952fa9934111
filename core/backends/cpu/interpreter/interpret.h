/* interpret.h: runs a program over a block, a tile at a time. Built once for each instruction set.
 */
#ifndef INGOT_INTERPRET_H
#define INGOT_INTERPRET_H

#include "backends/cpu/interpreter/tiles.h"
#include "backends/cpu/program.h"
#include "base/numeric.h"

typedef struct {
    const ingot_program *program;
    const ingot_schedule *schedule;
    const ingot_block *block;
    int64_t origins[INGOT_MAX_OPERANDS]; /* of the current run of lanes */
    int64_t first_lane;                  /* of the current tile */
    int64_t spill_position;              /* of the current run, in lanes */
    bool carried;                        /* the last pass moved its sums into float64 */
} machine;

static inline void *address(const machine *m, ingot_register reg)
{
    if (reg.spill == INGOT_NOT_KEPT)
        return m->block->scratch + reg.offset;
    return m->block->scratch + m->program->scratch_bytes + reg.spill * m->block->spill_bytes +
           (m->spill_position + m->first_lane) * reg.lane_bytes;
}

static void fill(void *tile, int64_t vectors, ingot_dtype type, ingot_scalar scalar)
{
    for (int64_t i = 0; i < vectors; i++) {
        if (type == INGOT_F32)
            ((vf32 *)tile)[i] = v_splat_f32((float)scalar.real);
        else if (type == INGOT_F64)
            ((vf64 *)tile)[i] = v_splat_f64(scalar.real);
        else if (type == INGOT_I32)
            ((vi32 *)tile)[i] = v_splat_i32((int32_t)scalar.integer);
        else if (type == INGOT_I64)
            ((vi64 *)tile)[i] = v_splat_i64(scalar.integer);
        else
            ((vbool *)tile)[i] = v_splat_bool(scalar.integer != 0);
    }
}

static void reduce(const machine *m, const ingot_action *action, tile_call *call)
{
    const ingot_instr *instr = action->instr;
    bool along = m->schedule->ir->along;
    if (action->kind == INGOT_DO_FOLD && along) {
        vf64 identity;
        if (call->lanes % V_LANES)
            fill(&identity, 1, instr->type, ingot_reduce_identity(instr->detail, instr->type));
        call->args[1] = &identity;
        call->steps[1] = 0;
        tile_reductions[instr->detail][instr->type].fold(call);
        call->args[1] = NULL;
    } else if (action->kind == INGOT_DO_FOLD) {
        tile_primitives[instr->detail][instr->type](
            &(tile_call){.result = call->result,
                         .args = {call->result, call->args[0]},
                         .steps = {1, call->steps[0]},
                         .vectors = call->vectors});
    } else if (ingot_is_long_sum(instr)) {
        vf32 *runs = call->result;
        const vf64 *totals = call->args[1];
        for (int64_t i = 0; i < call->vectors; i++)
            runs[i] = along ? v_sum_along(totals[i], runs[i], m->carried)
                            : v_sum_across(totals[i], runs[i]);
    } else if (along && ingot_is_sum_of(instr, INGOT_F64)) {
        *(vf64 *)call->result = v_sum_along_f64(*(const vf64 *)call->result);
    } else if (along) {
        tile_reductions[instr->detail][instr->type].finish(call);
    }
}

static void access_memory(const machine *m, const ingot_action *action, const tile_call *call,
                          bool wide)
{
    const ingot_instr *instr = action->instr;
    ingot_dtype dtype = ingot_accessed_dtype(m->schedule->ir, instr);
    int64_t stride = wide ? m->block->layouts[instr->ref].strides[m->schedule->lane] : 0;
    int64_t element = m->origins[instr->ref] + m->first_lane * stride;
    if (instr->opcode == INGOT_IOTA) {
        for (int64_t i = 0; i < call->vectors; i++)
            ((vi64 *)call->result)[i] = v_ramp(element + i * V_LANES * stride, stride);
        return;
    }
    int offsets = instr->opcode != INGOT_LOAD;
    bool indirect = instr->args[offsets] != INGOT_NO_VALUE;
    bool as_a_run = ingot_moves_a_run(m->schedule, instr);
    if (as_a_run)
        element += v_first_i64(*(const vi64 *)call->args[offsets]);
    char *at = m->block->memory[instr->ref] + element * ingot_dtype_size(dtype);

    if (instr->opcode == INGOT_LOAD) {
        (indirect && !as_a_run ? tile_accesses[dtype].gather : tile_accesses[dtype].load)(call, at,
                                                                                          stride);
    } else if (indirect && !as_a_run) {
        tile_accesses[dtype].scatter[instr->detail](call, at, stride);
    } else if (instr->detail) {
        vf64 sums[TILE_VECTORS];
        tile_call sum = {
            sums, {sums, call->args[0]}, {1, call->steps[0]}, call->vectors, call->lanes};
        tile_accesses[dtype].load(&sum, at, stride);
        tile_primitives[INGOT_ADD][instr->type](&sum);
        tile_accesses[dtype].store(&sum, at, stride);
    } else {
        tile_accesses[dtype].store(call, at, stride);
    }
}

static void perform_special(const machine *m, const ingot_action *action, tile_call *call,
                            bool wide)
{
    const ingot_instr *instr = action->instr;
    if (instr->opcode == INGOT_CONST) {
        fill(call->result, 1, instr->type, instr->literal);
    } else if (instr->opcode == INGOT_PARAM) {
        fill(call->result, 1, instr->type,
             (ingot_scalar){.integer = m->block->params[instr->ref].integer});
    } else if (instr->opcode == INGOT_CAST) {
        tile_casts[instr->type][action->input_type](call);
    } else if (instr->opcode == INGOT_NARROW) {
        tile_narrowings[instr->detail](call);
    } else if (instr->opcode == INGOT_ENCODE) {
        tile_encodings[instr->detail](call);
    } else if (instr->opcode == INGOT_DECODE) {
        (instr->type == INGOT_F32 ? tile_from_bits_f32 : tile_from_bits_f64)(call);
    } else if (instr->opcode == INGOT_INDEX) {
        block_axis axis = m->block->axes[instr->ref];
        for (int64_t i = 0; i < call->vectors; i++)
            ((vi64 *)call->result)[i] =
                v_index(((const vi64 *)call->args[0])[i], axis.size, axis.stride);
    } else if (instr->opcode == INGOT_REDUCE) {
        reduce(m, action, call);
    } else {
        access_memory(m, action, call, wide);
    }
}

/* `lanes` is 0 for values that are the same in all lanes. */
static void perform(const machine *m, ingot_action_list list, int lanes)
{
    tile_call call = {.lanes = lanes ? lanes : 1};
    call.vectors = ingot_divide_up(call.lanes, V_LANES);
    for (const ingot_action *action = list.actions; action < list.actions + list.count; action++) {
        const ingot_instr *instr = action->instr;
        call.result = address(m, action->result);
        for (int a = 0; a < 3; a++) {
            call.args[a] = address(m, action->args[a]);
            call.steps[a] = action->args[a].step;
        }
        if (instr->opcode < INGOT_PRIMITIVE_COUNT)
            tile_primitives[instr->opcode]
                           [instr->opcode == INGOT_WHERE ? instr->type : action->input_type](&call);
        else
            perform_special(m, action, &call, lanes > 0);
    }
}

/* Starts the accumulators of a pass, or moves its float32 sums into float64. */
static void tend_accumulators(const machine *m, ingot_action_list list, bool starting)
{
    int64_t vectors = m->schedule->ir->along ? 1 : ingot_divide_up(m->block->lane_count, V_LANES);
    for (const ingot_action *action = list.actions; action < list.actions + list.count; action++) {
        const ingot_instr *instr = action->instr;
        if (action->kind != INGOT_DO_FOLD)
            continue;
        void *runs = address(m, action->result);
        vf64 *totals = address(m, action->args[1]);
        if (starting)
            fill(runs, vectors, instr->type, ingot_reduce_identity(instr->detail, instr->type));
        if (starting && ingot_is_long_sum(instr))
            fill(totals, vectors, INGOT_F64, (ingot_scalar){.real = 0});
        for (int64_t i = 0; i < vectors && !starting && ingot_is_long_sum(instr); i++)
            v_sum_carry(&totals[i], (vf32 *)runs + i);
    }
}

static void step_along(machine *m, int dim, int64_t steps)
{
    for (int o = 0; o < m->schedule->ir->operand_count; o++)
        m->origins[o] += steps * m->block->layouts[o].strides[dim];
}

/* Moves to the next run of lanes in the row. False, and back at the start, after the last. */
static bool next_run(machine *m, int64_t *positions)
{
    for (int d = m->schedule->middle_count - 1; d >= 0; d--) {
        int dim = m->schedule->first_middle + d;
        bool wraps = ++positions[d] == m->block->sizes[dim];
        step_along(m, dim, wraps ? 1 - positions[d] : 1);
        if (!wraps)
            return true;
        positions[d] = 0;
    }
    return false;
}

static int tile_lanes(const machine *m)
{
    return (int)ingot_least(m->block->lane_count - m->first_lane, TILE_LANES);
}

static void run_pass(machine *m, const ingot_action_list stage[2])
{
    int64_t positions[INGOT_MAX_RANK] = {0};
    int64_t terms = 0;
    m->carried = false;
    m->spill_position = 0;
    tend_accumulators(m, stage[1], true);
    do {
        m->first_lane = 0;
        perform(m, stage[0], 0);
        for (; m->first_lane < m->block->lane_count; m->first_lane += TILE_LANES) {
            if (terms >= TILE_VECTORS) {
                tend_accumulators(m, stage[1], false);
                m->carried = true;
                terms = 0;
            }
            terms += m->schedule->ir->along ? ingot_divide_up(tile_lanes(m), V_LANES) : 1;
            perform(m, stage[1], tile_lanes(m));
        }
        m->spill_position += ingot_divide_up(m->block->lane_count, V_LANES) * V_LANES;
    } while (next_run(m, positions));
}

static void run_row_stage(machine *m, const ingot_action_list stage[2])
{
    m->first_lane = 0;
    perform(m, stage[0], 0);
    for (; stage[1].count && m->first_lane < m->block->lane_count; m->first_lane += TILE_LANES)
        perform(m, stage[1], tile_lanes(m));
}

static void interpret(const ingot_program *program, const ingot_block *block)
{
    const ingot_schedule *schedule = program->schedule;
    machine m;
    m.program = program;
    m.schedule = schedule;
    m.block = block;
    m.first_lane = m.spill_position = 0;
    m.carried = false;
    memcpy(m.origins, block->origins, (size_t)schedule->ir->operand_count * sizeof *m.origins);
    perform(&m, program->setup, 0);
    for (int64_t row = 0; row < block->outer_count; row++) {
        for (int s = 0; s < schedule->stage_count; s++)
            (s % 2 ? run_pass : run_row_stage)(&m, program->stages[s]);
        if (schedule->outer != INGOT_NO_DIM)
            step_along(&m, schedule->outer, 1);
    }
}

#endif
