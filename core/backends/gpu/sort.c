/* sort.c: the kind of sorts. Groups sort blocks, and later passes merge those in pairs. If few
 * elements are kept, each block gives only its best, and those are sorted in blocks again. */
#include "backends/gpu/sort.h"

#include <math.h>

#include "backends/gpu/element.h"
#include "backends/gpu/passes.h"
#include "base/dtype.h"
#include "base/numeric.h"

static const char kernels[] = {
#include "backends/gpu/prelude/row_sizes.h.inc"
#include "backends/gpu/prelude/sort_sizes.h.inc"
#include "backends/gpu/prelude/sort_steps.h.inc"
/* It uses all of the above. */
#include "backends/gpu/prelude/sort.h.inc"
    0};

enum { ELEMENT_WORK = 1024 };

static int64_t span_count(const ingot_sort_sizes *s)
{
    return s->rows.count * ingot_divide_up(s->rows.length, s->span);
}

int64_t ingot_sort_chunks(const ingot_sort_sizes *s)
{
    return span_count(s) * ingot_divide_up(s->kept, INGOT_SORT_CHUNK);
}

static int64_t output_length(const ingot_sort_sizes *s)
{
    if (ingot_sort_schedule_of(s) == INGOT_SORT_PICK)
        return 1;
    return s->rows.length / s->span * s->kept + ingot_least(s->rows.length % s->span, s->kept);
}

uint64_t ingot_sign_bits(ingot_dtype dtype)
{
    return dtype <= INGOT_U8 ? 0 : 1ULL << (8 * ingot_dtype_size(dtype) - 1);
}

uint64_t ingot_infinity_bits(ingot_dtype dtype)
{
    uint64_t bits = 0;
    if (ingot_is_float(dtype))
        ingot_element_write(&bits, dtype, 0, INFINITY);
    return bits;
}

static void choose_variant(const ingot_gpu_facts *facts, const ingot_job *job, bool has_simd_matrix,
                           ingot_variant *variant)
{
    (void)facts, (void)has_simd_matrix;
    const ingot_sort_sizes *s = ingot_sort_sizes_of(job->routine);
    variant->schedule = ingot_sort_schedule_of(s);
    /* With strides of 0, no memory's size bounds a row. */
    variant->wide |= s->rows.length > INT32_MAX;
}

static ingot_grid choose_grid(const ingot_gpu_facts *facts, const ingot_job *job,
                              const ingot_variant *variant)
{
    (void)facts;
    const ingot_sort_sizes *s = ingot_sort_sizes_of(job->routine);
    int64_t threads = s->rows.count;
    if (variant->schedule == INGOT_SORT_MERGE)
        threads = ingot_sort_chunks(s);
    else if (variant->schedule == INGOT_SORT_BLOCKS)
        threads = span_count(s) << ingot_least(ingot_bits_for(s->span), INGOT_GPU_GROUP_BITS);
    return (ingot_grid){.groups = ingot_divide_up(threads, INGOT_GPU_GROUP)};
}

static double group_work(const ingot_workload *load, int64_t points)
{
    (void)points;
    int64_t span = ingot_sort_sizes_of(load->job->routine)->span;
    return ELEMENT_WORK *
           (double)ingot_least(ingot_greatest(span, INGOT_GPU_GROUP), INGOT_SORT_BLOCK);
}

static void print_body(ingot_printer *p)
{
    static const char *const unsigned_types[] = {
        [1] = "uchar", "ushort", [4] = "uint", [8] = "ulong"};
    static const char *const calls[] = {
        [INGOT_SORT_BLOCKS] = "sort_blocks(&pass, shared, group, thread_id)",
        [INGOT_SORT_MERGE] = "merge_chunk(&pass, (position)group * GROUP + thread_id)",
        [INGOT_SORT_PICK] = "pick_element(&pass, (position)group * GROUP + thread_id)"};
    ingot_dtype dtype = p->variant.dtype;
    int64_t bytes = ingot_dtype_size(dtype);
    int last = p->variant.operand_count - 1;
    ingot_text_add(&p->definitions,
                   "typedef position ingot_count;\ntypedef %s sort_bits;\ntypedef %s sort_key;\n"
                   "#define LOAD_BITS(p, at) ((const GLOBAL sort_bits *)(p)->input)[at]\n"
                   "#define STORE_BITS(p, at, bits) "
                   "((GLOBAL sort_bits *)(p)->values)[at] = (sort_bits)(bits)\n%s",
                   unsigned_types[bytes], unsigned_types[ingot_greatest(bytes, 4)], kernels);
    if (p->variant.schedule == INGOT_SORT_BLOCKS)
        ingot_text_add(&p->body, "SHARED workspace shared[1];\n");
    ingot_print_sizes(p, "ingot_sort_sizes");
    ingot_text_add(&p->body, "const sort_pass pass = {\nsizes,\n");
    for (int o = 0; o < INGOT_SORT_OPERANDS; o++)
        ingot_text_add(&p->body, "m%d,\n", p->variant.bindings[ingot_least(o, last)]);
    for (int o = 0; o < INGOT_SORT_OPERANDS; o++)
        ingot_text_add(
            &p->body, "%s,\n",
            ingot_use_field(p, INGOT_FIELD_ROUTINE_OFFSET, (int)ingot_least(o, last), 0).text);
    ingot_text_add(&p->body, "(sort_key)0x%llxUL, (sort_key)0x%llxUL, %d, %s,\n};\n%s;\n",
                   (unsigned long long)ingot_sign_bits(dtype),
                   (unsigned long long)ingot_infinity_bits(dtype), (int)bytes,
                   last == INGOT_SORT_INPUT_INDICES ? "true" : "false", calls[p->variant.schedule]);
}

/* The halves that it merges are not in order, but the CPU takes the very same steps. */
static void lay_out_mock(ingot_mock *mock, const ingot_job *model, const ingot_variant *variant)
{
    (void)model;
    bool is_long = mock->mock_case == INGOT_MOCK_POSITIVE;
    ingot_sort_sizes s = {.rows = {.count = 22, .inner_count = 2, .length = 13},
                          .is_descending = is_long,
                          .picks_median = !is_long};
    if (variant->schedule != INGOT_SORT_PICK)
        s.span = s.kept = s.rows.length;
    if (variant->schedule == INGOT_SORT_MERGE ||
        (variant->schedule == INGOT_SORT_BLOCKS && is_long)) {
        s.span = INGOT_SORT_BLOCK + (variant->schedule == INGOT_SORT_MERGE ? 2 : 0);
        s.kept = is_long ? 37 : s.span;
        s.rows = (ingot_row_sizes){.count = 1, .inner_count = 1, .length = s.span + 21};
    }
    s.rows.input = (ingot_row_strides){s.rows.inner_count * s.rows.length, 1, s.rows.inner_count};
    s.rows.output = ingot_packed_rows(&s.rows, output_length(&s));
    for (int o = 0; o < variant->operand_count; o++) {
        bool has_values = o == INGOT_SORT_VALUES || o == INGOT_SORT_INPUT;
        int64_t length = o < INGOT_SORT_INPUT ? output_length(&s) : s.rows.length;
        mock->routine_layouts[o].offset = ingot_mock_add_region(
            mock, variant->bindings[o], has_values ? variant->dtype : INGOT_I64,
            s.rows.count * length, o == INGOT_SORT_INPUT);
    }
    *(ingot_sort_sizes *)mock->routine_sizes = s;
}

/* Makes `s` the pass that takes its results. False if it is the last. */
static bool advance(const ingot_sort *sort, ingot_sort_sizes *s)
{
    bool is_sorted = s->span >= s->rows.length;
    if (ingot_sort_schedule_of(s) == INGOT_SORT_PICK ||
        (is_sorted && sort->choice == INGOT_SORT_ALL))
        return false;
    s->rows.length = output_length(s);
    s->rows.input = s->rows.output;
    if (is_sorted)
        s->span = 0;
    else if (2 * s->kept > INGOT_SORT_BLOCK)
        s->span = 2 * s->kept;
    else
        s->span = ingot_least(s->rows.length, INGOT_SORT_BLOCK);
    s->kept = ingot_least(sort->kept, s->span);
    return true;
}

static int count_passes(const ingot_sort *sort, ingot_sort_sizes s)
{
    int count = 1;
    while (advance(sort, &s))
        count++;
    return count;
}

/* Passes write to two places in turn. None gives more than the one before it. */
ingot_answer ingot_offer_sort(ingot_engine *gpu, const ingot_sort *sort,
                              ingot_memory *const *memories, const int64_t *offsets, bool runs)
{
    ingot_passes passes = {.gpu = gpu, .runs = runs};
    ingot_dtype dtype = sort->rows.input.dtype;
    ingot_sort_sizes s = {.rows = ingot_row_sizes_of(&sort->rows),
                          .is_descending = sort->is_descending,
                          .picks_median = sort->choice >= INGOT_SORT_MEDIAN,
                          .skips_nans = sort->choice == INGOT_SORT_MEDIAN_OF_NUMBERS};
    s.span = ingot_least(s.rows.length, INGOT_SORT_BLOCK);
    s.kept = ingot_least(sort->kept, s.span);
    int64_t result_length = sort->rows.output.sizes[INGOT_ROWS_ALONG];
    ingot_memory *scratch[2][2] = {0};
    ingot_memory *bound[INGOT_SORT_OPERANDS] = {[INGOT_SORT_INPUT] = memories[INGOT_SORT_INPUT]};
    ingot_layout layouts[INGOT_SORT_OPERANDS] = {[INGOT_SORT_INPUT].offset =
                                                     offsets[INGOT_SORT_INPUT]};
    ingot_routine routine = {.kind = INGOT_KIND_SORT,
                             .dtype = dtype,
                             .result_dtype = dtype,
                             .sizes = (const int64_t *)&s,
                             .operand_count = INGOT_SORT_INPUT + 1,
                             .results = 1 << INGOT_SORT_VALUES | 1 << INGOT_SORT_INDICES,
                             .memories = bound,
                             .layouts = layouts};
    for (int left = count_passes(sort, s) - 1; left >= 0; left--) {
        int64_t length = output_length(&s);
        bool fills_results = left % 2 == 0 && length == result_length;
        s.rows.output =
            left ? ingot_packed_rows(&s.rows, length) : ingot_row_strides_of(&sort->rows.output);
        for (int o = INGOT_SORT_VALUES; o <= INGOT_SORT_INDICES; o++) {
            bool is_result = fills_results && memories[o];
            ingot_memory **spare = &scratch[left % 2][o];
            if (!is_result && !*spare)
                *spare = ingot_passes_scratch(&passes, s.rows.count * length,
                                              o == INGOT_SORT_VALUES ? dtype : INGOT_I64);
            bound[o] = is_result ? memories[o] : *spare;
            layouts[o].offset = is_result ? offsets[o] : 0;
        }
        ingot_passes_offer(&passes, &routine);
        advance(sort, &s);
        for (int o = INGOT_SORT_VALUES; o <= INGOT_SORT_INDICES; o++) {
            bound[INGOT_SORT_INPUT + o] = bound[o];
            layouts[INGOT_SORT_INPUT + o] = layouts[o];
        }
        routine.operand_count = INGOT_SORT_OPERANDS;
    }
    return ingot_passes_end(&passes);
}

/* The routine's operands are the op's input, its values, and perhaps its indices. */
static ingot_answer rewrite(ingot_engine *gpu, const ingot_job *job, bool runs)
{
    static const int moved[] = {INGOT_SORT_INPUT, INGOT_SORT_VALUES, INGOT_SORT_INDICES};
    const ingot_routine *whole = job->routine;
    ingot_memory *memories[INGOT_SORT_OPERANDS] = {0};
    int64_t offsets[INGOT_SORT_OPERANDS] = {0};
    for (int o = 0; o < whole->operand_count && o <= INGOT_SORT_INPUT; o++) {
        memories[moved[o]] = whole->memories[o];
        offsets[moved[o]] = whole->layouts[o].offset;
    }
    return ingot_offer_sort(gpu, whole->call->details, memories, offsets, runs);
}

const ingot_gpu_kind ingot_gpu_sort = {.name = "sort",
                                       .rank = sizeof(ingot_sort_sizes) / sizeof(int64_t),
                                       .choose_variant = choose_variant,
                                       .choose_grid = choose_grid,
                                       .group_work = group_work,
                                       .print_body = print_body,
                                       .lay_out_mock = lay_out_mock,
                                       .rewrite = rewrite,
                                       .run_rewritten = ingot_sort_run};
