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
    const void *views[INGOT_MOST_VIEWS + 1];
    /* In a stacked program, while its tiles hold several runs; otherwise 1 and 0: */
    int runs, pitch; /* how many, and the vectors of each */
    int stacked_dim; /* along which they follow each other */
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

/* Where a register has the run. */
static void *run_in(const machine *m, ingot_register reg, const void *tile, int64_t run)
{
    return (char *)tile + run * m->pitch * reg.step * reg.lane_bytes * V_LANES;
}

static void copy_vectors(void *tile, ingot_register reg, int64_t to, int64_t from)
{
    if (reg.lane_bytes == 8)
        ((vi64 *)tile)[to] = ((const vi64 *)tile)[from];
    else
        ((vi32 *)tile)[to] = ((const vi32 *)tile)[from];
}

/* A value that is the same in all lanes was made in the first vector of each run. */
static void fill_runs(const machine *m, ingot_register reg, void *tile)
{
    for (int64_t v = 1; v < m->pitch; v++)
        for (int64_t first = 0; first < (int64_t)m->runs * m->pitch; first += m->pitch)
            copy_vectors(tile, reg, first + v, first);
}

static void reduce_run(const machine *m, const ingot_action *action, tile_call *call)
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

/* Runs of one row share their accumulator, and are folded in their order. */
static void reduce(const machine *m, const ingot_action *action, tile_call *call)
{
    if (!m->pitch) {
        reduce_run(m, action, call);
        return;
    }
    tile_call one;
    one.lanes = call->lanes;
    one.steps[0] = call->steps[0];
    one.vectors = ingot_divide_up(call->lanes, V_LANES);
    for (int run = 0; run < m->runs; run++) {
        int row = m->schedule->middle_count ? 0 : run;
        one.result = run_in(m, action->result, call->result, row);
        one.args[0] = run_in(m, action->args[0], call->args[0], run);
        one.args[1] = run_in(m, action->args[1], call->args[1], row);
        reduce_run(m, action, &one);
    }
    if (action->kind == INGOT_DO_FINISH)
        fill_runs(m, action->result, call->result);
}

/* One run at a time, since two may have the same target. */
static void add_to_runs(const machine *m, const ingot_action *action, const tile_call *call,
                        ingot_dtype dtype, tile_runs *runs)
{
    if (dtype == INGOT_F32) {
        tile_add_to_f32(call, runs);
        return;
    }
    vf64 sums[TILE_VECTORS];
    tile_call sum = {.result = sums,
                     .args = {sums},
                     .steps = {1, call->steps[0]},
                     .vectors = ingot_divide_up(call->lanes, V_LANES),
                     .lanes = call->lanes};
    runs->count = 1;
    for (int run = 0; run < m->runs; run++) {
        runs->starts[0] = runs->starts[run];
        sum.args[1] = run_in(m, action->args[0], call->args[0], run);
        tile_accesses[dtype].load(&sum, runs);
        tile_primitives[INGOT_ADD][action->instr->type](&sum);
        tile_accesses[dtype].store(&sum, runs);
    }
}

static void access_memory(const machine *m, const ingot_action *action, const tile_call *call,
                          bool wide)
{
    const ingot_instr *instr = action->instr;
    const int64_t *strides = m->block->layouts[instr->ref].strides;
    int64_t stride = wide ? strides[m->schedule->lane] : 0;
    int64_t first = m->origins[instr->ref] + m->first_lane * stride;
    int64_t run_stride = strides[m->stacked_dim];
    if (instr->opcode == INGOT_IOTA) {
        int64_t vectors = m->pitch ? m->pitch : call->vectors;
        for (int64_t run = 0; run < m->runs; run++)
            for (int64_t i = 0; i < vectors; i++)
                ((vi64 *)call->result)[run * vectors + i] =
                    v_ramp(first + run * run_stride + i * V_LANES * stride, stride);
        return;
    }
    ingot_dtype dtype = ingot_accessed_dtype(m->schedule->ir, instr);
    int64_t bytes = ingot_dtype_size(dtype);
    int offsets = instr->opcode != INGOT_LOAD;
    bool as_a_run = ingot_moves_a_run(m->schedule, instr);
    bool by_lane = instr->args[offsets] != INGOT_NO_VALUE && !as_a_run;
    if (instr->opcode == INGOT_LOAD && !wide && dtype == INGOT_F32 && !m->pitch &&
        instr->args[0] == INGOT_NO_VALUE) {
        *(vf32 *)call->result = v_load_f32(m->block->memory[instr->ref] + first * bytes, 0, 1);
        return;
    }
    tile_runs runs;
    runs.stride = stride;
    runs.count = m->runs;
    runs.pitch = m->pitch;
    for (int run = 0; run < m->runs; run++) {
        int64_t element = first + run * run_stride;
        if (as_a_run)
            element += *(const int64_t *)run_in(m, action->args[offsets], call->args[offsets], run);
        runs.starts[run] = m->block->memory[instr->ref] + element * bytes;
        if (as_a_run)
            __builtin_prefetch(runs.starts[run]); /* so that their misses overlap */
    }

    if (instr->opcode == INGOT_LOAD) {
        (by_lane ? tile_accesses[dtype].gather : tile_accesses[dtype].load)(call, &runs);
        if (!wide)
            fill_runs(m, action->result, call->result);
    } else if (by_lane) {
        tile_accesses[dtype].scatter[instr->detail](call, &runs);
    } else if (instr->detail) {
        add_to_runs(m, action, call, dtype, &runs);
    } else {
        tile_accesses[dtype].store(call, &runs);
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

/* A ragged vector would reach past the operand's end. */
static const void *view_or_load(const machine *m, const ingot_action *action, tile_call *call)
{
    int operand = action->instr->ref;
    bool has_gaps =
        m->runs > 1 && m->block->layouts[operand].strides[m->stacked_dim] != call->lanes;
    if (call->lanes % V_LANES == 0 && !has_gaps)
        return m->block->memory[operand] +
               (m->origins[operand] + m->first_lane) * action->result.lane_bytes;
    call->result = address(m, action->result);
    access_memory(m, action, call, true);
    return call->result;
}

/* `lanes` is 0 for values that are the same in all lanes. */
static void perform_all(machine *m, ingot_action_list list, int lanes)
{
    char *const scratch = m->block->scratch;
    tile_call call;
    call.lanes = lanes ? lanes : 1;
    call.vectors = m->pitch ? (int64_t)m->runs * m->pitch : ingot_divide_up(call.lanes, V_LANES);
    for (const ingot_action *action = list.actions; action < list.actions + list.count; action++) {
        const ingot_instr *instr = action->instr;
        if (action->result.view) {
            m->views[action->result.view] = view_or_load(m, action, &call);
            continue;
        }
        call.result =
            action->is_plain ? scratch + action->result.offset : address(m, action->result);
#pragma GCC unroll 3
        for (int a = 0; a < 3; a++) {
            const ingot_register *arg = &action->args[a];
            if (arg->view)
                call.args[a] = m->views[arg->view];
            else
                call.args[a] = action->is_plain ? scratch + arg->offset : address(m, *arg);
            call.steps[a] = arg->step;
        }
        if (instr->opcode < INGOT_PRIMITIVE_COUNT)
            tile_primitives[instr->opcode]
                           [instr->opcode == INGOT_WHERE ? instr->type : action->input_type](&call);
        else
            perform_special(m, action, &call, lanes > 0);
    }
}

static inline void perform(machine *m, ingot_action_list list, int lanes)
{
    if (list.count)
        perform_all(m, list, lanes);
}

/* Starts the accumulators of a pass, or moves its float32 sums into float64. */
static void tend_accumulators(const machine *m, ingot_action_list list, bool starting)
{
    int64_t vectors = m->schedule->ir->along ? 1 : ingot_divide_up(m->block->lane_count, V_LANES);
    if (m->pitch && !m->schedule->middle_count)
        vectors = (int64_t)m->runs * m->pitch;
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

/* Moves past the tile's runs in the row. False, and back at the start, after the last. */
static bool next_run(machine *m, int64_t *positions)
{
    int64_t steps = m->runs;
    for (int d = m->schedule->middle_count - 1; d >= 0; d--, steps = 1) {
        int dim = m->schedule->first_middle + d;
        bool wraps = positions[d] + steps == m->block->sizes[dim];
        step_along(m, dim, wraps ? -positions[d] : steps);
        positions[d] = wraps ? 0 : positions[d] + steps;
        if (!wraps)
            return true;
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

/* As run_pass, but with as many runs in a tile as come before the sums are next carried. */
static void run_stacked_pass(machine *m, const ingot_action_list stage[2])
{
    int64_t positions[INGOT_MAX_RANK] = {0};
    const int64_t *position = &positions[m->schedule->middle_count - 1];
    m->pitch = (int)ingot_divide_up(m->block->lane_count, V_LANES);
    int64_t terms_of_run = m->schedule->ir->along ? m->pitch : 1;
    int64_t terms = 0;
    m->carried = false;
    m->first_lane = m->spill_position = 0;
    tend_accumulators(m, stage[1], true);
    do {
        if (terms >= TILE_VECTORS) {
            tend_accumulators(m, stage[1], false);
            m->carried = true;
            terms = 0;
        }
        int64_t runs = ingot_least(TILE_VECTORS / m->pitch,
                                   ingot_divide_up(TILE_VECTORS - terms, terms_of_run));
        m->runs = (int)ingot_least(runs, m->block->sizes[m->stacked_dim] - *position);
        terms += m->runs * terms_of_run;
        perform(m, stage[0], 0);
        perform(m, stage[1], (int)m->block->lane_count);
        m->spill_position += (int64_t)m->runs * m->pitch * V_LANES;
    } while (next_run(m, positions));
    m->runs = 1;
    m->pitch = 0;
}

static void run_row_stage(machine *m, const ingot_action_list stage[2])
{
    m->first_lane = 0;
    perform(m, stage[0], 0);
    for (; stage[1].count && m->first_lane < m->block->lane_count; m->first_lane += TILE_LANES)
        perform(m, stage[1], tile_lanes(m));
}

/* What the rows know, one in each lane, is wanted by every run of a tile. */
static void repeat_kept_values(const machine *m, ingot_action_list list)
{
    int64_t pitch = ingot_divide_up(m->block->lane_count, V_LANES);
    int64_t vectors = ingot_least(TILE_VECTORS, pitch * m->block->sizes[m->stacked_dim]);
    for (const ingot_action *action = list.actions; action < list.actions + list.count; action++) {
        if (m->schedule->placements[action->instr - m->schedule->ir->instrs].kept == INGOT_NOT_KEPT)
            continue;
        for (int64_t v = pitch; v < vectors; v++)
            copy_vectors(address(m, action->result), action->result, v, v - pitch);
    }
}

static void run_rows(machine *m, bool stacks_runs)
{
    const ingot_schedule *schedule = m->schedule;
    for (int s = 0; s < schedule->stage_count; s++) {
        const ingot_action_list *stage = m->program->stages[s];
        if (s % 2) {
            (stacks_runs ? run_stacked_pass : run_pass)(m, stage);
            continue;
        }
        run_row_stage(m, stage);
        if (stacks_runs && s + 1 < schedule->stage_count)
            repeat_kept_values(m, stage[1]);
    }
    if (schedule->outer != INGOT_NO_DIM)
        step_along(m, schedule->outer, m->runs);
}

static void interpret(const ingot_program *program, const ingot_block *block)
{
    const ingot_schedule *schedule = program->schedule;
    int last_middle = schedule->first_middle + schedule->middle_count - 1;
    int pitch = (int)ingot_least(ingot_divide_up(block->lane_count, V_LANES), TILE_VECTORS);
    bool stacks = program->stacked && pitch <= INGOT_MOST_STACKED_VECTORS &&
                  (schedule->middle_count ? block->sizes[last_middle] : block->outer_count) > 1;
    machine m;
    m.program = stacks ? program->stacked : program;
    m.schedule = schedule;
    m.block = block;
    m.first_lane = m.spill_position = 0;
    m.carried = false;
    m.runs = 1;
    m.pitch = 0;
    m.stacked_dim = schedule->middle_count ? last_middle : (int)ingot_greatest(schedule->outer, 0);
    memcpy(m.origins, block->origins, (size_t)schedule->ir->operand_count * sizeof *m.origins);
    perform(&m, m.program->setup, 0);
    for (int64_t row = 0; row < block->outer_count; row += m.runs) {
        if (stacks && !schedule->middle_count) {
            m.pitch = pitch;
            m.runs = (int)ingot_least(TILE_VECTORS / pitch, block->outer_count - row);
        }
        run_rows(&m, stacks && schedule->middle_count);
    }
}

#endif
