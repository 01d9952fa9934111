/* convolution.c: the kind of a convolution and of its derivative, which become patch products. */
#include "backends/gpu/gpu.h"
#include "backends/gpu/parts.h"
#include "backends/gpu/patch_product.h"
#include "base/dtype.h"
#include "nodes/layout.h"

static const char definition[] = {
#include "backends/gpu/prelude/patch_product.h.inc"
    0};

static const char kernels[] = {
#include "backends/gpu/prelude/convolution.h.inc"
    0};

/* The flags of a variant's schedule. A direct kernel has no tile, and a thread for each result. */
enum { DIRECT = 1, THREE_AXES = 2 };

enum {
    MOST_DIRECT_ROWS = 4, /* a tile with so few, as in a depthwise convolution, is mostly empty */
    DIRECT_TERM_WORK = 64,
    /* Of one part. A long sum would be too long for a piece, and round badly. */
    FEWEST_TILE_TERMS = 256,
    MOST_TILE_TERMS = 1 << 15,
    FEWEST_DIRECT_TERMS = 32,
    MOST_DIRECT_TERMS = 1 << 12,
    MOST_PARTIAL_ELEMENTS = 4 << 20,
};

static bool is_direct(const ingot_patch_product *p)
{
    return p->rows.size <= MOST_DIRECT_ROWS;
}

static ingot_tile usual_tile(const ingot_patch_product *p)
{
    return p->rows.size <= ingot_tiles[INGOT_TILE_SMALL].edge ? INGOT_TILE_SMALL
                                                              : INGOT_TILE_MEDIUM;
}

static ingot_product_shape shape_of(const ingot_patch_product *p)
{
    return (ingot_product_shape){
        .count = p->channels.size / p->rows.size * p->all_parts * p->all_phases,
        .rows = p->rows.size,
        .columns = p->most_columns,
        .terms = ingot_divide_up(ingot_patch_product_terms(p), p->all_parts),
        .a_runs_along_terms = p->a_runs_along_terms,
        .b_runs_along_terms = p->b_runs_along_terms};
}

static bool find_family(const ingot_gpu_facts *facts, const ingot_job *job,
                        const ingot_variant *variant, ingot_family *out)
{
    (void)facts;
    const ingot_patch_product *p = ingot_patch_product_of(job->routine);
    ingot_product_shape shape = shape_of(p);
    *out = ingot_tile_family(variant, &shape);
    return !is_direct(p);
}

static int64_t group_count(const ingot_patch_product *p, ingot_tile tile)
{
    ingot_product_shape shape = shape_of(p);
    return is_direct(p) ? ingot_divide_up(p->outputs * p->all_parts, INGOT_GPU_GROUP)
                        : ingot_tile_count(tile, &shape);
}

static void choose_variant(const ingot_gpu_facts *facts, const ingot_job *job, bool has_simd_matrix,
                           ingot_variant *variant)
{
    (void)facts;
    const ingot_patch_product *p = ingot_patch_product_of(job->routine);
    const ingot_patch_axis *third = &p->axes[2];
    bool has_third =
        third->columns.size > 1 || third->terms > 1 || third->origin || third->phases > 1;
    variant->schedule = (is_direct(p) ? DIRECT : 0) | (has_third ? THREE_AXES : 0);
    if (!is_direct(p))
        ingot_variant_set_tile(variant, usual_tile(p), has_simd_matrix);
    /* With strides of 0, no memory's size bounds the terms. */
    variant->wide |= ingot_patch_product_terms(p) > INT32_MAX;
}

static ingot_grid choose_grid(const ingot_gpu_facts *facts, const ingot_job *job,
                              const ingot_variant *variant)
{
    (void)facts;
    return (ingot_grid){.groups = group_count(ingot_patch_product_of(job->routine), variant->tile)};
}

static double group_work(const ingot_workload *load, int64_t points)
{
    (void)points;
    int64_t terms = shape_of(ingot_patch_product_of(load->job->routine)).terms;
    if (load->variant->schedule & DIRECT)
        return INGOT_GPU_GROUP * ((double)terms * DIRECT_TERM_WORK + load->point->work);
    return ingot_tile_work(load, terms);
}

/* Opens a block in which `result`, `point`, `channel` and `part` are those of one result. */
static void print_results(ingot_printer *p)
{
    bool has_patches = p->variant.operand_count > INGOT_PATCH_B;
    ingot_operand_text a = ingot_name_operand(p, INGOT_PATCH_A);
    ingot_operand_text b = has_patches ? ingot_name_operand(p, INGOT_PATCH_B) : a;
    if (p->variant.schedule & DIRECT) {
        ingot_text_add(&p->body,
                       "const position number = (position)group * GROUP + thread_id;\n"
                       "if (number < sizes.outputs * sizes.all_parts) {\n"
                       "const one_result one = convolve(&sizes, %s, %s, number);\n"
                       "const position point = one.point, channel = one.channel, part = one.part;\n"
                       "element result = one.sum;\n",
                       a.text, b.text);
        return;
    }
    ingot_text_add(
        &p->body,
        "SHARED float4 slices[SHARED_ELEMENTS * sizeof(element) / 16];\n"
        "SHARED term_table table[1];\n"
        "const tile t = find_tile(&sizes, group);\n"
        "element results[RESULTS];\n"
        "convolve_tile(&sizes, &t, %s, %s,\n"
        "    (SHARED element *)slices, table, thread_id, results);\n"
        "#pragma unroll 1\nfor (uint i = 0; i < RESULTS; i++) {\n"
        "const position row = t.first_row + RESULT_ROW(i, thread_id);\n"
        "const uint column = RESULT_COLUMN(i, thread_id);\n"
        "if (row >= sizes.rows.size || t.first_column + column >= t.columns)\n"
        "    continue;\n"
        "const position channel = t.channel_group * sizes.rows.size + row, part = t.part;\n"
        "const position point =\n"
        "    part * sizes.outputs + channel * sizes.out_channel + table[0].out[column];\n"
        "element result = results[i];\n"
        "if (result != result && sizes.skips_zeros && has_met_infinity(table))\n"
        "    result = sum_without_zeros(&sizes, &t, %s, %s, row, t.first_column + column);\n",
        a.text, b.text, a.text, b.text);
}

static void print_body(ingot_printer *p)
{
    ingot_print_element(p);
    if (!(p->variant.schedule & DIRECT))
        ingot_print_tile(p);
    ingot_text_add(&p->definitions, "#define RANK %d\n%s%s%s",
                   p->variant.schedule & THREE_AXES ? 3 : 2,
                   p->variant.operand_count > INGOT_PATCH_B ? "#define HAS_PATCHES\n" : "",
                   definition, kernels);
    ingot_print_sizes(p, "ingot_patch_product");
    print_results(p);
    if (p->variant.operand_count > INGOT_PATCH_BIAS)
        ingot_text_add(&p->body,
                       "if (!part)\n    result += LOAD(%s + channel * sizes.bias_channel);\n",
                       ingot_name_operand(p, INGOT_PATCH_BIAS).text);
    ingot_print_result(p, INGOT_PATCH_OUT);
    ingot_text_add(&p->body, "}\n");
}

/* One case is a strided convolution. The other is the gradient of one, with channels last, whose
 * sum has parts if the variant allows. */
static void lay_out_mock(ingot_mock *mock, const ingot_job *model, const ingot_variant *variant)
{
    bool direct = variant->schedule & DIRECT;
    int axes = variant->schedule & THREE_AXES ? 3 : 2;
    bool is_gradient = mock->mock_case == INGOT_MOCK_POSITIVE;
    bool sums = variant->operand_count <= INGOT_PATCH_B;
    const ingot_convolution conv = {.spatial_rank = axes,
                                    .stride = {2, 1, 1},
                                    .padding = {1, 2, 0},
                                    .dilation = {1, 2, 1},
                                    .groups = direct ? 3 : 1};
    int64_t made = conv.groups * (direct ? 2 : ingot_tiles[variant->tile].edge + 3);
    int64_t used = direct ? 4 * conv.groups : ingot_tiles[variant->tile].depth / 4;
    int64_t out[] = {2, made, is_gradient ? 5 : 3, 7, 2};
    if (model->launch)
        ingot_mock_size_epilogue(mock, model->launch, 2 + axes, out);
    const int64_t in[] = {out[0], used, is_gradient ? 3 : 5, 7, is_gradient ? 1 : 3};
    const int64_t weight[] = {is_gradient ? used : made, (is_gradient ? made : used) / conv.groups,
                              3, 3, 2};
    ingot_tensor tensors[] = {
        [INGOT_PATCH_OUT] =
            ingot_contiguous(variant->result_dtype, sums ? 1 : 2 + axes, out + sums),
        [INGOT_PATCH_A] = ingot_contiguous(variant->dtype, 2 + axes, sums ? out : weight),
        [INGOT_PATCH_B] = ingot_contiguous(variant->dtype, 2 + axes, in),
        [INGOT_PATCH_BIAS] = ingot_contiguous(variant->dtype, 1, &made)};
    ingot_tensor *last = &tensors[sums ? INGOT_PATCH_A : INGOT_PATCH_B];
    if (is_gradient)
        *last = ingot_like(last, last->dtype, ingot_channels_last_for(last->rank));

    const ingot_tensor *operands[INGOT_PATCH_OPERANDS] = {0};
    for (int o = 0; o < variant->operand_count; o++)
        operands[o] = &tensors[o];
    ingot_patch_product *p = (ingot_patch_product *)mock->routine_sizes;
    ingot_patch_product_describe(&conv,
                                 sums          ? INGOT_TO_BIAS
                                 : is_gradient ? INGOT_TO_WIDE
                                               : INGOT_TO_NARROW,
                                 operands, p);
    if (is_gradient && !model->launch)
        ingot_patch_product_cut(p, 4, direct);
    for (int o = 0; o < variant->operand_count; o++)
        mock->routine_layouts[o].offset = ingot_mock_add_region(
            mock, variant->bindings[o], tensors[o].dtype,
            ingot_numel(&tensors[o]) * (o == INGOT_PATCH_OUT ? p->all_parts : 1), false);
    if (model->launch)
        ingot_mock_lay_out_launch(mock, model->launch, variant->bindings[INGOT_PATCH_OUT],
                                  mock->routine_layouts[INGOT_PATCH_OUT].offset);
}

static int64_t wanted_parts(const ingot_gpu_facts *facts, const ingot_patch_product *p)
{
    bool direct = is_direct(p);
    int64_t terms = ingot_patch_product_terms(p);
    int64_t to_fill = ingot_wanted_threads(facts) / INGOT_GPU_GROUP / group_count(p, usual_tile(p));
    to_fill = ingot_least(to_fill, terms / (direct ? FEWEST_DIRECT_TERMS : FEWEST_TILE_TERMS));
    int64_t parts = ingot_greatest(to_fill >= INGOT_FEWEST_PARTS ? to_fill : 1,
                                   terms / (direct ? MOST_DIRECT_TERMS : MOST_TILE_TERMS));
    return ingot_greatest(ingot_least(parts, MOST_PARTIAL_ELEMENTS / p->outputs), 1);
}

/* A tensor of the convolution's, and which of its routine's operands that is. */
typedef struct {
    const ingot_tensor *tensor;
    int operand;
} placed;

static ingot_answer offer_product(ingot_engine *gpu, const ingot_job *job, ingot_patch_goal goal,
                                  int count, const placed *operands, bool runs)
{
    const ingot_routine *whole = job->routine;
    const ingot_tensor *tensors[INGOT_PATCH_OPERANDS] = {0};
    ingot_memory *memories[INGOT_PATCH_OPERANDS];
    ingot_layout layouts[INGOT_PATCH_OPERANDS];
    for (int o = 0; o < count; o++) {
        tensors[o] = operands[o].tensor;
        memories[o] = whole->memories[operands[o].operand];
        layouts[o] = whole->layouts[operands[o].operand];
    }
    ingot_patch_product p;
    if (!ingot_patch_product_describe(whole->call->details, goal, tensors, &p))
        return INGOT_UNABLE;
    ingot_patch_product_cut(&p, wanted_parts(ingot_gpu_get_facts(gpu), &p),
                            is_direct(&p) && !p.channels_are_inner);
    const ingot_routine product = {.kind = INGOT_KIND_CONVOLUTION,
                                   .dtype = whole->dtype,
                                   .result_dtype = whole->dtype,
                                   .sizes = (const int64_t *)&p,
                                   .operand_count = count,
                                   .results = 1 << INGOT_PATCH_OUT,
                                   .memories = memories,
                                   .layouts = layouts};
    if (p.all_parts == 1)
        return ingot_gpu_offer(gpu, &(ingot_job){job->launch, &product, job->drops_result}, runs);
    return job->launch ? INGOT_UNABLE
                       : ingot_offer_in_parts(gpu, &product, p.outputs, p.all_parts, runs);
}

/* The operands are the op's tensors, and then its results. */
static ingot_answer offer_forward(ingot_engine *gpu, const ingot_job *job, bool runs)
{
    const ingot_convolution *conv = job->routine->call->details;
    int count = job->routine->operand_count;
    const placed operands[] = {
        {&conv->output, count - 1}, {&conv->weight, 1}, {&conv->input, 0}, {&conv->bias, 2}};
    return offer_product(gpu, job, conv->transposed ? INGOT_TO_WIDE : INGOT_TO_NARROW, count,
                         operands, runs);
}

static ingot_answer offer_backward(ingot_engine *gpu, const ingot_job *job, bool runs)
{
    const ingot_convolution *conv = job->routine->call->details;
    const placed grad = {&conv->output, 0};
    const placed input = {&conv->input, 1};
    const placed weight = {&conv->weight, 2};
    struct {
        ingot_patch_goal goal;
        int count;
        placed operands[3];
    } products[] = {{conv->transposed ? INGOT_TO_NARROW : INGOT_TO_WIDE,
                     3,
                     {{.tensor = &conv->of_input}, weight, grad}},
                    {INGOT_TO_WEIGHT,
                     3,
                     {{.tensor = &conv->of_weight},
                      conv->transposed ? input : grad,
                      conv->transposed ? grad : input}},
                    {INGOT_TO_BIAS, 2, {{.tensor = &conv->of_bias}, grad}}};
    ingot_answer answer = INGOT_TAKEN;
    for (int i = 0, next = weight.operand + 1; i < 3 && answer != INGOT_UNABLE; i++) {
        if (!products[i].operands[INGOT_PATCH_OUT].tensor->buffer)
            continue;
        products[i].operands[INGOT_PATCH_OUT].operand = next++;
        ingot_answer own = offer_product(gpu, job, products[i].goal, products[i].count,
                                         products[i].operands, runs && answer == INGOT_TAKEN);
        answer = own == INGOT_TAKEN ? answer : own;
    }
    return answer;
}

const ingot_gpu_kind ingot_gpu_convolution = {.name = "convolution",
                                              .rank = sizeof(ingot_patch_product) / sizeof(int64_t),
                                              .choose_variant = choose_variant,
                                              .find_family = find_family,
                                              .adopt = ingot_adopt_tile,
                                              .choose_grid = choose_grid,
                                              .group_work = group_work,
                                              .print_body = print_body,
                                              .lay_out_mock = lay_out_mock,
                                              .rewrite = offer_forward,
                                              .run_rewritten = ingot_patch_product_run};

const ingot_gpu_kind ingot_gpu_convolution_backward = {.rewrite = offer_backward};
