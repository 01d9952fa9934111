/* loop.c: the loop kind, which runs any IR. */
#include "backends/gpu/loop.h"

#include "backends/gpu/sorted_scatter.h"
#include "base/numeric.h"

enum {
    WAVES = 8,               /* of threads in a map; beyond that, each takes more points */
    MOST_THREAD_POINTS = 32, /* so that a piece of a long map still has many groups */
    LANE_POINT_BITS = 3,     /* a lane that has this many points hides the cost of its fold */
    SIMD_BITS = 5,           /* more lanes than this fold through shared memory, */
    FAR_LANE_POINT_BITS = 5, /* which takes more points to hide */
    FEW_VECTORS = 16,
    MOST_LANE_POINTS = 4096, /* keeps the rounding error of a sum small */
    NEIGHBOUR_BITS = 3,      /* so many threads that read side by side fill a memory transaction */
    MOST_OWNER_BITS = 8,
};

/* By a variant's spread, the first being the rule's own choice: the points that each thread of a
 * map takes, and the change in the bits of a row's lanes. */
static const struct {
    int thread_points, lane_bits;
} spreads[] = {{0, 0}, {1, -1}, {4, 1}, {16, -2}, {MOST_THREAD_POINTS, 2}};

bool ingot_only_scatters(const ingot_ir *ir)
{
    for (int i = 0; i < ir->instr_count; i++)
        if (ir->instrs[i].opcode == INGOT_STORE || ir->instrs[i].opcode == INGOT_REDUCE)
            return false;
    return true;
}

static int clamp_bits(int64_t bits, int64_t most)
{
    return (int)ingot_greatest(0, ingot_least(bits, most));
}

static void lay_out_rows(ingot_grid *grid, const ingot_ir *ir, int64_t wanted_threads, int spread)
{
    int row_bits = ingot_bits_for(grid->rows);
    int length_bits = ingot_bits_for(grid->length);
    int to_fill_device = ingot_bits_for(ingot_divide_up(wanted_threads, grid->rows));
    int to_fill_group = INGOT_GPU_GROUP_BITS - row_bits;
    if (ingot_only_scatters(ir)) {
        /* Every owner reads the whole row, so use no more than the device runs at once. */
        int owner_bits =
            clamp_bits(ingot_least(to_fill_device - 1, length_bits - 1), MOST_OWNER_BITS);
        grid->lane_bits = clamp_bits(to_fill_group, owner_bits);
        grid->part_bits = owner_bits - grid->lane_bits;
    } else {
        int64_t fewest = length_bits - ingot_bits_for(MOST_LANE_POINTS);
        int64_t along = ingot_greatest(ingot_least(length_bits - LANE_POINT_BITS, SIMD_BITS),
                                       length_bits - FAR_LANE_POINT_BITS);
        int64_t bits =
            ingot_greatest(ingot_least(to_fill_device, length_bits), ir->along ? along : fewest);
        int neighbours = ir->along ? 0 : (int)ingot_least(row_bits, NEIGHBOUR_BITS);
        int most = INGOT_GPU_GROUP_BITS - neighbours;
        bits = ingot_greatest(clamp_bits(bits, most) + spreads[spread].lane_bits, fewest);
        grid->lane_bits = clamp_bits(bits, ingot_least(most, length_bits));
    }
    grid->groups = ingot_divide_up(grid->rows, INGOT_GPU_GROUP >> grid->lane_bits)
                   << grid->part_bits;
}

static ingot_grid choose_grid(const ingot_gpu_facts *facts, const ingot_job *job,
                              const ingot_variant *variant)
{
    const ingot_ir *ir = &job->launch->kernel->ir;
    unsigned reduced = ingot_ir_reduced(ir);
    ingot_grid grid = {.rows = ingot_volume(ir->rank, job->launch->sizes, ~reduced),
                       .length = ingot_volume(ir->rank, job->launch->sizes, reduced)};
    int64_t threads = ingot_wanted_threads(facts);
    if (reduced) {
        lay_out_rows(&grid, ir, threads, variant->spread);
        return grid;
    }
    threads = ingot_greatest(WAVES * threads, grid.rows / MOST_THREAD_POINTS);
    if (variant->spread)
        threads = ingot_divide_up(grid.rows, spreads[variant->spread].thread_points);
    grid.groups = ingot_divide_up(ingot_least(grid.rows, threads), INGOT_GPU_GROUP);
    return grid;
}

/* Whether the rows are a few vectors' products with a matrix, whose row changes fastest. */
static bool shares_a_matrix(const ingot_launch *launch)
{
    const ingot_ir *ir = &launch->kernel->ir;
    int last = ir->rank - ir->reduced_rank - 1;
    if (!ir->along || last < 1 || launch->sizes[last - 1] > FEW_VECTORS ||
        launch->sizes[last] <= FEW_VECTORS)
        return false;
    unsigned of_matrix = ingot_ir_reduced(ir) | 1U << last;
    for (int o = 0; o < ir->operand_count; o++)
        if (ir->operands[o].binding != INGOT_NO_BINDING &&
            (ir->operands[o].moves & (of_matrix | 1U << (last - 1))) == of_matrix)
            return true;
    return false;
}

static void choose_variant(const ingot_gpu_facts *facts, const ingot_job *job, bool has_simd_matrix,
                           ingot_variant *variant)
{
    (void)facts;
    (void)has_simd_matrix;
    const ingot_ir *ir = &job->launch->kernel->ir;
    for (int i = 0; ir->reduced_rank && i < ir->instr_count; i++)
        variant->uses_simd_folds |= ir->instrs[i].opcode == INGOT_REDUCE;
    if (variant->uses_simd_folds && shares_a_matrix(job->launch))
        variant->schedule = INGOT_LOOP_VECTORS_FIRST;
}

/* The spreads that give different grids. */
static bool find_family(const ingot_gpu_facts *facts, const ingot_job *job,
                        const ingot_variant *variant, ingot_family *out)
{
    const ingot_kernel *kernel = job->launch->kernel;
    if (kernel->scatters)
        return false;
    ingot_variant tried = *variant;
    ingot_grid grids[sizeof spreads / sizeof *spreads];
    *out = (ingot_family){.traits = kernel->ir.along | kernel->uses_f64 << 1};
    for (size_t s = 0; s < sizeof spreads / sizeof *spreads; s++) {
        tried.spread = (uint8_t)s;
        ingot_grid grid = grids[s] = choose_grid(facts, job, &tried);
        int same = 0;
        while (grids[same].groups != grid.groups || grids[same].lane_bits != grid.lane_bits)
            same++;
        out->candidates |= 1U << same;
    }
    int operands = kernel->ir.operand_count;
    memcpy(out->sizes, (int64_t[]){grids[0].rows, grids[0].length, kernel->cost, operands},
           sizeof out->sizes);
    out->work = (double)grids[0].rows * (double)grids[0].length *
                (kernel->cost + INGOT_GPU_ACCESS_WORK * operands);
    return true;
}

static void adopt(int spread, bool has_simd_matrix, ingot_variant *variant)
{
    (void)has_simd_matrix;
    variant->spread = (uint8_t)spread;
}

static double group_work(const ingot_workload *load, int64_t points)
{
    const ingot_grid *grid = load->grid;
    const ingot_point_work *point = load->point;
    int64_t rows = ingot_divide_up(grid->rows, grid->groups * (INGOT_GPU_GROUP >> grid->lane_bits));
    int64_t steps =
        point->passes * ingot_divide_up(points, 1 << grid->lane_bits) + point->scatters * points;
    return (double)(INGOT_GPU_GROUP * rows * steps) * point->work;
}

/* In a kernel that reduces nothing, threads take points in turn. */
static void print_map(ingot_printer *p)
{
    ingot_field_name points = ingot_use_field(p, INGOT_FIELD_ROWS, 0, 0);
    ingot_text_add(&p->body,
                   "for (position point = (position)group * GROUP + thread_id; point < %s; "
                   "point += %s) {\n",
                   points.text, ingot_use_field(p, INGOT_FIELD_THREADS, 0, 0).text);
    ingot_print_point(p, "point");
    ingot_text_add(&p->body, "}\n");
}

static void print_body(ingot_printer *p)
{
    if (p->ir->reduced_rank)
        ingot_print_rows(p, "group", true);
    else
        print_map(p);
}

const char *const ingot_loop_field_names[] = {
    [INGOT_FIELD_THREADS - INGOT_FIELD_OWN] = "threads",
    [INGOT_FIELD_ROWS - INGOT_FIELD_OWN] = "rows",
    [INGOT_FIELD_FIRST_POINT - INGOT_FIELD_OWN] = "first_point",
    [INGOT_FIELD_END_POINT - INGOT_FIELD_OWN] = "end_point",
    [INGOT_FIELD_LANE_BITS - INGOT_FIELD_OWN] = "lane_bits",
    [INGOT_FIELD_PART_BITS - INGOT_FIELD_OWN] = "part_bits",
    [INGOT_FIELD_STAGE_GROUPS - INGOT_FIELD_OWN] = "stage_groups",
};

int64_t ingot_loop_field_value(ingot_field field, const ingot_job *job, const ingot_grid *grid,
                               const ingot_piece *piece)
{
    (void)job;
    switch ((ingot_loop_field)field.id) {
    case INGOT_FIELD_THREADS:
        return grid->groups * INGOT_GPU_GROUP;
    case INGOT_FIELD_ROWS:
        return grid->rows;
    case INGOT_FIELD_FIRST_POINT:
        return piece->first_point;
    case INGOT_FIELD_END_POINT:
        return piece->end_point;
    case INGOT_FIELD_LANE_BITS:
        return grid->lane_bits;
    case INGOT_FIELD_PART_BITS:
        return grid->part_bits;
    case INGOT_FIELD_STAGE_GROUPS:
        return grid->stage_groups;
    }
    return 0;
}

static bool has_product(const ingot_ir *ir)
{
    for (int i = 0; i < ir->instr_count; i++)
        if (ir->instrs[i].opcode == INGOT_REDUCE && ir->instrs[i].detail == INGOT_MUL)
            return true;
    return false;
}

/* Gives the dimensions in `dims` odd sizes, with about `volume` points in all. One that has size 1
 * in the model keeps it, since the kernel's strides may allow nothing else. */
static void spread_volume(ingot_mock *mock, const ingot_launch *model, unsigned dims,
                          int64_t volume)
{
    int64_t *last = NULL;
    for (int d = 0; d < model->kernel->ir.rank; d++) {
        if (!(dims >> d & 1))
            continue;
        mock->sizes[d] = 1;
        if (model->sizes[d] == 1)
            continue;
        if (last) {
            *last = volume > 12 ? 3 : 2;
            volume /= *last;
        }
        last = &mock->sizes[d];
    }
    if (last)
        *last = ingot_greatest(volume, 2) | 1;
}

static void lay_out_mock(ingot_mock *mock, const ingot_job *job, const ingot_variant *variant)
{
    (void)variant;
    const ingot_launch *model = job->launch;
    const ingot_ir *ir = &model->kernel->ir;
    unsigned reduced = ingot_ir_reduced(ir);
    bool long_rows = mock->mock_case == INGOT_MOCK_POSITIVE;
    spread_volume(mock, model, ~reduced, !reduced ? 3 * INGOT_GPU_GROUP + 5 : long_rows ? 5 : 75);
    /* Whether a long product overflows depends on its order. */
    spread_volume(mock, model, reduced,
                  long_rows && !has_product(ir) ? 2 * INGOT_GPU_GROUP + 7 : 11);
    ingot_mock_lay_out_launch(mock, model, -1, 0);
}

const ingot_gpu_kind ingot_gpu_loop = {.choose_variant = choose_variant,
                                       .find_family = find_family,
                                       .adopt = adopt,
                                       .choose_grid = choose_grid,
                                       .group_work = group_work,
                                       .print_body = print_body,
                                       .field_names = ingot_loop_field_names,
                                       .field_value = ingot_loop_field_value,
                                       .lay_out_mock = lay_out_mock,
                                       .rewrite = ingot_offer_loop};
