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

enum {
    EDGE = 64,               /* of the medium tile */
    MOST_SINGLE_QUERIES = 8, /* a tile with so few is mostly empty */
    SINGLE_TERM_WORK = 128,  /* two loads */
    SCORE_WORK = 64,
};

/* A group has one query, and so many threads score a key; or it has a tile of queries, and so many
 * tiles of their features. */
typedef struct {
    int key_lanes;
    ingot_tile tile;
    int chunks;
} schedule;

/* Families of three, each led by its usual one. */
enum { RIVALS = 3, BY_QUERY = 0, FEW_FEATURES = RIVALS, MANY_FEATURES = 2 * RIVALS };

static const schedule schedules[] = {{.key_lanes = 1},
                                     {.key_lanes = 4},
                                     {.key_lanes = 16},
                                     {0, INGOT_TILE_MEDIUM, 1},
                                     {0, INGOT_TILE_MEDIUM_DEEP, 1},
                                     {0, INGOT_TILE_NARROW_DEEP, 2},
                                     {0, INGOT_TILE_MEDIUM, 2},
                                     {0, INGOT_TILE_MEDIUM_DEEP, 2},
                                     {0, INGOT_TILE_NARROW_DEEP, 4}};

static void set_schedule(int number, bool has_simd_matrix, ingot_variant *variant)
{
    variant->schedule = (uint8_t)number;
    if (schedules[number].chunks)
        ingot_variant_set_tile(variant, schedules[number].tile, has_simd_matrix);
}

static void choose_variant(const ingot_gpu_facts *facts, const ingot_job *job, bool has_simd_matrix,
                           ingot_variant *variant)
{
    (void)facts;
    const ingot_attention_sizes *s = ingot_attention_sizes_of(job->routine);
    bool by_query = s->queries <= MOST_SINGLE_QUERIES && s->features <= INGOT_GPU_GROUP;
    int of_tiles = s->features <= EDGE ? FEW_FEATURES : MANY_FEATURES;
    set_schedule(by_query ? BY_QUERY : of_tiles, has_simd_matrix, variant);
    variant->uses_simd_folds = by_query || variant->operand_count > INGOT_ATTENTION_MASK;
    /* With strides of 0, no memory's size bounds the keys. */
    variant->wide |= s->keys > INT32_MAX;
}

static int64_t group_count(const ingot_attention_sizes *s, const schedule *own)
{
    int64_t edge = ingot_tiles[own->tile].edge;
    int64_t by_head = s->queries;
    if (own->chunks)
        by_head =
            ingot_divide_up(s->queries, edge) * ingot_divide_up(s->features, own->chunks * edge);
    return s->batch * s->heads * by_head;
}

static double work_of_group(const ingot_attention_sizes *s, const schedule *own)
{
    int64_t edge = ingot_tiles[own->tile].edge;
    int64_t by_key = own->chunks ? edge * (s->features + own->chunks * edge + SCORE_WORK)
                                 : s->features * SINGLE_TERM_WORK;
    return (double)s->keys * (double)by_key;
}

static bool find_family(const ingot_gpu_facts *facts, const ingot_job *job,
                        const ingot_variant *variant, ingot_family *out)
{
    (void)facts;
    const ingot_attention_sizes *s = ingot_attention_sizes_of(job->routine);
    const schedule *usual = &schedules[variant->schedule];
    *out = (ingot_family){.candidates = ((1U << RIVALS) - 1) << variant->schedule,
                          .usual = variant->schedule,
                          .traits = variant->operand_count << 1 | (s->is_causal != 0),
                          .sizes = {s->batch * s->heads, s->queries, s->keys, s->features},
                          .work = (double)group_count(s, usual) * work_of_group(s, usual)};
    return true;
}

static void adopt(int number, bool has_simd_matrix, ingot_variant *variant)
{
    variant->is_optional = true;
    set_schedule(number, has_simd_matrix, variant);
}

static ingot_grid choose_grid(const ingot_gpu_facts *facts, const ingot_job *job,
                              const ingot_variant *variant)
{
    (void)facts;
    return (ingot_grid){.groups = group_count(ingot_attention_sizes_of(job->routine),
                                              &schedules[variant->schedule])};
}

static double group_work(const ingot_workload *load, int64_t points)
{
    (void)points;
    return work_of_group(ingot_attention_sizes_of(load->job->routine),
                         &schedules[load->variant->schedule]);
}

static void print_body(ingot_printer *p)
{
    const uint8_t *bound = p->variant.bindings;
    bool has_mask = p->variant.operand_count > INGOT_ATTENTION_MASK;
    int mask = has_mask ? INGOT_ATTENTION_MASK : INGOT_ATTENTION_QUERY;
    ingot_print_element(p);
    const schedule *own = &schedules[p->variant.schedule];
    if (own->chunks)
        ingot_print_tile(p);
    ingot_text_add(&p->definitions, "#define KEY_LANES %d\n#define CHUNKS %d\n%s%s%s",
                   own->key_lanes, own->chunks, has_mask ? "#define HAS_MASK\n" : "", definition,
                   kernels);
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
    bool by_query = variant->schedule < FEW_FEATURES;
    int64_t features = variant->schedule >= MANY_FEATURES ? 2 * EDGE - 3 : EDGE / 2 + 3;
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
                                            .find_family = find_family,
                                            .adopt = adopt,
                                            .choose_grid = choose_grid,
                                            .group_work = group_work,
                                            .print_body = print_body,
                                            .lay_out_mock = lay_out_mock,
                                            .rewrite = rewrite,
                                            .run_rewritten = ingot_attention_run};
