#include "backends/gpu/patch_product.h"

#include <stdlib.h>

#include "base/numeric.h"
#include "nodes/layout.h"

enum { SPACE = 2, MOST_SIDE_BY_SIDE = 32 };

static ingot_divisor divisor_of(int64_t size)
{
    return (ingot_divisor){size, ingot_divisor_multiplier(size), ingot_bits_for(size)};
}

/* One group's share of a tensor. */
typedef struct {
    ingot_tensor view;
    int64_t group_stride;
} grouped;

static grouped one_group(const ingot_tensor *tensor, int dim, int64_t groups, bool transposes)
{
    grouped g = {.view = *tensor};
    g.view.sizes[dim] /= groups;
    g.group_stride = g.view.sizes[dim] * g.view.strides[dim];
    if (transposes)
        g.view = ingot_transpose(&g.view, 0, 1);
    return g;
}

static bool describe_axis(const ingot_convolution *conv, ingot_patch_goal goal, int d,
                          ingot_patch_axis *axis)
{
    int64_t stride = conv->stride[d];
    int64_t dilation = conv->dilation[d];
    if (goal == INGOT_TO_WIDE) {
        axis->origin = conv->padding[d];
        axis->column_slope = 1;
        axis->term_slope = -dilation;
        axis->phases = stride;
        axis->period = stride / ingot_common_divisor(stride, dilation);
    } else if (goal != INGOT_TO_BIAS) {
        axis->origin = -conv->padding[d];
        axis->column_slope = goal == INGOT_TO_NARROW ? stride : dilation;
        axis->term_slope = goal == INGOT_TO_NARROW ? dilation : stride;
    }
    double reach = (double)llabs(axis->origin) + (double)axis->phases +
                   (double)axis->columns.size * (double)axis->column_slope +
                   (double)(axis->terms + axis->period) * (double)llabs(axis->term_slope);
    return reach + (double)axis->bound < INT32_MAX;
}

/* The last axis along which the index moves. */
static const ingot_patch_axis *innermost(const ingot_patch_product *p, bool of_terms)
{
    int d = INGOT_MAX_SPATIAL_RANK - 1;
    while (d >= 0 && (of_terms ? p->axes[d].terms : p->axes[d].columns.size) == 1)
        d--;
    return d >= 0 ? &p->axes[d] : NULL;
}

/* Has neighbouring threads read neighbouring memory. */
static void follow_memory(ingot_patch_product *p, bool has_patches)
{
    const ingot_patch_axis *of_columns = innermost(p, false);
    const ingot_patch_axis *of_terms = innermost(p, true);
    p->columns_are_inner = !of_columns || (p->columns > 1 && p->b_column < of_columns->b_stride);
    p->terms_are_inner = !of_terms || (p->terms > 1 && p->b_term < of_terms->b_stride);
    p->channels_are_inner = (has_patches ? p->b_group : p->a_group) == 1;
    int64_t b_by_column =
        p->columns_are_inner ? p->b_column : of_columns->b_stride * of_columns->column_slope;
    int64_t b_by_term =
        p->terms_are_inner ? p->b_term : of_terms->b_stride * llabs(of_terms->b_step);
    int64_t a_by_term = p->terms_are_inner ? p->a_term : of_terms->a_stride;
    /* A few taps make only a short run. */
    p->b_runs_along_terms =
        b_by_term < b_by_column || (b_by_term == b_by_column && of_terms && of_columns &&
                                    of_terms->terms > of_columns->columns.size);
    p->a_runs_along_terms = a_by_term < p->a_row;
}

bool ingot_patch_product_describe(const ingot_convolution *conv, ingot_patch_goal goal,
                                  const ingot_tensor *const operands[INGOT_PATCH_OPERANDS],
                                  ingot_patch_product *out)
{
    const ingot_tensor *bias = operands[INGOT_PATCH_BIAS];
    ingot_tensor result = *operands[INGOT_PATCH_OUT];
    ingot_tensor patches = {.rank = SPACE + conv->spatial_rank, .sizes = {1, 1, 1, 1, 1}};
    int64_t groups = goal == INGOT_TO_BIAS ? result.sizes[0] : conv->groups;
    if (goal == INGOT_TO_BIAS)
        result = ingot_unsqueeze(&result, ingot_first_dims(patches.rank) & ~1U);
    else
        patches = *operands[INGOT_PATCH_B];

    /* These are [column, row], [row, term] and [column, term], and then space. */
    bool sums_images = goal == INGOT_TO_WEIGHT || goal == INGOT_TO_BIAS;
    grouped o = one_group(&result, !sums_images, groups, sums_images);
    grouped a = one_group(operands[INGOT_PATCH_A], sums_images, groups, goal != INGOT_TO_NARROW);
    grouped b = one_group(&patches, 1, groups, sums_images);
    *out = (ingot_patch_product){.rows = divisor_of(o.view.sizes[1]),
                                 .channels = divisor_of(groups * o.view.sizes[1]),
                                 .columns = o.view.sizes[0],
                                 .terms = a.view.sizes[1],
                                 .out_channel = o.view.strides[1],
                                 .out_column = o.view.strides[0],
                                 .a_group = a.group_stride,
                                 .a_row = a.view.strides[0],
                                 .a_term = a.view.strides[1],
                                 .b_group = b.group_stride,
                                 .b_column = b.view.strides[0],
                                 .b_term = b.view.strides[1],
                                 .bias_channel = bias ? bias->strides[0] : 0,
                                 .skips_zeros = goal == INGOT_TO_WIDE,
                                 .all_phases = 1,
                                 .outputs = ingot_numel(&result),
                                 .most_columns = o.view.sizes[0]};
    bool fits = true;
    for (int d = 0; d < INGOT_MAX_SPATIAL_RANK; d++) {
        ingot_patch_axis *axis = &out->axes[d];
        axis->columns = divisor_of(1);
        axis->terms = axis->phases = axis->bound = axis->period = 1;
        if (d >= conv->spatial_rank)
            continue;
        axis->columns = divisor_of(o.view.sizes[SPACE + d]);
        axis->terms = a.view.sizes[SPACE + d];
        axis->bound = b.view.sizes[SPACE + d];
        axis->out_stride = o.view.strides[SPACE + d];
        axis->a_stride = a.view.strides[SPACE + d];
        axis->b_stride = b.view.strides[SPACE + d];
        fits &= describe_axis(conv, goal, d, axis);
        out->all_phases *= axis->phases;
        out->most_columns *= ingot_divide_up(axis->columns.size, axis->phases);
    }
    ingot_patch_product_cut(out, 1, false);
    follow_memory(out, goal != INGOT_TO_BIAS);
    return fits && out->all_phases <= INT32_MAX;
}

/* Gives an index with `terms` values as many of the parts that are `left` as it can take. */
static int64_t take_parts(int64_t *left, int64_t terms)
{
    int64_t parts = ingot_divide_up(terms, ingot_divide_up(terms, ingot_least(*left, terms)));
    *left /= parts;
    return parts;
}

void ingot_patch_product_cut(ingot_patch_product *product, int64_t parts, bool side_by_side)
{
    const ingot_patch_axis *last = side_by_side ? innermost(product, true) : NULL;
    int64_t beside = ingot_least(parts, MOST_SIDE_BY_SIDE);
    beside = last ? take_parts(&beside, ingot_divide_up(last->terms, last->period)) : 1;
    parts /= beside;
    product->all_parts = product->parts = take_parts(&parts, product->terms);
    for (int d = 0; d < INGOT_MAX_SPATIAL_RANK; d++) {
        ingot_patch_axis *axis = &product->axes[d];
        int64_t terms = ingot_divide_up(axis->terms, axis->period);
        parts *= axis == last ? beside : 1;
        axis->parts = take_parts(&parts, terms);
        axis->term_step = axis->period * axis->parts;
        axis->b_step = axis->term_step * axis->term_slope / axis->phases;
        product->all_parts *= axis->parts;
    }
}

int64_t ingot_patch_product_terms(const ingot_patch_product *product)
{
    int64_t terms = product->terms;
    for (int d = 0; d < INGOT_MAX_SPATIAL_RANK; d++)
        terms *= ingot_divide_up(product->axes[d].terms, product->axes[d].period);
    return terms;
}
