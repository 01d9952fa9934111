/* schedule.h: the loops in which the CPU runs a kernel. Both tiers follow it step for step.
 *
 *     setup
 *     for each step along the outer dimension:
 *         stage 0                       what the row knows at the start
 *         for each point of the row:    the middle dimensions, then the lanes if `along`
 *             stage 1                   folds the first reductions
 *         stage 2                       finishes them; and so on
 *
 * Vectors run along the lane dimension: the last reduced one if `along`, and otherwise the last
 * kept one, so that each lane is a row. A value that is the same in all lanes is computed outside
 * of the lane loop. A kernel without reductions is all stage 0. */
#ifndef INGOT_SCHEDULE_H
#define INGOT_SCHEDULE_H

#include "base/alloc.h"
#include "ir/ir.h"

enum { INGOT_NO_DIM = -1, INGOT_NOT_KEPT = -1 };
enum { INGOT_SHORT_ROW_VECTORS = 16 };

/* A REDUCE in an odd stage means "fold", and in an even one "finish". */
typedef struct {
    ingot_value *values;
    int count;
} ingot_value_list;

typedef struct {
    ingot_value_list uniform, wide;
} ingot_stage;

typedef struct {
    bool wide; /* it differs from lane to lane */
    int home;  /* the first stage that has it, or -1 for the setup */
    /* A wide value that later stages load, not compute again: its place among those. It is spilled
     * to scratch: a tile of rows, or the whole row if `along`. */
    int kept;
} ingot_placement;

typedef struct {
    const ingot_ir *ir;
    int outer, lane; /* dimensions; there may be no outer one */
    int first_middle, middle_count;
    ingot_value_list setup;
    ingot_stage *stages;
    int stage_count;
    ingot_placement *placements; /* by value */
    int kept_count;
    int tiles_across; /* how many tiles of rows compiled code reduces side by side */
    bool may_repeat; /* running a point again changes nothing, so a row's last vector may overlap */
} ingot_schedule;

bool ingot_schedule_build(const ingot_ir *ir, ingot_arena *arena, ingot_schedule *out);

static inline bool ingot_is_sum_of(const ingot_instr *instr, ingot_dtype type)
{
    return instr->opcode == INGOT_REDUCE && instr->detail == INGOT_ADD && instr->type == type;
}

static inline bool ingot_is_long_sum(const ingot_instr *instr)
{
    return ingot_is_sum_of(instr, INGOT_F32);
}

/* True if a gather or scatter has one offset for all lanes, and so moves a plain run of memory. */
static inline bool ingot_moves_a_run(const ingot_schedule *schedule, const ingot_instr *instr)
{
    ingot_value offset = instr->args[instr->opcode != INGOT_LOAD];
    if (offset == INGOT_NO_VALUE || schedule->placements[offset].wide)
        return false;
    return instr->opcode == INGOT_LOAD ||
           (schedule->ir->operands[instr->ref].moves >> schedule->lane & 1 &&
            instr->type != INGOT_BOOL);
}

/* True if two stores may be the parts of a complex result. Only a launch's layouts can tell. */
static inline bool ingot_may_store_pairs(const ingot_schedule *schedule, const ingot_instr *first,
                                         const ingot_instr *second)
{
    if (first->opcode != INGOT_STORE || second->opcode != INGOT_STORE)
        return false;
    const ingot_operand *real = &schedule->ir->operands[first->ref];
    const ingot_operand *imag = &schedule->ir->operands[second->ref];
    return (real->dtype == INGOT_F32 || real->dtype == INGOT_F64) && real->dtype == imag->dtype &&
           real->binding == imag->binding &&
           (real->moves & imag->moves & ~real->dense & ~imag->dense) >> schedule->lane & 1;
}

#endif
