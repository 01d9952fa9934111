/* pattern.h: recognising the simple tasks that the planner's first passes rewrite. */
#ifndef INGOT_PATTERN_H
#define INGOT_PATTERN_H

#include "plan/planner.h"

/* The value that an elementwise task stores, if it has one store and no scatter. Otherwise NULL.
 * A last rounding to the target's own dtype is looked through. */
const ingot_instr *ingot_task_only_store(const ingot_task *task);

/* The use that a loop's last instruction writes. */
ingot_use *ingot_task_target(const ingot_task *task);

/* The use that `value` loads, if it is a whole buffer with the size and layout of the target's. */
const ingot_use *ingot_task_whole_input(const ingot_planner *planner, const ingot_task *task,
                                        const ingot_instr *value);

bool ingot_task_is_zero_fill(const ingot_task *task);

/* True if it only adds two different whole buffers, element by element. */
bool ingot_task_is_whole_sum(const ingot_planner *planner, const ingot_task *task,
                             const ingot_use *terms[2]);

/* True if, as the batch was recorded, nothing uses the slot after `task`. */
bool ingot_slot_dies_in(const ingot_planner *planner, int slot, const ingot_task *task);

#endif
