/* attention.c: the nodes of attention and its derivative. They decompose through the whole matrix
 * of scores. The query heads that share a key head count as more rows of one matrix. */
#include "nodes/attention.h"

#include <math.h>

#include "nodes/kind.h"
#include "nodes/matrices.h"

enum { BATCH, HEAD, TOKEN, FEATURE, RANK };

/* How many products it takes, and how many tensors the size of the scores it stores. */
enum { FORWARD_PRODUCTS = 2, FORWARD_SCORES = 2, BACKWARD_PRODUCTS = 5, BACKWARD_SCORES = 4 };

typedef struct {
    ingot_builder *b;
    const ingot_attention *attention;
    ingot_dtype type; /* that it computes in */
    int64_t score_sizes[RANK];
    ingot_tensor query, key, value; /* as matrices */
} decomposer;

static double score_count(const ingot_attention *attention)
{
    return (double)ingot_volume(FEATURE, attention->query.sizes, INGOT_ALL_DIMS) *
           (double)attention->key.sizes[TOKEN];
}

static double multiply_adds(const ingot_node *node)
{
    const ingot_attention *attention = node->call->details;
    return score_count(attention) * (double)attention->query.sizes[FEATURE] *
           (node->kind == INGOT_KIND_ATTENTION ? FORWARD_PRODUCTS : BACKWARD_PRODUCTS);
}

static double score_elements(const ingot_node *node)
{
    return score_count(node->call->details) *
           (node->kind == INGOT_KIND_ATTENTION ? FORWARD_SCORES : BACKWARD_SCORES);
}

static ingot_tensor matrices(const decomposer *d, const ingot_tensor *tensor)
{
    const ingot_tensor *key = &d->attention->key;
    ingot_tensor packed = ingot_packed(d->b, tensor);
    return ingot_as_matrices(&packed, key->sizes[BATCH] * key->sizes[HEAD],
                             tensor->sizes[HEAD] / key->sizes[HEAD] * tensor->sizes[TOKEN]);
}

static decomposer begin(ingot_builder *b, const ingot_attention *attention)
{
    const int64_t *sizes = attention->query.sizes;
    decomposer d = {
        b, attention, ingot_value_type(attention->query.dtype),
        .score_sizes = {sizes[BATCH], sizes[HEAD], sizes[TOKEN], attention->key.sizes[TOKEN]}};
    d.query = matrices(&d, &attention->query);
    d.key = matrices(&d, &attention->key);
    d.value = matrices(&d, &attention->value);
    return d;
}

/* Each row of x with each row of y, shaped like the scores. */
static ingot_tensor dot_products(const decomposer *d, ingot_tensor x, ingot_tensor y)
{
    ingot_tensor product = ingot_product(d->b, x, ingot_flipped(y));
    return ingot_reshaped(&product, RANK, d->score_sizes);
}

static ingot_value scaled(const decomposer *d, ingot_value x)
{
    return ingot_binary(d->b, INGOT_MUL, x, ingot_param(d->b, d->type, d->attention->scale));
}

static ingot_value load_score(const decomposer *d, const ingot_tensor *products)
{
    ingot_builder *b = d->b;
    ingot_value score = scaled(d, ingot_load(b, products));
    if (d->attention->is_causal) {
        ingot_value is_later =
            ingot_binary(b, INGOT_LT, ingot_position(b, TOKEN), ingot_position(b, FEATURE));
        score = ingot_where(b, is_later, ingot_const(b, d->type, -INFINITY), score);
    }
    const ingot_tensor *mask = &d->attention->mask;
    return mask->buffer ? ingot_binary(b, INGOT_ADD, score, ingot_load(b, mask)) : score;
}

static ingot_value replaced(const decomposer *d, ingot_value x, double unwanted, double instead)
{
    ingot_value is_unwanted = ingot_binary(d->b, INGOT_EQ, x, ingot_const(d->b, d->type, unwanted));
    return ingot_where(d->b, is_unwanted, ingot_const(d->b, d->type, instead), x);
}

static ingot_value exp_beyond(ingot_builder *b, ingot_value x, ingot_value base)
{
    return ingot_unary(b, INGOT_EXP, ingot_binary(b, INGOT_SUB, x, base));
}

static void decompose(ingot_builder *b, const ingot_node *node)
{
    const ingot_attention *attention = node->call->details;
    decomposer d = begin(b, attention);
    ingot_tensor products = dot_products(&d, d.query, d.key);
    ingot_tensor weights = ingot_scratch(b, d.type, RANK, d.score_sizes);
    ingot_tensor log_sums = ingot_unsqueeze(&attention->log_sums, 1U << FEATURE);

    /* As in PyTorch, a query that may see no key gets weights of 0. */
    ingot_begin(b, RANK, d.score_sizes, 1U << FEATURE);
    ingot_value score = load_score(&d, &products);
    ingot_value most = replaced(&d, ingot_reduce(b, INGOT_MAX, score), -INFINITY, 0);
    ingot_value share = exp_beyond(b, score, most);
    ingot_value sum = replaced(&d, ingot_reduce(b, INGOT_ADD, share), 0, 1);
    ingot_store(b, &weights, ingot_binary(b, INGOT_DIV, share, sum));
    ingot_store(b, &log_sums, ingot_binary(b, INGOT_ADD, most, ingot_unary(b, INGOT_LOG, sum)));
    ingot_end(b);

    ingot_unpack(b, &attention->output, ingot_product(b, matrices(&d, &weights), d.value));
}

static void decompose_backward(ingot_builder *b, const ingot_node *node)
{
    const ingot_attention *attention = node->call->details;
    const ingot_tensor *grad = &attention->of_output;
    decomposer d = begin(b, attention);
    ingot_tensor of_output = matrices(&d, grad);
    ingot_tensor by_row = ingot_unsqueeze(&attention->log_sums, 1U << FEATURE);
    ingot_tensor mean_slopes = ingot_scratch(b, d.type, RANK, by_row.sizes);
    ingot_begin(b, RANK, grad->sizes, 1U << FEATURE);
    ingot_value term =
        ingot_binary(b, INGOT_MUL, ingot_load(b, grad), ingot_load(b, &attention->output));
    ingot_store(b, &mean_slopes, ingot_reduce(b, INGOT_ADD, term));
    ingot_end(b);

    ingot_tensor products = dot_products(&d, d.query, d.key);
    ingot_tensor slopes = dot_products(&d, of_output, d.value);
    ingot_tensor weights = ingot_scratch(b, d.type, RANK, d.score_sizes);
    ingot_tensor of_products = ingot_scratch(b, d.type, RANK, d.score_sizes);
    ingot_begin(b, RANK, d.score_sizes, 0);
    ingot_value weight = exp_beyond(b, load_score(&d, &products), ingot_load(b, &by_row));
    ingot_value centred =
        ingot_binary(b, INGOT_SUB, ingot_load(b, &slopes), ingot_load(b, &mean_slopes));
    ingot_store(b, &weights, weight);
    ingot_store(b, &of_products, scaled(&d, ingot_binary(b, INGOT_MUL, weight, centred)));
    ingot_end(b);

    of_products = matrices(&d, &of_products);
    ingot_unpack(b, &attention->of_query, ingot_product(b, of_products, d.key));
    ingot_unpack(b, &attention->of_key, ingot_product(b, ingot_flipped(of_products), d.query));
    ingot_unpack(b, &attention->of_value,
                 ingot_product(b, ingot_flipped(matrices(&d, &weights)), of_output));
}

const ingot_kind_info ingot_attention_kind = {
    .multiply_adds = multiply_adds, .decompose = decompose, .temporary_elements = score_elements};

const ingot_kind_info ingot_attention_backward_kind = {.multiply_adds = multiply_adds,
                                                       .decompose = decompose_backward,
                                                       .temporary_elements = score_elements};
