/* attention.c: checks attention and its derivative, and records each as one node. */
#include "nodes/attention.h"

#include <math.h>

#include "nodes/layout.h"
#include "ops/op.h"

enum { BATCH, HEAD, TOKEN, FEATURE, RANK };

/* PyTorch's kernel assumes, without checking, that features are adjacent. */
static bool is_operand(const ingot_tensor *tensor, ingot_dtype dtype)
{
    return tensor->rank == RANK && tensor->dtype == dtype && ingot_numel(tensor) > 0 &&
           tensor->strides[FEATURE] == 1;
}

/* Query, key and value start at `first`. Dropout, causality, mask and scale are the last four. */
static bool describe(ingot_call *c, int first, ingot_attention *out)
{
    const ingot_tensor *query = &c->args[first].tensor;
    const ingot_tensor *key = &c->args[first + 1].tensor;
    const ingot_tensor *value = &c->args[first + 2].tensor;
    const ingot_tensor *mask = ingot_optional(c, c->count - 2);
    *out = (ingot_attention){*query, *key, *value, .is_causal = ingot_integer(c, c->count - 3)};
    if (mask)
        out->mask = *mask;
    if (!ingot_compute_in(c, query->dtype) ||
        !ingot_require(c, is_operand(query, c->dtype) && is_operand(key, c->dtype) &&
                              is_operand(value, c->dtype) && ingot_real(c, c->count - 4) == 0))
        return false;
    out->scale = ingot_given(c, c->count - 1) ? ingot_real(c, c->count - 1)
                                              : 1 / sqrt((double)query->sizes[FEATURE]);
    ingot_tensor scores = *query;
    scores.sizes[FEATURE] = key->sizes[TOKEN];
    return ingot_require(c, ingot_same_shape(key, value) &&
                                key->sizes[BATCH] == query->sizes[BATCH] &&
                                key->sizes[FEATURE] == query->sizes[FEATURE] &&
                                query->sizes[HEAD] % key->sizes[HEAD] == 0) &&
           ingot_require(c,
                         !mask || ((mask->rank == 2 || mask->rank == RANK) &&
                                   mask->dtype == c->dtype && ingot_broadcasts_to(mask, &scores)));
}

/* The first `rank` dimensions of `tensor`, with a token's heads together in memory. */
static ingot_tensor token_major(const ingot_tensor *tensor, int rank, ingot_dtype dtype)
{
    ingot_tensor swapped = ingot_transpose(tensor, HEAD, TOKEN);
    ingot_tensor meta = ingot_contiguous(dtype, rank, swapped.sizes);
    return ingot_transpose(&meta, HEAD, TOKEN);
}

static ingot_tensor meta_log_sums(const ingot_attention *attention)
{
    return token_major(&attention->query, FEATURE, ingot_value_type(attention->query.dtype));
}

static void lower_attention(ingot_call *c)
{
    ingot_attention attention;
    if (!describe(c, 0, &attention))
        return;
    ingot_tensor output = ingot_like(&attention.query, c->dtype, INGOT_PRESERVE);
    ingot_tensor log_sums = meta_log_sums(&attention);
    ingot_require(c, output.strides[FEATURE] == 1);
    attention.output = ingot_output(c, &output);
    attention.log_sums = ingot_output(c, &log_sums);
    ingot_record_call(c, INGOT_KIND_ATTENTION, &attention, sizeof attention);
}

static bool matches(const ingot_tensor *tensor, const ingot_tensor *meta)
{
    return tensor->dtype == meta->dtype && ingot_same_shape(tensor, meta);
}

static void lower_attention_backward(ingot_call *c)
{
    enum { GRAD, QUERY, KEY, VALUE, OUTPUT, LOG_SUMS };
    ingot_attention attention;
    if (!describe(c, QUERY, &attention))
        return;
    ingot_tensor log_sums = meta_log_sums(&attention);
    ingot_require(c, matches(&c->args[GRAD].tensor, &attention.query) &&
                         matches(&c->args[OUTPUT].tensor, &attention.query) &&
                         matches(&c->args[LOG_SUMS].tensor, &log_sums));
    ingot_tensor *results[] = {&attention.of_query, &attention.of_key, &attention.of_value};
    for (int i = QUERY; i <= VALUE; i++) {
        ingot_tensor meta = token_major(&c->args[i].tensor, RANK, c->dtype);
        *results[i - QUERY] = ingot_output(c, &meta);
    }
    attention.of_output = c->args[GRAD].tensor;
    attention.output = c->args[OUTPUT].tensor;
    attention.log_sums = c->args[LOG_SUMS].tensor;
    ingot_record_call(c, INGOT_KIND_ATTENTION_BACKWARD, &attention, sizeof attention);
}

#define ATTENTION "_scaled_dot_product_flash_attention_for_cpu"

const ingot_row ingot_attention_rows[] = {
    {ATTENTION, ARGS(TENSOR, TENSOR, TENSOR, REAL, INTEGER, OPTIONAL(TENSOR), OPTIONAL(REAL)),
     lower_attention, .dtypes = ON_FLOATS},
    {ATTENTION "_backward",
     ARGS(TENSOR, TENSOR, TENSOR, TENSOR, TENSOR, TENSOR, REAL, INTEGER, OPTIONAL(TENSOR),
          OPTIONAL(REAL)),
     lower_attention_backward, .dtypes = ON_FLOATS},
    {0},
};
