/* scan.c: the kind of scans. */
#include "backends/gpu/scan.h"

#include "backends/gpu/gpu.h"
#include "backends/gpu/passes.h"
#include "base/dtype.h"

static const char kernels[] = {
#include "backends/gpu/prelude/row_sizes.h.inc"
#include "backends/gpu/prelude/scan_sizes.h.inc"
/* It uses all of the above. */
#include "backends/gpu/prelude/scan.h.inc"
    0};

/* A variant's schedule is the fold, and perhaps this. */
enum { GIVES_TOTALS = 1 << 4 };

enum {
    CHUNK = 8,
    TILE = CHUNK * INGOT_GPU_GROUP, /* what a whole group takes at a time */
    MOST_WHOLE_TILES = 4,           /* of a row that a second pass would not repay */
    LONGEST_LONE_ROW = 1024,
    ELEMENT_WORK = 64,
    MOST_OPERANDS = INGOT_SCAN_INDICES + 1 + INGOT_SCAN_MOST_INPUTS,
};

static int result_count(const ingot_variant *variant)
{
    return __builtin_popcount(variant->results);
}

static void choose_variant(const ingot_gpu_facts *facts, const ingot_job *job, bool has_simd_matrix,
                           ingot_variant *variant)
{
    (void)facts, (void)has_simd_matrix;
    const ingot_scan_sizes *s = ingot_scan_sizes_of(job->routine);
    variant->schedule = (uint8_t)(s->fold | (s->gives_totals ? GIVES_TOTALS : 0));
    /* With strides of 0, no memory's size bounds the rows. */
    variant->wide |= s->rows.count * s->rows.length > INT32_MAX;
}

static int64_t thread_count(const ingot_scan_sizes *s)
{
    return s->rows.count * ingot_scan_spans(s) * s->lanes;
}

static ingot_grid choose_grid(const ingot_gpu_facts *facts, const ingot_job *job,
                              const ingot_variant *variant)
{
    (void)facts, (void)variant;
    return (ingot_grid){.groups = ingot_divide_up(thread_count(ingot_scan_sizes_of(job->routine)),
                                                  INGOT_GPU_GROUP)};
}

static double group_work(const ingot_workload *load, int64_t points)
{
    (void)points;
    const int64_t in_lockstep = 32;
    const ingot_scan_sizes *s = ingot_scan_sizes_of(load->job->routine);
    int64_t threads = ingot_least(ingot_greatest(thread_count(s), in_lockstep), INGOT_GPU_GROUP);
    return ELEMENT_WORK * (double)(threads * ingot_divide_up(s->span, s->lanes));
}

static void print_body(ingot_printer *p)
{
    static const char *const folds[] = {
        [INGOT_SCAN_SUM] = "SUM",         [INGOT_SCAN_PRODUCT] = "PRODUCT",
        [INGOT_SCAN_LOG_SUM] = "LOG_SUM", [INGOT_SCAN_ROUNDED_SUM] = "ROUNDED_SUM",
        [INGOT_SCAN_MAX] = "MAX",         [INGOT_SCAN_MIN] = "MIN"};
    const ingot_variant *variant = &p->variant;
    const char *part = ingot_dtype_name(ingot_value_type(variant->dtype));
    int input = result_count(variant);
    bool has_totals = variant->operand_count > input + INGOT_SCAN_PARTS;
    ingot_print_element(p);
    ingot_text_add(&p->definitions,
                   "#define LOAD_PART v_load_%s\n#define STORE_PART v_store_%s\n"
                   "#define SCAN_%s\n%s%s%s%s",
                   part, part, folds[variant->schedule & ~GIVES_TOTALS],
                   ingot_is_float(variant->dtype) ? "" : "#define IS_INTEGER\n",
                   variant->schedule & GIVES_TOTALS ? "#define GIVES_TOTALS\n" : "",
                   has_totals ? "#define HAS_TOTALS\n" : "", kernels);
    ingot_text_add(&p->body, "SHARED workspace shared[1];\n");
    ingot_print_sizes(p, "ingot_scan_sizes");
    ingot_text_add(&p->body, "scan(&sizes, %s, ", ingot_name_operand(p, INGOT_SCAN_VALUES).text);
    ingot_text_add(&p->body, "%s, ", ingot_name_operand(p, input - 1).text);
    for (int o = 0; o < INGOT_SCAN_MOST_INPUTS; o++)
        ingot_text_add(&p->body, "%s, ", ingot_name_operand(p, input + (has_totals ? o : 0)).text);
    ingot_text_add(&p->body, "shared, group, thread_id);\n");
}

/* Only the positive case has several spans, since made-up totals of both signs mean nothing. */
static void lay_out_mock(ingot_mock *mock, const ingot_job *model, const ingot_variant *variant)
{
    (void)model;
    int input = result_count(variant);
    bool has_totals = variant->operand_count > input + INGOT_SCAN_PARTS;
    ingot_scan_sizes s = {.rows = {.count = 70, .inner_count = 2, .length = 11},
                          .span = 11,
                          .lanes = 4,
                          .chunk = 3,
                          .fold = variant->schedule & ~GIVES_TOTALS,
                          .gives_totals = (variant->schedule & GIVES_TOTALS) != 0};
    if (s.fold == INGOT_SCAN_ROUNDED_SUM) {
        s.lanes = 1;
        s.chunk = s.span;
    } else if (mock->mock_case == INGOT_MOCK_POSITIVE) {
        s.rows = (ingot_row_sizes){.count = 2, .inner_count = 1, .length = 600};
        s.lanes = INGOT_GPU_GROUP;
        s.chunk = 1;
        s.span = has_totals || s.gives_totals ? INGOT_GPU_GROUP : s.rows.length;
    }
    s.rows.input = (ingot_row_strides){s.rows.inner_count * s.rows.length, 1, s.rows.inner_count};
    s.rows.output = ingot_packed_rows(&s.rows, s.rows.length);
    int64_t totals = s.rows.count * ingot_scan_spans(&s);
    for (int o = 0; o < variant->operand_count; o++) {
        bool is_total = o > input || (o < input && s.gives_totals);
        bool is_index = o == input + INGOT_SCAN_TAGS || (o == INGOT_SCAN_INDICES && o < input);
        ingot_dtype dtype = is_total ? ingot_value_type(variant->dtype) : variant->dtype;
        mock->routine_layouts[o].offset = ingot_mock_add_region(
            mock, variant->bindings[o], is_index ? INGOT_I64 : dtype,
            is_total ? totals * (is_index ? 1 : 2) : s.rows.count * s.rows.length,
            o == input && !s.gives_totals);
    }
    *(ingot_scan_sizes *)mock->routine_sizes = s;
}

static ingot_scan_sizes describe(const ingot_gpu_facts *facts, const ingot_scan *scan)
{
    ingot_scan_sizes s = {.rows = ingot_row_sizes_of(&scan->rows), .fold = scan->fold};
    int64_t length = s.span = s.rows.length;
    int64_t wanted_threads = ingot_wanted_threads(facts);
    /* If neighbouring rows are adjacent in memory, a thread for each reads them best. */
    bool are_side_by_side =
        s.rows.input.along > 1 && length <= LONGEST_LONE_ROW && s.rows.count * 4 >= wanted_threads;
    if (scan->fold == INGOT_SCAN_ROUNDED_SUM || are_side_by_side || length <= CHUNK) {
        s.lanes = 1;
        s.chunk = length;
        return s;
    }
    s.lanes = ingot_least(1LL << ingot_bits_for(ingot_divide_up(length, CHUNK)), INGOT_GPU_GROUP);
    s.chunk = ingot_least(ingot_divide_up(length, s.lanes), CHUNK);
    int64_t tiles = ingot_divide_up(length, TILE);
    int64_t spans = ingot_least(wanted_threads / INGOT_GPU_GROUP / s.rows.count, INGOT_GPU_GROUP);
    if (tiles > MOST_WHOLE_TILES && spans > 1)
        s.span = ingot_divide_up(tiles, spans) * TILE;
    return s;
}

/* The routine's operands are the op's input and then its results, which move to the front. */
static ingot_answer rewrite(ingot_engine *gpu, const ingot_job *job, bool runs)
{
    const ingot_routine *whole = job->routine;
    ingot_passes passes = {.gpu = gpu, .runs = runs};
    ingot_scan_sizes s = describe(ingot_gpu_get_facts(gpu), whole->call->details);
    ingot_dtype dtype = whole->dtype == INGOT_BOOL ? INGOT_U8 : whole->dtype;
    ingot_memory *memories[MOST_OPERANDS] = {0};
    ingot_layout layouts[MOST_OPERANDS] = {0};
    int input = whole->operand_count - 1;
    for (int o = 0; o <= input; o++) {
        memories[o ? o - 1 : input] = whole->memories[o];
        layouts[o ? o - 1 : input] = whole->layouts[o];
    }
    ingot_routine routine = {.kind = INGOT_KIND_SCAN,
                             .dtype = dtype,
                             .result_dtype = dtype,
                             .sizes = (const int64_t *)&s,
                             .operand_count = whole->operand_count,
                             .results = whole->results >> 1,
                             .memories = memories,
                             .layouts = layouts};
    if (ingot_scan_spans(&s) > 1) {
        int64_t totals = s.rows.count * ingot_scan_spans(&s);
        ingot_memory *parts = ingot_passes_scratch(&passes, 2 * totals, ingot_value_type(dtype));
        ingot_memory *tags = ingot_passes_scratch(&passes, totals, INGOT_I64);
        ingot_routine first = routine;
        first.operand_count = 3;
        first.results = 1 << INGOT_SCAN_VALUES | 1 << INGOT_SCAN_INDICES;
        first.memories = (ingot_memory *[]){parts, tags, memories[input]};
        first.layouts = (ingot_layout[]){{0}, {0}, layouts[input]};
        s.gives_totals = true;
        ingot_passes_offer(&passes, &first);
        s.gives_totals = false;
        memories[routine.operand_count++] = parts;
        memories[routine.operand_count++] = tags;
    }
    ingot_passes_offer(&passes, &routine);
    return ingot_passes_end(&passes);
}

const ingot_gpu_kind ingot_gpu_scan = {.name = "scan",
                                       .rank = sizeof(ingot_scan_sizes) / sizeof(int64_t),
                                       .choose_variant = choose_variant,
                                       .choose_grid = choose_grid,
                                       .group_work = group_work,
                                       .print_body = print_body,
                                       .lay_out_mock = lay_out_mock,
                                       .rewrite = rewrite,
                                       .run_rewritten = ingot_scan_run};
