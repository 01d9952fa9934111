/* attention.c: the kind of attention's forward pass. */
#include "backends/gpu/attention.h"

#include "nodes/attention.h"
#include "nodes/layout.h"

static const char definition[] = {
#include "backends/gpu/prelude/attention_sizes.h.inc"
    0};

static const char kernels[] = {
#include "backends/gpu/prelude/attention.h.inc"
    0};

enum { BATCH, HEAD, TOKEN, FEATURE, RANK };

/* A variant's schedule: a group has one query, or a tile of them and so many tiles of features. */
enum { BY_QUERY, ONE_CHUNK, TWO_CHUNKS };

enum {
    EDGE = 64,               /* of the medium tile */
    MOST_SINGLE_QUERIES = 8, /* a tile with so few is mostly empty */
    SINGLE_TERM_WORK = 128,  /* two loads */
    SCORE_WORK = 64,
};

static void choose_variant(const ingot_gpu_facts *facts, const ingot_job *job, bool has_simd_matrix,
                           ingot_variant *variant)
{
    (void)facts;
    const ingot_attention_sizes *s = ingot_attention_sizes_of(job->routine);
    bool by_query = s->queries <= MOST_SINGLE_QUERIES && s->features <= INGOT_GPU_GROUP;
    variant->schedule = by_query ? BY_QUERY : s->features <= EDGE ? ONE_CHUNK : TWO_CHUNKS;
    if (!by_query)
        ingot_variant_set_tile(variant, INGOT_TILE_MEDIUM, has_simd_matrix);
    /* With strides of 0, no memory's size bounds the keys. */
    variant->wide |= s->keys > INT32_MAX;
}

static ingot_grid choose_grid(const ingot_gpu_facts *facts, const ingot_job *job,
                              const ingot_variant *variant)
{
    (void)facts;
    const ingot_attention_sizes *s = ingot_attention_sizes_of(job->routine);
    int64_t by_head = s->queries;
    if (variant->schedule != BY_QUERY)
        by_head = ingot_divide_up(s->queries, EDGE) *
                  ingot_divide_up(s->features, (int64_t)variant->schedule * EDGE);
    return (ingot_grid){.groups = s->batch * s->heads * by_head};
}

static double group_work(const ingot_workload *load, int64_t points)
{
    (void)points;
    const ingot_attention_sizes *s = ingot_attention_sizes_of(load->job->routine);
    int64_t chunks = load->variant->schedule;
    int64_t by_key =
        chunks ? EDGE * (s->features + chunks * EDGE + SCORE_WORK) : s->features * SINGLE_TERM_WORK;
    return (double)s->keys * (double)by_key;
}

static void print_body(ingot_printer *p)
{
    const uint8_t *bound = p->variant.bindings;
    bool has_mask = p->variant.operand_count > INGOT_ATTENTION_MASK;
    int mask = has_mask ? INGOT_ATTENTION_MASK : INGOT_ATTENTION_QUERY;
    ingot_print_element(p);
    if (p->variant.schedule != BY_QUERY)
        ingot_print_tile(p);
    ingot_text_add(&p->definitions, "#define CHUNKS %d\n%s%s%s", p->variant.schedule,
                   has_mask ? "#define HAS_MASK\n" : "", definition, kernels);
    ingot_text_add(&p->body, "SHARED workspace shared[1];\n");
    ingot_print_sizes(p, "ingot_attention_sizes");
    ingot_text_add(&p->body, "const head_start at = {\n");
    for (int o = 0; o < INGOT_ATTENTION_OPERANDS; o++)
        ingot_text_add(
            &p->body, "%s,\n",
            ingot_use_field(p, INGOT_FIELD_ROUTINE_OFFSET, o == INGOT_ATTENTION_MASK ? mask : o, 0)
                .text);
    ingot_text_add(&p->body, "};\nattend(&sizes, at, ");
    for (int o = 0; o < INGOT_ATTENTION_MASK; o++)
        ingot_text_add(&p->body, "m%d, ", bound[o]);
    ingot_text_add(&p->body, "m%d, shared, group, thread_id);\n", bound[mask]);
}

static ingot_attention_strides strides_of(const ingot_tensor *tensor)
{
    const int64_t *strides = tensor->strides;
    return (ingot_attention_strides){strides[BATCH], strides[HEAD], strides[TOKEN],
                                     tensor->rank > FEATURE ? strides[FEATURE] : 0};
}

static ingot_attention_sizes describe(const ingot_attention *attention, bool has_mask)
{
    const int64_t *sizes = attention->query.sizes;
    ingot_tensor scores = attention->query;
    scores.sizes[FEATURE] = attention->key.sizes[TOKEN];
    ingot_tensor mask = has_mask ? ingot_expand(&attention->mask, &scores) : (ingot_tensor){0};
    const union {
        float real;
        uint32_t bits;
    } scale = {(float)attention->scale};
    return (ingot_attention_sizes){.batch = sizes[BATCH],
                                   .heads = sizes[HEAD],
                                   .queries = sizes[TOKEN],
                                   .keys = attention->key.sizes[TOKEN],
                                   .features = sizes[FEATURE],
                                   .sharing = sizes[HEAD] / attention->key.sizes[HEAD],
                                   .is_causal = attention->is_causal,
                                   .scale_bits = scale.bits,
                                   .output = strides_of(&attention->output),
                                   .log_sums = strides_of(&attention->log_sums),
                                   .query = strides_of(&attention->query),
                                   .key = strides_of(&attention->key),
                                   .value = strides_of(&attention->value),
                                   .mask = strides_of(&mask)};
}

/* One case has a mask with edge values, if it has any, and two blocks of keys. The other is causal.
 */
static void lay_out_mock(ingot_mock *mock, const ingot_job *model, const ingot_variant *variant)
{
    (void)model;
    bool is_causal = mock->mock_case == INGOT_MOCK_POSITIVE;
    bool by_query = variant->schedule == BY_QUERY;
    int64_t features = variant->schedule == TWO_CHUNKS ? EDGE + 3 : 19;
    int64_t queries = by_query || !is_causal ? 3 : EDGE + 3;
    int64_t keys = (by_query ? INGOT_GPU_GROUP : EDGE) + 5;
    const int64_t of_queries[] = {1, is_causal ? 1 : 2, queries, features};
    const int64_t of_keys[] = {1, 1, keys, features};
    ingot_attention made = {.query = ingot_contiguous(variant->dtype, RANK, of_queries),
                            .key = ingot_contiguous(variant->dtype, RANK, of_keys),
                            .mask = ingot_contiguous(variant->dtype, 2, (int64_t[]){queries, keys}),
                            .log_sums = ingot_contiguous(INGOT_F32, FEATURE, of_queries),
                            .scale = 0.125,
                            .is_causal = is_causal};
    made.value = made.key;
    made.output = made.query;
    const ingot_tensor *tensors[] = {&made.output, &made.log_sums, &made.query,
                                     &made.key,    &made.value,    &made.mask};
    for (int o = 0; o < variant->operand_count; o++)
        mock->routine_layouts[o].offset =
            ingot_mock_add_region(mock, variant->bindings[o], tensors[o]->dtype,
                                  ingot_numel(tensors[o]), o == INGOT_ATTENTION_MASK);
    *(ingot_attention_sizes *)mock->routine_sizes =
        describe(&made, variant->operand_count > INGOT_ATTENTION_MASK);
}

/* The routine's operands are the op's tensors and then its two results, which move to the front. */
static ingot_answer rewrite(ingot_engine *gpu, const ingot_job *job, bool runs)
{
    const ingot_routine *whole = job->routine;
    int count = whole->operand_count;
    ingot_memory *memories[INGOT_ATTENTION_OPERANDS];
    ingot_layout layouts[INGOT_ATTENTION_OPERANDS];
    for (int o = 0; o < count; o++) {
        memories[(o + INGOT_ATTENTION_QUERY) % count] = whole->memories[o];
        layouts[(o + INGOT_ATTENTION_QUERY) % count] = whole->layouts[o];
    }
    const ingot_attention_sizes sizes =
        describe(whole->call->details, count > INGOT_ATTENTION_MASK);
    ingot_routine routine = *whole;
    routine.sizes = (const int64_t *)&sizes;
    routine.results = 1 << INGOT_ATTENTION_OUTPUT | 1 << INGOT_ATTENTION_LOG_SUMS;
    routine.memories = memories;
    routine.layouts = layouts;
    routine.call = NULL;
    return ingot_gpu_offer(gpu, &(ingot_job){.routine = &routine}, runs);
}

const ingot_gpu_kind ingot_gpu_attention = {.name = "attention",
                                            .rank = sizeof(ingot_attention_sizes) / sizeof(int64_t),
                                            .lacks_f64 = true,
                                            .choose_variant = choose_variant,
                                            .choose_grid = choose_grid,
                                            .group_work = group_work,
                                            .print_body = print_body,
                                            .lay_out_mock = lay_out_mock,
                                            .rewrite = rewrite,
                                            .run_rewritten = ingot_attention_run};
