#include "backends/gpu/pieces.h"

#include <math.h>

#include "base/dtype.h"
#include "base/numeric.h"

enum {
    ACCESS_WORK = 64,       /* of a load or a store */
    WIDE_PENALTY = 16,      /* most GPUs have few units for f64 */
    LEAST_TILE_WORK = 2048, /* for each step along k: a small tile waits for memory */
    FEWEST_GROUPS = 4,      /* a group has one core, so it gets only a share of a piece's work */
    FEWEST_POINTS = 256,
};

ingot_effort ingot_effort_of(const ingot_ir *ir)
{
    if (!ir)
        return (ingot_effort){.work = ACCESS_WORK};
    ingot_effort effort = {.work = ingot_ir_cost(ir), .cuts_rows = ir->reduced_rank > 0};
    if (ingot_source_uses_f64(ir, (ingot_variant){0}))
        effort.work *= WIDE_PENALTY;
    uint64_t targets = 0;
    bool shares_points = false;
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        if (instr->opcode == INGOT_LOAD || ingot_instr_stores(instr))
            effort.work += ACCESS_WORK;
        shares_points |= instr->opcode == INGOT_STORE || instr->opcode == INGOT_REDUCE;
        if (instr->opcode != INGOT_SCATTER)
            continue;
        /* A cut would interleave two scatters, which matters if they can collide. */
        uint64_t target = 1ULL << ir->operands[instr->ref].binding;
        effort.cuts_rows &= !(targets & target);
        targets |= target;
        effort.scatters++;
    }
    ingot_dependence dependence[INGOT_MAX_INSTRS];
    effort.passes = shares_points ? ingot_ir_analyse(ir, dependence) + 1 : 0;
    effort.cuts_rows &= !shares_points;
    return effort;
}

static double tile_work(ingot_effort effort, ingot_variant variant, int64_t k)
{
    int area = ingot_tile_edge(variant.tile) * ingot_tile_edge(variant.tile);
    int penalty = ingot_value_type(variant.dtype) == INGOT_F64 ? WIDE_PENALTY : 1;
    return (double)(ingot_greatest((int64_t)area * penalty, LEAST_TILE_WORK) * k) +
           area * effort.work;
}

/* With so many points of each row. */
static double loop_work(ingot_effort effort, const ingot_grid *grid, int64_t points)
{
    int64_t rows = ingot_divide_up(grid->rows, grid->groups * (INGOT_GPU_GROUP >> grid->lane_bits));
    int64_t steps =
        effort.passes * ingot_divide_up(points, 1 << grid->lane_bits) + effort.scatters * points;
    return (double)(INGOT_GPU_GROUP * rows * steps) * effort.work;
}

bool ingot_choose_cut(ingot_effort effort, ingot_variant variant, const ingot_grid *grid,
                      double most_work, ingot_cut *out)
{
    int64_t points = grid->length;
    if (effort.cuts_rows) {
        /* Short parts of all rows at once keep the device full. */
        double fitting = most_work / loop_work(effort, grid, 1) / FEWEST_GROUPS;
        double filling = fitting * FEWEST_GROUPS / (double)grid->groups;
        points = (int64_t)fmin(fmin(fitting, fmax(filling, FEWEST_POINTS)), (double)points);
        points = ingot_greatest(points, 1);
    }
    double work = variant.tile ? tile_work(effort, variant, grid->extents[2])
                               : loop_work(effort, grid, points);
    *out = (ingot_cut){(int64_t)fmin(most_work / work, (double)grid->groups), points, work};
    return work * FEWEST_GROUPS <= most_work;
}

bool ingot_next_piece(const ingot_grid *grid, ingot_cut cut, ingot_piece *piece)
{
    piece->first_group += piece->groups;
    if (piece->first_group == grid->groups) {
        if (piece->end_point == grid->length)
            return false;
        piece->first_group = 0;
        piece->first_point = piece->end_point;
    }
    piece->groups = ingot_least(cut.groups, grid->groups - piece->first_group);
    piece->end_point = ingot_least(piece->first_point + cut.points, grid->length);
    return true;
}
