#include "backends/gpu/grid.h"

#include "base/dtype.h"
#include "base/numeric.h"

enum {
    USUAL_CORES = 16,
    THREADS_PER_CORE = 2048,
    WAVES = 8,               /* of threads in a map; beyond that, each takes more points */
    MOST_THREAD_POINTS = 32, /* so that a piece of a long map still has many groups */
    LANE_POINT_BITS = 3,     /* a lane that has this many points hides the cost of its fold */
    MOST_LANE_POINTS = 4096, /* keeps the rounding error of a sum small */
    NEIGHBOUR_BITS = 3,      /* so many threads that read side by side fill a memory transaction */
    MOST_OWNER_BITS = 8,
};

static int64_t cores(const ingot_gpu_facts *facts)
{
    return facts->cores ? facts->cores : USUAL_CORES;
}

int64_t ingot_wanted_threads(const ingot_gpu_facts *facts)
{
    return cores(facts) * THREADS_PER_CORE;
}

static int64_t real_columns(const ingot_matmul *matmul)
{
    return matmul->n << ingot_is_complex(matmul->dtype);
}

static int64_t tile_count(const ingot_matmul *matmul, ingot_tile tile)
{
    int edge = ingot_tile_edge(tile);
    return matmul->batch * ingot_divide_up(matmul->m, edge) *
           ingot_divide_up(real_columns(matmul), edge);
}

ingot_tile ingot_choose_tile(const ingot_gpu_facts *facts, const ingot_matmul *matmul,
                             bool has_simd_matrix)
{
    int64_t shorter = ingot_least(matmul->m, real_columns(matmul));
    if (shorter <= ingot_tile_edge(INGOT_TILE_SMALL) ||
        tile_count(matmul, INGOT_TILE_MEDIUM) < cores(facts) / 4)
        return INGOT_TILE_SMALL;
    if (ingot_value_type(matmul->dtype) != INGOT_F32)
        return INGOT_TILE_MEDIUM;
    if (has_simd_matrix)
        return INGOT_TILE_SIMD;
    bool fills = shorter > ingot_tile_edge(INGOT_TILE_MEDIUM) &&
                 tile_count(matmul, INGOT_TILE_LARGE) >= cores(facts);
    return fills ? INGOT_TILE_LARGE : INGOT_TILE_MEDIUM;
}

static uint8_t bind(ingot_memory **memories, int *count, ingot_memory *memory)
{
    int binding = 0;
    while (binding < *count && memories[binding] != memory)
        binding++;
    if (binding == *count)
        memories[(*count)++] = memory;
    return (uint8_t)binding;
}

ingot_variant ingot_choose_variant(const ingot_gpu_job *job, ingot_tile tile,
                                   ingot_memory *memories[INGOT_GPU_MAX_BINDINGS])
{
    ingot_variant variant = {.tile = tile};
    int count = 0;
    int64_t largest = 0; /* of the counts that an index runs up to */
    if (job->launch) {
        const ingot_ir *ir = &job->launch->kernel->ir;
        for (; count < ir->binding_count; count++)
            memories[count] = job->launch->memories[count];
        largest = ingot_volume(ir->rank, job->launch->sizes, INGOT_ALL_DIMS);
        for (int o = 0; o < ir->operand_count; o++) {
            const ingot_operand *operand = &ir->operands[o];
            if (operand->binding != INGOT_NO_BINDING)
                largest = ingot_greatest(largest, (int64_t)memories[operand->binding]->capacity /
                                                      ingot_dtype_size(operand->dtype));
        }
    }
    const ingot_matmul *matmul = job->matmul;
    if (matmul) {
        variant.dtype = matmul->dtype;
        variant.product = bind(memories, &count, matmul->memories[0]);
        variant.a = bind(memories, &count, matmul->memories[1]);
        variant.b = bind(memories, &count, matmul->memories[2]);
        int64_t real_size = ingot_dtype_size(matmul->dtype) >> ingot_is_complex(matmul->dtype);
        largest = ingot_greatest(largest, 2 * matmul->k);
        for (int i = 0; i < 3; i++)
            largest = ingot_greatest(largest, (int64_t)matmul->memories[i]->capacity / real_size);
    }
    variant.wide = largest > INT32_MAX;
    return variant;
}

static bool only_scatters(const ingot_ir *ir)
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

static void lay_out_rows(ingot_grid *grid, const ingot_ir *ir, int64_t wanted_threads)
{
    int row_bits = ingot_bits_for(grid->rows);
    int length_bits = ingot_bits_for(grid->length);
    int to_fill_device = ingot_bits_for(ingot_divide_up(wanted_threads, grid->rows));
    int to_fill_group = INGOT_GPU_GROUP_BITS - row_bits;
    if (only_scatters(ir)) {
        /* Every owner goes through the whole row, so more than the device runs at once would cost.
         */
        int owner_bits =
            clamp_bits(ingot_least(to_fill_device - 1, length_bits - 1), MOST_OWNER_BITS);
        grid->lane_bits = clamp_bits(to_fill_group, owner_bits);
        grid->part_bits = owner_bits - grid->lane_bits;
    } else {
        int64_t bits = ingot_greatest(ingot_least(to_fill_device, length_bits),
                                      ir->along ? length_bits - LANE_POINT_BITS
                                                : length_bits - ingot_bits_for(MOST_LANE_POINTS));
        int neighbours = ir->along ? 0 : (int)ingot_least(row_bits, NEIGHBOUR_BITS);
        grid->lane_bits = clamp_bits(bits, INGOT_GPU_GROUP_BITS - neighbours);
    }
    grid->groups = ingot_divide_up(grid->rows, INGOT_GPU_GROUP >> grid->lane_bits)
                   << grid->part_bits;
}

ingot_grid ingot_choose_grid(const ingot_gpu_facts *facts, const ingot_gpu_job *job,
                             ingot_tile tile)
{
    const ingot_matmul *matmul = job->matmul;
    if (matmul)
        return (ingot_grid){.groups = tile_count(matmul, tile),
                            .extents = {matmul->m, real_columns(matmul),
                                        matmul->k << ingot_is_complex(matmul->dtype)}};
    const ingot_ir *ir = &job->launch->kernel->ir;
    unsigned reduced = ingot_ir_reduced(ir);
    ingot_grid grid = {.rows = ingot_volume(ir->rank, job->launch->sizes, ~reduced),
                       .length = ingot_volume(ir->rank, job->launch->sizes, reduced)};
    int64_t threads = ingot_wanted_threads(facts);
    if (reduced) {
        lay_out_rows(&grid, ir, threads);
        return grid;
    }
    threads = ingot_greatest(WAVES * threads, grid.rows / MOST_THREAD_POINTS);
    grid.groups = ingot_divide_up(ingot_least(grid.rows, threads), INGOT_GPU_GROUP);
    return grid;
}
