#include "backends/cpu/grid.h"

#include "backends/cpu/scratch.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/numeric.h"
#include "base/threads.h"

/* Work is counted as points times the cost of one. */
enum {
    BLOCK_WORK = 1 << 17,  /* small enough for a block's inputs to stay in cache */
    THREAD_WORK = 1 << 17, /* worth waking a thread for */
    FEW_BLOCKS = 8,        /* for each thread: with more, an odd one matters little */
    FEW_ROWS = 8,
    SHORT_STEP = 512, /* points */
    LINE = 128,
    SECOND_LEVEL_SHARE = 64 << 10,
    FIRST_LEVEL_SHARE = 16 << 10, /* bytes that can be counted on to stay in the nearest cache */
    CACHE_WAYS = 8,
    CACHE_WAY_BYTES = 4096,
    MOST_TRANSPOSED_LANES = 64,
    FEWEST_INTERPRETED_LANES = 128,
    MAX_IDLE_SCRATCH = 8 << 20,
};

_Static_assert(sizeof(block_layout) == sizeof(ingot_layout), "block.h mirrors ir.h");
_Static_assert(sizeof(block_axis) == sizeof(ingot_axis), "block.h mirrors ir.h");

typedef struct {
    const ingot_cpu_code *code;
    const ingot_launch *launch;
    char *memory[INGOT_MAX_OPERANDS];
    int other_rank;
    int64_t outer_size, lane_size;
    int64_t outer_chunk, lane_chunk, outer_chunks, lane_chunks;
    bool shares_rows;  /* a large operand is broadcast along the other dimensions */
    bool shares_lanes; /* the next row wants the same cache lines */
    int64_t block_count;
    int64_t spill_bytes, scratch_bytes;
    char *scratch;
} grid;

static void move(const grid *g, int64_t *origins, int dim, int64_t steps)
{
    for (int o = 0; o < g->launch->kernel->ir.operand_count && steps; o++)
        origins[o] += steps * g->launch->layouts[o].strides[dim];
}

/* Across the rows, the interpreter has accumulators for one tile only. */
static void interpret(const grid *g, ingot_block block, int64_t *origins)
{
    const ingot_schedule *schedule = g->code->program->schedule;
    int64_t left = block.lane_count;
    int64_t step = schedule->tiles_across > 1 ? (int64_t)TILE_VECTORS * g->code->isa->lanes : left;
    for (; left > step; left -= step) {
        block.lane_count = step;
        g->code->isa->interpret(g->code->program, &block);
        move(g, origins, schedule->lane, step);
    }
    block.lane_count = left;
    g->code->isa->interpret(g->code->program, &block);
}

static int64_t next_digit(int64_t *number, int64_t base)
{
    int64_t digit = *number % base;
    *number /= base;
    return digit;
}

/* Blocks are numbered in the order of memory, unless another order finds more in the cache. */
static void run_block(void *context, int64_t number, int64_t worker)
{
    const grid *g = context;
    const ingot_launch *launch = g->launch;
    const ingot_schedule *schedule = g->code->program->schedule;
    int64_t origins[INGOT_MAX_OPERANDS];
    for (int o = 0; o < launch->kernel->ir.operand_count; o++)
        origins[o] = launch->layouts[o].offset;
    int64_t first_outer = 0;
    int64_t first_lane = 0;
    if (number) {
        if (!g->shares_lanes)
            first_lane = next_digit(&number, g->lane_chunks) * g->lane_chunk;
        if (!g->shares_rows)
            first_outer = next_digit(&number, g->outer_chunks) * g->outer_chunk;
        for (int d = g->other_rank - 1; d >= 0; d--)
            move(g, origins, d, next_digit(&number, launch->sizes[d]));
        if (g->shares_rows)
            first_outer = next_digit(&number, g->outer_chunks) * g->outer_chunk;
        if (g->shares_lanes)
            first_lane = number * g->lane_chunk;
        move(g, origins, schedule->outer, first_outer);
        move(g, origins, schedule->lane, first_lane);
    }
    const ingot_block block = {.memory = g->memory,
                               .origins = origins,
                               .layouts = (const block_layout *)launch->layouts,
                               .sizes = launch->sizes,
                               .params = (const block_scalar *)launch->params,
                               .axes = (const block_axis *)launch->axes,
                               .outer_count =
                                   ingot_least(g->outer_chunk, g->outer_size - first_outer),
                               .lane_count = ingot_least(g->lane_chunk, g->lane_size - first_lane),
                               .scratch = g->scratch + worker * g->scratch_bytes,
                               .spill_bytes = g->spill_bytes};
    ingot_compiled compiled =
        g->code->compilation ? ingot_compilation_code(g->code->compilation) : NULL;
    if (compiled)
        compiled(&block);
    else
        interpret(g, block, origins);
}

int ingot_grid_short_lanes(const ingot_isa *isa, const ingot_schedule *schedule,
                           const ingot_launch *launch)
{
    int64_t lanes = launch->sizes[schedule->lane];
    int64_t vectors = INGOT_SHORT_ROW_VECTORS;
    /* Across the rows, the gain is that the accumulators stay in registers. */
    if (schedule->ir->reduced_rank && !schedule->ir->along)
        vectors = schedule->tiles_across > 1 ? ingot_least(schedule->tiles_across, 4) : 0;
    return lanes <= vectors * isa->lanes ? (int)lanes : 0;
}

/* Each lane of a transposed operand holds a cache line, and the lines may share few sets. */
static int64_t transposed_lanes(const ingot_cpu_code *code, int64_t lane_step)
{
    if (!code->compilation || !ingot_compilation_code(code->compilation))
        return FEWEST_INTERPRETED_LANES;
    int64_t sets = CACHE_WAY_BYTES / ingot_least(lane_step & -lane_step, CACHE_WAY_BYTES);
    return ingot_greatest(ingot_greatest(CACHE_WAYS, code->isa->lanes),
                          ingot_least(sets * CACHE_WAYS / 2, MOST_TRANSPOSED_LANES));
}

/* 0 for one that has no memory. */
static int64_t element_bytes(const ingot_operand *operand)
{
    return operand->binding == INGOT_NO_BINDING ? 0 : ingot_dtype_size(operand->dtype);
}

/* How many bytes a step along `dim` moves an operand, if an earlier dimension has steps in between.
 * Otherwise 0. */
static int64_t interleaved_step(const grid *g, int dim)
{
    const ingot_ir *ir = g->code->program->schedule->ir;
    int64_t widest = 0;
    for (int o = 0; o < ir->operand_count; o++) {
        const int64_t *strides = g->launch->layouts[o].strides;
        for (int d = 0; d < dim; d++)
            if (strides[d] && strides[d] < strides[dim])
                widest = ingot_greatest(widest, strides[dim] * element_bytes(&ir->operands[o]));
    }
    return widest;
}

/* Narrows the blocks of an elementwise kernel whose next row wants the same cache lines. */
static int64_t lanes_worth_keeping(const grid *g)
{
    const ingot_schedule *schedule = g->code->program->schedule;
    if (schedule->outer == INGOT_NO_DIM ||
        ingot_grid_short_lanes(g->code->isa, schedule, g->launch))
        return g->lane_size;
    int64_t step = interleaved_step(g, schedule->lane);
    if (step && (step < LINE / 2 || g->outer_size < FEW_ROWS))
        return ingot_round_up(ingot_divide_up(FIRST_LEVEL_SHARE, ingot_least(step, LINE)), LINE);
    int64_t shared = 0;
    int64_t streamed = 0;
    for (int o = 0; o < schedule->ir->operand_count; o++) {
        const int64_t *strides = g->launch->layouts[o].strides;
        int64_t size = element_bytes(&schedule->ir->operands[o]);
        int64_t lane_step = strides[schedule->lane] * size;
        int64_t row_step = strides[schedule->outer] * size;
        if (lane_step >= LINE / 2 && row_step && row_step < LINE / 2)
            return transposed_lanes(g->code, lane_step);
        *(row_step ? &streamed : &shared) += ingot_least(lane_step, LINE / 2);
    }
    return shared && shared > streamed
               ? ingot_round_up(ingot_divide_up(FIRST_LEVEL_SHARE, shared), LINE)
               : g->lane_size;
}

static bool shares_rows(const grid *g)
{
    const ingot_schedule *schedule = g->code->program->schedule;
    for (int o = 0; o < schedule->ir->operand_count && g->outer_chunks > 1; o++) {
        const int64_t *strides = g->launch->layouts[o].strides;
        for (int d = 0; d < g->other_rank; d++)
            if (element_bytes(&schedule->ir->operands[o]) && !strides[d] &&
                strides[schedule->outer] && strides[schedule->lane])
                return true;
    }
    return false;
}

/* A chunk of at most `most`, with which `size` comes out even between the threads. */
static int64_t even_chunk(int64_t size, int64_t most, int64_t times, int64_t threads)
{
    int64_t chunks = ingot_divide_up(size, most);
    if (chunks * times < threads * FEW_BLOCKS)
        chunks = ingot_round_up(chunks, threads / ingot_common_divisor(threads, times));
    return ingot_divide_up(size, chunks);
}

static void cut(grid *g, int64_t threads)
{
    const ingot_schedule *schedule = g->code->program->schedule;
    const ingot_ir *ir = schedule->ir;
    const int64_t *sizes = g->launch->sizes;
    int64_t tile = (int64_t)TILE_VECTORS * g->code->isa->lanes * schedule->tiles_across;
    int64_t row = ingot_volume(ir->rank, sizes, ingot_ir_reduced(ir));
    int64_t block_points = ingot_greatest(BLOCK_WORK / g->code->cost, tile);
    g->other_rank = (int)ingot_greatest(schedule->outer, 0);
    int64_t others = ingot_volume(g->other_rank, sizes, INGOT_ALL_DIMS);
    g->outer_size = schedule->outer == INGOT_NO_DIM ? 1 : sizes[schedule->outer];
    g->lane_size = g->lane_chunk = sizes[schedule->lane];
    g->shares_lanes = false;

    if (!ir->reduced_rank) {
        int64_t kept = lanes_worth_keeping(g);
        int64_t even = even_chunk(g->lane_size, block_points, others * g->outer_size, threads);
        g->shares_lanes = kept < g->lane_size;
        g->lane_chunk = ingot_least(ingot_least(kept, ingot_round_up(even, tile)), g->lane_size);
    } else if (!ir->along && !ingot_grid_short_lanes(g->code->isa, schedule, g->launch)) {
        /* Each lane has an accumulator, and there is room for only so many. */
        int64_t pieces = ingot_divide_up(threads, others * g->outer_size);
        pieces =
            ingot_round_up(ingot_greatest(ingot_divide_up(g->lane_size, tile), pieces), pieces);
        g->lane_chunk =
            ingot_least(tile, ingot_round_up(ingot_divide_up(g->lane_size, pieces), 16));
        g->shares_lanes = interleaved_step(g, schedule->lane) != 0;
    }
    int64_t step_points = ir->along ? row : row * ingot_least(g->lane_chunk, g->lane_size);
    g->lane_chunks = ingot_divide_up(g->lane_size, g->lane_chunk);
    int64_t rows = ingot_greatest(1, block_points / step_points);
    int64_t step = g->other_rank ? interleaved_step(g, schedule->outer) : 0;
    bool is_interleaved = step && step_points < SHORT_STEP;
    if (is_interleaved)
        rows = ingot_least(rows, ingot_greatest(SECOND_LEVEL_SHARE / step, TILE_VECTORS));
    g->outer_chunk = even_chunk(g->outer_size, rows, others * g->lane_chunks, threads);
    g->outer_chunks = ingot_divide_up(g->outer_size, g->outer_chunk);
    g->block_count = others * g->outer_chunks * g->lane_chunks;
    g->shares_rows = is_interleaved || shares_rows(g);

    int64_t spilled = ir->along ? row / g->lane_size * ingot_round_up(g->lane_size, 16) : tile;
    g->spill_bytes = spilled * (int64_t)sizeof(double);
    g->scratch_bytes = ingot_round_up(
        g->code->program->scratch_bytes + schedule->kept_count * g->spill_bytes + 1, LINE);
}

/* A kernel that only moves data is shared as soon as PyTorch's would be. Otherwise its data would
 * pass between the cores on its way to and from those. */
int64_t ingot_grid_threads(const ingot_cpu_code *code, int64_t points)
{
    enum { MOST_BYTES = 8 };
    int64_t work = ingot_greatest(code->cost, ingot_least(code->bytes, MOST_BYTES));
    int64_t threads = points / ingot_divide_up(THREAD_WORK, work);
    return threads > 1 ? ingot_least(threads, ingot_thread_count()) : 1;
}

ingot_error *ingot_grid_run(const ingot_cpu_code *code, const ingot_launch *launch)
{
    const ingot_ir *ir = &launch->kernel->ir;
    int64_t threads =
        ingot_grid_threads(code, ingot_volume(ir->rank, launch->sizes, INGOT_ALL_DIMS));
    grid g;
    g.code = code;
    g.launch = launch;
    for (int o = 0; o < ir->operand_count; o++) {
        int binding = ir->operands[o].binding;
        g.memory[o] = binding == INGOT_NO_BINDING ? NULL : launch->memories[binding]->host;
    }
    cut(&g, threads);
    threads = ingot_least(threads, g.block_count);

    g.scratch = ingot_cpu_scratch((size_t)(threads * g.scratch_bytes));
    if (!g.scratch)
        return ingot_error_no_memory();
    ingot_spread(g.block_count, threads, run_block, &g);
    if (threads * g.scratch_bytes > MAX_IDLE_SCRATCH)
        ingot_cpu_free_scratch();
    return NULL;
}
