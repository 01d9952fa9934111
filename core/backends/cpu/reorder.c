#include "backends/cpu/reorder.h"

#include <string.h>

#include "base/numeric.h"

enum {
    FEW_POINTS = 512, /* in a block, which cannot repay starting it */
    LONGER = 8,       /* how many times, to be worth leaving the order of memory */
    FEWEST_STEPS = 32,
};

/* Whether a short run of lanes is put together lane by lane, at the price of a whole vector. */
static bool skips_along_lanes(const ingot_schedule *schedule)
{
    const ingot_ir *ir = schedule->ir;
    for (const ingot_instr *instr = ir->instrs; instr < ir->instrs + ir->instr_count; instr++) {
        if (!ingot_instr_has_operand(instr) || instr->opcode == INGOT_IOTA)
            continue;
        const ingot_operand *operand = &ir->operands[instr->ref];
        bool has_offset = instr->args[instr->opcode != INGOT_LOAD] != INGOT_NO_VALUE;
        if ((operand->moves & ~operand->dense) >> schedule->lane & 1 ||
            (has_offset && !ingot_moves_a_run(schedule, instr)))
            return true;
    }
    return false;
}

/* The nearest dimension before `dim` that is much longer, or else `dim`. */
static int longer_than(const int64_t *sizes, int dim)
{
    for (int d = dim - 1; d >= 0; d--)
        if (sizes[d] >= ingot_greatest(FEWEST_STEPS, LONGER * sizes[dim]))
            return d;
    return dim;
}

ingot_exchange ingot_exchange_choose(const ingot_schedule *schedule, const ingot_launch *launch,
                                     int vector_lanes)
{
    const ingot_ir *ir = schedule->ir;
    const int64_t *sizes = launch->sizes;
    if (schedule->outer == INGOT_NO_DIM)
        return (ingot_exchange){0};
    const int lane = schedule->lane;
    if (!ir->reduced_rank && 2 * sizes[lane] <= vector_lanes && longer_than(sizes, lane) != lane &&
        skips_along_lanes(schedule))
        return (ingot_exchange){longer_than(sizes, lane), lane};
    const int outer = schedule->outer;
    bool is_small = ingot_volume(ir->rank - outer, sizes + outer, INGOT_ALL_DIMS) < FEW_POINTS;
    return (ingot_exchange){is_small ? longer_than(sizes, outer) : outer, outer};
}

static uint8_t exchange_bits(ingot_exchange exchange, unsigned bits)
{
    unsigned differ = (bits >> exchange.long_dim ^ bits >> exchange.short_dim) & 1;
    return (uint8_t)(bits ^ differ << exchange.long_dim ^ differ << exchange.short_dim);
}

ingot_ir *ingot_exchange_ir(ingot_exchange exchange, const ingot_ir *ir, ingot_arena *arena)
{
    ingot_ir *copy = ingot_arena_copy(arena, ir, 1, sizeof *ir);
    ingot_operand *operands =
        ingot_arena_copy(arena, ir->operands, (size_t)ir->operand_count, sizeof *operands);
    if (!copy || !operands)
        return NULL;
    for (int o = 0; o < ir->operand_count; o++) {
        operands[o].moves = exchange_bits(exchange, operands[o].moves);
        operands[o].dense = exchange_bits(exchange, operands[o].dense);
    }
    copy->operands = operands;
    return copy;
}

static void exchange_numbers(ingot_exchange exchange, int64_t *numbers)
{
    int64_t first = numbers[exchange.long_dim];
    numbers[exchange.long_dim] = numbers[exchange.short_dim];
    numbers[exchange.short_dim] = first;
}

void ingot_exchange_launch(ingot_exchange exchange, const ingot_launch *launch,
                           ingot_exchanged_launch *out)
{
    const ingot_ir *ir = &launch->kernel->ir;
    memcpy(out->sizes, launch->sizes, (size_t)ir->rank * sizeof *out->sizes);
    exchange_numbers(exchange, out->sizes);
    for (int o = 0; o < ir->operand_count; o++) {
        out->layouts[o] = launch->layouts[o];
        exchange_numbers(exchange, out->layouts[o].strides);
    }
    out->launch = *launch;
    out->launch.sizes = out->sizes;
    out->launch.layouts = out->layouts;
}
