/* convolution.c: the nodes of a convolution and its derivative. They decompose through a matrix of
 * patches (im2col).
 *
 * The weight's first dimension counts the channels of the narrow side, which has one position for
 * each patch of the wide side. That is the output, unless the convolution is transposed; so a
 * transposed convolution is the derivative of a plain one, and both use the same three products. */
#include "nodes/convolution.h"

#include "nodes/kind.h"
#include "nodes/matrices.h"

enum { IMAGE, CHANNEL, SPACE };

typedef struct {
    ingot_builder *b;
    const ingot_convolution *conv;
    const ingot_tensor *wide, *narrow;
    int rank;                            /* of space */
    int64_t patch_sizes[INGOT_MAX_RANK]; /* channel, taps, image, narrow space */
    int64_t patch_rows;                  /* of one group */
} geometry;

static geometry measure(ingot_builder *b, const ingot_node *node)
{
    const ingot_convolution *conv = node->call->details;
    geometry g = {b, conv, conv->transposed ? &conv->output : &conv->input,
                  conv->transposed ? &conv->input : &conv->output, .rank = conv->spatial_rank};
    g.patch_sizes[0] = g.wide->sizes[CHANNEL];
    g.patch_sizes[1 + g.rank] = g.wide->sizes[IMAGE];
    for (int d = 0; d < g.rank; d++) {
        g.patch_sizes[1 + d] = conv->weight.sizes[SPACE + d];
        g.patch_sizes[2 + g.rank + d] = g.narrow->sizes[SPACE + d];
    }
    g.patch_rows = ingot_numel(&conv->weight) / conv->weight.sizes[0];
    return g;
}

static int product_count(const ingot_node *node)
{
    const ingot_convolution *conv = node->call->details;
    if (node->kind == INGOT_KIND_CONVOLUTION)
        return 1;
    return (conv->of_input.buffer != NULL) + (conv->of_weight.buffer != NULL);
}

static double multiply_adds(const ingot_node *node)
{
    geometry g = measure(NULL, node);
    return product_count(node) * (double)ingot_numel(g.narrow) * (double)g.patch_rows;
}

static double patch_elements(const ingot_node *node)
{
    geometry g = measure(NULL, node);
    return multiply_adds(node) * (double)g.conv->groups / (double)g.narrow->sizes[CHANNEL];
}

/* How far a tap lies from the start of its patch, on the wide side. */
static ingot_value tap_offset(const geometry *g, int d, ingot_value tap)
{
    ingot_builder *b = g->b;
    return ingot_binary(
        b, INGOT_SUB,
        ingot_binary(b, INGOT_MUL, tap, ingot_param_int(b, INGOT_I64, g->conv->dilation[d])),
        ingot_param_int(b, INGOT_I64, g->conv->padding[d]));
}

typedef struct {
    ingot_value offset, inside;
} lookup;

/* Adds an index along dimension `dim` of `source`, which may lie outside it. */
static void look_along(ingot_builder *b, lookup *found, ingot_value index,
                       const ingot_tensor *source, int dim)
{
    ingot_value offset = ingot_index(b, index, source->sizes[dim], source->strides[dim]);
    ingot_value inside = ingot_binary(
        b, INGOT_AND, ingot_binary(b, INGOT_LE, ingot_const(b, INGOT_I64, 0), index),
        ingot_binary(b, INGOT_LT, index, ingot_param_int(b, INGOT_I64, source->sizes[dim])));
    found->offset = found->offset == INGOT_NO_VALUE
                        ? offset
                        : ingot_binary(b, INGOT_ADD, found->offset, offset);
    found->inside = ingot_binary(b, INGOT_AND, found->inside, inside);
}

static lookup begin_lookup(ingot_builder *b)
{
    return (lookup){INGOT_NO_VALUE, ingot_const(b, INGOT_BOOL, 1)};
}

static ingot_value look_up(ingot_builder *b, const ingot_tensor *base, lookup found)
{
    return ingot_where(b, found.inside, ingot_gather(b, base, found.offset),
                       ingot_const(b, ingot_value_type(base->dtype), 0));
}

/* [group, channel and taps, image and narrow space] */
static ingot_tensor unfold(const geometry *g, const ingot_tensor *wide)
{
    ingot_builder *b = g->b;
    ingot_tensor patches = ingot_scratch(b, wide->dtype, 2 + 2 * g->rank, g->patch_sizes);
    ingot_tensor base = {wide->buffer, wide->dtype, patches.rank, .offset = wide->offset};
    memcpy(base.sizes, patches.sizes, sizeof base.sizes);
    base.strides[0] = wide->strides[CHANNEL];
    base.strides[1 + g->rank] = wide->strides[IMAGE];

    ingot_begin(b, patches.rank, patches.sizes, 0);
    lookup found = begin_lookup(b);
    for (int d = 0; d < g->rank; d++) {
        ingot_value start = ingot_binary(b, INGOT_MUL, ingot_position(b, 2 + g->rank + d),
                                         ingot_param_int(b, INGOT_I64, g->conv->stride[d]));
        look_along(b, &found,
                   ingot_binary(b, INGOT_ADD, start, tap_offset(g, d, ingot_position(b, 1 + d))),
                   wide, SPACE + d);
    }
    ingot_store(b, &patches, look_up(b, &base, found));
    ingot_end(b);
    return ingot_as_matrices(&patches, g->conv->groups, g->patch_rows);
}

static void store_with_bias(ingot_builder *b, const ingot_tensor *target, ingot_value value,
                            const ingot_tensor *bias)
{
    if (bias) {
        ingot_tensor by_channel = ingot_along(bias, CHANNEL, target->rank);
        value = ingot_binary(b, INGOT_ADD, value, ingot_load(b, &by_channel));
    }
    ingot_store(b, target, value);
}

/* The transpose of `unfold`: each wide position adds up the taps that lie on it. */
static void fold_patches(const geometry *g, ingot_tensor patches, const ingot_tensor *bias,
                         const ingot_tensor *wide)
{
    ingot_builder *b = g->b;
    patches = ingot_reshaped(&patches, 2 + 2 * g->rank, g->patch_sizes);
    unsigned taps = ingot_first_dims(g->rank) << wide->rank;
    ingot_tensor rows = ingot_unsqueeze(wide, taps);
    ingot_tensor base = {patches.buffer, patches.dtype, .rank = patches.rank};
    memcpy(base.sizes, rows.sizes, sizeof base.sizes);
    base.strides[IMAGE] = patches.strides[1 + g->rank];
    base.strides[CHANNEL] = patches.strides[0];
    for (int d = 0; d < g->rank; d++) {
        base.sizes[wide->rank + d] = patches.sizes[1 + d];
        base.strides[wide->rank + d] = patches.strides[1 + d];
    }

    ingot_begin(b, base.rank, base.sizes, taps);
    lookup found = begin_lookup(b);
    for (int d = 0; d < g->rank; d++) {
        ingot_value start = ingot_binary(b, INGOT_SUB, ingot_position(b, SPACE + d),
                                         tap_offset(g, d, ingot_position(b, wide->rank + d)));
        ingot_value patch = start;
        if (g->conv->stride[d] > 1) { /* dividing 64-bit integers is slow on a GPU */
            ingot_value stride = ingot_param_int(b, INGOT_I32, g->conv->stride[d]);
            patch = ingot_cast(
                b, ingot_binary(b, INGOT_DIV, ingot_cast(b, start, INGOT_I32), stride), INGOT_I64);
            ingot_value back = ingot_binary(b, INGOT_MUL, patch, ingot_cast(b, stride, INGOT_I64));
            found.inside =
                ingot_binary(b, INGOT_AND, found.inside, ingot_binary(b, INGOT_EQ, back, start));
        }
        look_along(b, &found, patch, &patches, 2 + g->rank + d);
    }
    store_with_bias(b, &rows, ingot_reduce(b, INGOT_ADD, look_up(b, &base, found)), bias);
    ingot_end(b);
}

/* [group, channel, image and narrow space] */
static ingot_tensor narrow_matrices(const geometry *g, const ingot_tensor *narrow)
{
    ingot_tensor by_channel = ingot_transpose(narrow, IMAGE, CHANNEL);
    by_channel = ingot_packed(g->b, &by_channel);
    return ingot_as_matrices(&by_channel, g->conv->groups,
                             narrow->sizes[CHANNEL] / g->conv->groups);
}

/* [group, narrow channel, wide channel and taps] */
static ingot_tensor weight_matrices(const geometry *g)
{
    ingot_tensor weight = ingot_packed(g->b, &g->conv->weight);
    return ingot_as_matrices(&weight, g->conv->groups, weight.sizes[0] / g->conv->groups);
}

static void to_narrow(const geometry *g, ingot_tensor patches, const ingot_tensor *bias,
                      const ingot_tensor *narrow)
{
    ingot_builder *b = g->b;
    ingot_tensor product = ingot_product(b, weight_matrices(g), patches);
    product = ingot_reshaped(&product, narrow->rank, ingot_transpose(narrow, IMAGE, CHANNEL).sizes);
    product = ingot_transpose(&product, IMAGE, CHANNEL);
    ingot_begin(b, narrow->rank, narrow->sizes, 0);
    store_with_bias(b, narrow, ingot_load(b, &product), bias);
    ingot_end(b);
}

static void to_wide(const geometry *g, ingot_tensor narrow, const ingot_tensor *bias,
                    const ingot_tensor *wide)
{
    fold_patches(g, ingot_product(g->b, ingot_flipped(weight_matrices(g)), narrow), bias, wide);
}

static void decompose(ingot_builder *b, const ingot_node *node)
{
    geometry g = measure(b, node);
    const ingot_tensor *bias = g.conv->bias.buffer ? &g.conv->bias : NULL;
    if (g.conv->transposed)
        to_wide(&g, narrow_matrices(&g, g.narrow), bias, g.wide);
    else
        to_narrow(&g, unfold(&g, g.wide), bias, g.narrow);
}

static void decompose_backward(ingot_builder *b, const ingot_node *node)
{
    geometry g = measure(b, node);
    const ingot_convolution *conv = g.conv;
    /* The planner drops whichever of these no result needs. */
    ingot_tensor patches = unfold(&g, g.wide);
    ingot_tensor narrow = narrow_matrices(&g, g.narrow);

    if (conv->of_input.buffer && conv->transposed)
        to_narrow(&g, patches, NULL, &conv->of_input);
    else if (conv->of_input.buffer)
        to_wide(&g, narrow, NULL, &conv->of_input);
    if (conv->of_weight.buffer)
        ingot_unpack(b, &conv->of_weight, ingot_product(b, narrow, ingot_flipped(patches)));
    if (conv->of_bias.buffer) {
        const ingot_tensor *grad = &conv->output;
        ingot_tensor by_channel = ingot_along(&conv->of_bias, CHANNEL, grad->rank);
        ingot_begin(b, grad->rank, grad->sizes, ingot_first_dims(grad->rank) & ~(1U << CHANNEL));
        ingot_store(b, &by_channel, ingot_reduce(b, INGOT_ADD, ingot_load(b, grad)));
        ingot_end(b);
    }
}

static int64_t output_elements(const ingot_node *node)
{
    const ingot_convolution *conv = node->call->details;
    return ingot_numel(&conv->output);
}

const ingot_kind_info ingot_convolution_kind = {.multiply_adds = multiply_adds,
                                                .decompose = decompose,
                                                .temporary_elements = patch_elements,
                                                .epilogue_points = output_elements};

const ingot_kind_info ingot_convolution_backward_kind = {.multiply_adds = multiply_adds,
                                                         .decompose = decompose_backward,
                                                         .temporary_elements = patch_elements};
