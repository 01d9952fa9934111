/* sorted_scatter.c: chooses the loops that scatter in sorted order, and is the kind that runs them.
 */
#include "backends/gpu/sorted_scatter.h"

#include <math.h>

#include "backends/gpu/element.h"
#include "backends/gpu/gpu.h"
#include "backends/gpu/passes.h"
#include "backends/gpu/sort.h"
#include "base/error.h"
#include "nodes/layout.h"

enum {
    SHORTEST_ROW = 256, /* a shorter one is read in less time than the sort's launches take */
    FEWEST_VISITS = 32, /* to one index, that cost more than sorting it */
    LONGEST_HALF_ROW = 1 << 16, /* one thread may add all of it, in a launch that cannot be cut */
    FEWEST_SPAN_BITS = 5,
    VISIT_WORK = 12,
    SORTED_KEY_WORK = 1024, /* in each pass */
};

int ingot_count_scatters(const ingot_ir *ir)
{
    int count = 0;
    for (int i = 0; i < ir->instr_count; i++)
        count += ir->instrs[i].opcode == INGOT_SCATTER;
    return count;
}

int ingot_scatter_stages(const ingot_ir *ir)
{
    bool sums = false;
    for (int i = 0; i < ir->instr_count; i++)
        sums |= ingot_scatter_sums_spans(ir, &ir->instrs[i]);
    return sums + ingot_count_scatters(ir);
}

static ingot_scatter_sizes describe(const ingot_ir *ir, const int64_t *sizes, int64_t span)
{
    unsigned dims = ingot_ir_index_dims(ir);
    ingot_scatter_sizes s = {
        .span = span, .length = ingot_volume(ir->rank, sizes, ingot_ir_reduced(ir)), .keys = 1};
    s.threads =
        ingot_volume(ir->rank, sizes, ~ingot_ir_reduced(ir)) * ingot_divide_up(s.length, span);
    for (int d = INGOT_MAX_RANK - 1; d >= 0; d--) {
        if (d < ir->rank && (dims >> d & 1)) {
            s.strides[d] = s.keys;
            s.keys *= sizes[d];
        }
    }
    return s;
}

static const ingot_scatter_sizes *sizes_of(const ingot_job *job)
{
    return (const ingot_scatter_sizes *)job->routine->sizes;
}

static void choose_variant(const ingot_gpu_facts *facts, const ingot_job *job, bool has_simd_matrix,
                           ingot_variant *variant)
{
    ingot_gpu_loop.choose_variant(facts, job, has_simd_matrix, variant);
}

/* After the stages come the groups of the plain schedule, if the loop does more than scatter. */
static ingot_grid choose_grid(const ingot_gpu_facts *facts, const ingot_job *job,
                              const ingot_variant *variant)
{
    const ingot_ir *ir = ingot_ir_of(job);
    ingot_grid grid = ingot_gpu_loop.choose_grid(facts, job, variant);
    if (ingot_only_scatters(ir))
        grid = (ingot_grid){.rows = grid.rows};
    grid.stages = ingot_scatter_stages(ir);
    grid.stage_groups = ingot_divide_up(sizes_of(job)->threads, INGOT_GPU_GROUP);
    grid.groups += grid.stages * grid.stage_groups;
    return grid;
}

static double group_work(const ingot_workload *load, int64_t points)
{
    (void)points;
    const ingot_grid *grid = load->grid;
    int64_t of_rows = load->point->passes * ingot_divide_up(grid->length, 1 << grid->lane_bits);
    int64_t steps = ingot_greatest(sizes_of(load->job)->span, of_rows);
    return (double)(INGOT_GPU_GROUP * steps) * (load->point->work + 2 * INGOT_GPU_ACCESS_WORK);
}

static void count_elements(const ingot_scatter_sizes *s, const ingot_ir *ir,
                           int64_t counts[INGOT_SCATTER_OPERANDS])
{
    counts[INGOT_SCATTER_SUMS] = ingot_count_scatters(ir) * s->threads;
    counts[INGOT_SCATTER_KEYS] = counts[INGOT_SCATTER_POINTS] = ingot_count_scatters(ir) * s->keys;
}

/* Its spans are short, so that some have one target. Its own operands are no regions, since they
 * are not filled at random, and the CPU writes no sums. */
static void lay_out_mock(ingot_mock *mock, const ingot_job *model, const ingot_variant *variant)
{
    ingot_gpu_loop.lay_out_mock(mock, model, variant);
    const ingot_scatter_sizes s = describe(ingot_ir_of(model), mock->sizes, 4);
    int64_t counts[INGOT_SCATTER_OPERANDS];
    count_elements(&s, ingot_ir_of(model), counts);
    for (int o = 0; o < INGOT_SCATTER_OPERANDS; o++)
        mock->bytes[variant->bindings[o]] = (size_t)counts[o] * sizeof(int64_t);
    *(ingot_scatter_sizes *)mock->routine_sizes = s;
}

/* The rows are short enough to sort by insertion. */
static ingot_error *complete_mock(ingot_engine *for_loops, ingot_mock *mock)
{
    const ingot_scatter_sizes *s = sizes_of(&mock->job);
    ingot_key_launch keying;
    ingot_error *err =
        ingot_make_key_launch(&mock->job, mock->routine_memories[INGOT_SCATTER_KEYS], &keying);
    err = err ? err : ingot_engine_run(for_loops, &(ingot_job){.launch = &keying.launch});
    void *keys = mock->routine_memories[INGOT_SCATTER_KEYS]->host;
    int64_t *points = mock->routine_memories[INGOT_SCATTER_POINTS]->host;
    ingot_dtype dtype = mock->routine.dtype;
    int64_t count = ingot_count_scatters(ingot_ir_of(&mock->job)) * s->keys;
    for (int64_t next = 0; next < count && !err; next++) {
        double key = ingot_element_read(keys, dtype, next);
        int64_t at = next;
        for (; at % s->length && ingot_element_read(keys, dtype, at - 1) > key; at--) {
            ingot_element_write(keys, dtype, at, ingot_element_read(keys, dtype, at - 1));
            points[at] = points[at - 1];
        }
        ingot_element_write(keys, dtype, at, key);
        points[at] = next % s->length;
    }
    return err;
}

static ingot_error *run_rewritten(ingot_engine *engine, const ingot_routine *routine)
{
    (void)engine;
    (void)routine;
    return NULL;
}

const ingot_gpu_kind ingot_gpu_sorted_scatter = {.name = "sorted scatter",
                                                 .rank =
                                                     sizeof(ingot_scatter_sizes) / sizeof(int64_t),
                                                 .choose_variant = choose_variant,
                                                 .choose_grid = choose_grid,
                                                 .group_work = group_work,
                                                 .print_body = ingot_print_sorted_scatter,
                                                 .field_names = ingot_loop_field_names,
                                                 .field_value = ingot_loop_field_value,
                                                 .lay_out_mock = lay_out_mock,
                                                 .complete_mock = complete_mock,
                                                 .run_rewritten = run_rewritten};

static bool is_worth_sorting(const ingot_gpu_facts *facts, const ingot_job *job)
{
    const ingot_ir *ir = ingot_ir_of(job);
    ingot_grid grid = ingot_gpu_loop.choose_grid(facts, job, &(ingot_variant){0});
    int64_t owners = 1 << (grid.lane_bits + grid.part_bits);
    if (grid.length < SHORTEST_ROW || owners <= 2 ||
        ir->instr_count + ingot_count_scatters(ir) > INGOT_MAX_INSTRS ||
        owners * ingot_volume(ir->rank, job->launch->sizes, ~ingot_ir_index_dims(ir)) <
            FEWEST_VISITS)
        return false;
    ingot_dependence dependence[INGOT_MAX_INSTRS];
    ingot_ir_analyse(ir, dependence);
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        if (instr->opcode == INGOT_SCATTER &&
            (dependence[i].phase || (instr->detail && !ingot_scatter_sums_spans(ir, instr) &&
                                     grid.length > LONGEST_HALF_ROW)))
            return false;
    }
    return true;
}

static bool goes_on(ingot_passes *passes, ingot_answer answer)
{
    passes->answer = answer == INGOT_TAKEN ? passes->answer : answer;
    passes->runs &= answer == INGOT_TAKEN;
    return answer != INGOT_UNABLE;
}

static ingot_answer offer_sorted(ingot_engine *gpu, const ingot_job *job, bool runs)
{
    const ingot_ir *ir = ingot_ir_of(job);
    /* A thread adds one span's terms and then other spans' sums, so neither may be too many. */
    int length_bits =
        ingot_bits_for(ingot_volume(ir->rank, job->launch->sizes, ingot_ir_reduced(ir)));
    const ingot_scatter_sizes s = describe(
        ir, job->launch->sizes, 1LL << ingot_greatest(FEWEST_SPAN_BITS, length_bits / 2 - 2));
    int64_t counts[INGOT_SCATTER_OPERANDS];
    count_elements(&s, ir, counts);
    ingot_memory *bound[INGOT_GPU_MAX_BINDINGS];
    ingot_dtype dtype = ingot_variant_bind(job, bound).wide ? INGOT_I64 : INGOT_I32;

    ingot_passes passes = {.gpu = gpu, .runs = runs};
    ingot_memory *unsorted = ingot_passes_scratch(&passes, counts[INGOT_SCATTER_KEYS], dtype);
    ingot_memory *memories[INGOT_SCATTER_OPERANDS];
    for (int o = 0; o < INGOT_SCATTER_OPERANDS; o++)
        memories[o] =
            ingot_passes_scratch(&passes, counts[o], o == INGOT_SCATTER_KEYS ? dtype : INGOT_I64);
    const ingot_layout layouts[INGOT_SCATTER_OPERANDS] = {0};
    const ingot_routine routine = {.kind = INGOT_KIND_SORTED_SCATTER,
                                   .dtype = dtype,
                                   .result_dtype = INGOT_I64,
                                   .sizes = (const int64_t *)&s,
                                   .operand_count = INGOT_SCATTER_OPERANDS,
                                   .results = 1 << INGOT_SCATTER_SUMS,
                                   .memories = memories,
                                   .layouts = layouts};
    const ingot_job sorted = {.launch = job->launch, .routine = &routine};
    const ingot_tensor rows = ingot_contiguous(
        dtype, INGOT_ROWS_RANK, (int64_t[]){counts[INGOT_SCATTER_KEYS] / s.length, 1, s.length});
    const ingot_sort sort = {.rows = {rows, rows}, .kept = s.length};
    ingot_memory *const of_sort[] = {memories[INGOT_SCATTER_KEYS], memories[INGOT_SCATTER_POINTS],
                                     unsorted};

    ingot_key_launch keying;
    ingot_error *err = ingot_make_key_launch(&sorted, unsorted, &keying);
    if (goes_on(&passes, err ? INGOT_UNABLE : passes.answer) &&
        goes_on(&passes,
                ingot_gpu_offer(gpu, &(ingot_job){.launch = &keying.launch}, passes.runs)) &&
        goes_on(&passes, ingot_offer_sort(gpu, &sort, of_sort, (int64_t[]){0, 0, 0}, passes.runs)))
        goes_on(&passes, ingot_gpu_offer(gpu, &sorted, passes.runs));
    ingot_error_free(err);
    return ingot_passes_end(&passes);
}

/* There may be no memory for the keys, or no binding. */
ingot_answer ingot_offer_loop(ingot_engine *gpu, const ingot_job *job, bool runs)
{
    ingot_answer answer = INGOT_UNABLE;
    if (job->launch->kernel->scatters && is_worth_sorting(ingot_gpu_get_facts(gpu), job))
        answer = offer_sorted(gpu, job, runs);
    return answer == INGOT_UNABLE ? ingot_gpu_offer(gpu, job, runs) : answer;
}

double ingot_price_scatter(const ingot_engine *gpu, const ingot_cost *cost)
{
    const ingot_rates *rates = &gpu->rates;
    const double lone_visit_s = 30e-9;
    if (cost->scattered < SHORTEST_ROW)
        return cost->scattered * lone_visit_s;
    double threads = (double)ingot_wanted_threads(ingot_gpu_get_facts(gpu));
    double passes = 1 + fmax(0, ceil(log2(cost->scattered / INGOT_SORT_BLOCK)));
    double plain = cost->scattered * fmax(lone_visit_s, threads * VISIT_WORK * rates->multiply_add);
    double sorted = (2 + passes) * rates->launch +
                    cost->indices * passes * SORTED_KEY_WORK * rates->multiply_add;
    return fmin(plain, sorted);
}
