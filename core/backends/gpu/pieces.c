#include "backends/gpu/pieces.h"

#include <math.h>

#include "base/numeric.h"

enum {
    FEWEST_GROUPS = 4, /* a group has one core, so it gets only a share of a piece's work */
    FEWEST_POINTS = 256,
};

ingot_point_work ingot_point_work_of(const ingot_ir *ir)
{
    if (!ir)
        return (ingot_point_work){.work = INGOT_GPU_ACCESS_WORK};
    ingot_point_work point = {.work = ingot_ir_cost(ir), .cuts_rows = ir->reduced_rank > 0};
    if (ingot_variant_uses_f64(&(ingot_variant){0}, ir))
        point.work *= INGOT_GPU_F64_PENALTY;
    uint64_t targets = 0;
    bool shares_points = false;
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        if (instr->opcode == INGOT_LOAD || ingot_instr_stores(instr))
            point.work += INGOT_GPU_ACCESS_WORK;
        shares_points |= instr->opcode == INGOT_STORE || instr->opcode == INGOT_REDUCE;
        if (instr->opcode != INGOT_SCATTER)
            continue;
        /* A cut would interleave two scatters, which matters if they can collide. */
        uint64_t target = 1ULL << ir->operands[instr->ref].binding;
        point.cuts_rows &= !(targets & target);
        targets |= target;
        point.scatters++;
    }
    ingot_dependence dependence[INGOT_MAX_INSTRS];
    point.passes = shares_points ? ingot_ir_analyse(ir, dependence) + 1 : 0;
    point.cuts_rows &= !shares_points;
    return point;
}

bool ingot_choose_cut(const ingot_workload *load, ingot_group_work *group_work, double most_work,
                      ingot_cut *out)
{
    const ingot_grid *grid = load->grid;
    int64_t points = grid->length;
    if (load->point->cuts_rows) {
        /* Short parts of all rows at once keep the device full. */
        double fitting = most_work / group_work(load, 1) / FEWEST_GROUPS;
        double filling = fitting * FEWEST_GROUPS / (double)grid->groups;
        points = (int64_t)fmin(fmin(fitting, fmax(filling, FEWEST_POINTS)), (double)points);
        points = ingot_greatest(points, 1);
    }
    double work = group_work(load, points);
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
    if (piece->first_group < grid->stages * grid->stage_groups)
        piece->groups = ingot_least(piece->groups,
                                    grid->stage_groups - piece->first_group % grid->stage_groups);
    piece->end_point = ingot_least(piece->first_point + cut.points, grid->length);
    return true;
}
