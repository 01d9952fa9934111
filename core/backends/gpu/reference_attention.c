/* reference_attention.c: attention on the CPU, through the scores of a few queries at a time. */
#include <math.h>

#include "backends/gpu/attention.h"
#include "backends/gpu/reference.h"
#include "base/alloc.h"
#include "base/error.h"
#include "base/numeric.h"

enum { BLOCK = 64 };

/* One head of one sample. */
typedef struct {
    const ingot_routine *routine;
    const ingot_attention_sizes *s;
    int64_t sample, head;
    double *keys, *values; /* [key, feature] and [feature, key] */
    double *rows, *scores; /* of a block: its queries and then its results, and its weights */
} one_head;

static int64_t start_of(const one_head *h, const ingot_attention_strides *strides, int64_t token)
{
    bool is_shared = strides == &h->s->key || strides == &h->s->value;
    return h->sample * strides->batch + h->head / (is_shared ? h->s->sharing : 1) * strides->head +
           token * strides->token;
}

static void gather_keys_and_values(const one_head *h)
{
    const ingot_attention_sizes *s = h->s;
    for (int64_t k = 0; k < s->keys; k++) {
        for (int64_t f = 0; f < s->features; f++) {
            h->keys[k * s->features + f] =
                ingot_reference_read(h->routine, INGOT_ATTENTION_KEY, start_of(h, &s->key, k) + f);
            h->values[f * s->keys + k] = ingot_reference_read(h->routine, INGOT_ATTENTION_VALUE,
                                                              start_of(h, &s->value, k) + f);
        }
    }
}

/* Turns one query's products into weights, and stores its log-sum. */
static void weigh(const one_head *h, int64_t query, double *scores)
{
    const ingot_attention_sizes *s = h->s;
    double scale = ingot_element_read(&s->scale_bits, INGOT_F32, 0);
    double most = -INFINITY;
    for (int64_t k = 0; k < s->keys; k++) {
        scores[k] = s->is_causal && k > query ? -INFINITY : scores[k] * scale;
        if (h->routine->operand_count > INGOT_ATTENTION_MASK)
            scores[k] += ingot_reference_read(h->routine, INGOT_ATTENTION_MASK,
                                              start_of(h, &s->mask, query) + k * s->mask.feature);
        most = fmax(most, scores[k]);
    }
    double base = most == -INFINITY ? 0 : most;
    double total = 0;
    for (int64_t k = 0; k < s->keys; k++) {
        scores[k] = exp(scores[k] - base);
        total += scores[k];
    }
    total = total == 0 ? 1 : total;
    for (int64_t k = 0; k < s->keys; k++)
        scores[k] /= total;
    ingot_reference_write(h->routine, INGOT_ATTENTION_LOG_SUMS, INGOT_F32,
                          start_of(h, &s->log_sums, query), base + log(total));
}

static ingot_error *attend(ingot_engine *engine, const one_head *h, int64_t first, int64_t count)
{
    const ingot_attention_sizes *s = h->s;
    for (int64_t i = 0; i < count * s->features; i++)
        h->rows[i] =
            ingot_reference_read(h->routine, INGOT_ATTENTION_QUERY,
                                 start_of(h, &s->query, first + i / s->features) + i % s->features);
    ingot_error *err =
        ingot_reference_multiply(engine, h->scores, h->rows, h->keys, count, s->keys, s->features);
    for (int64_t q = 0; q < count && !err; q++)
        weigh(h, first + q, &h->scores[q * s->keys]);
    if (!err)
        err = ingot_reference_multiply(engine, h->rows, h->scores, h->values, count, s->features,
                                       s->keys);
    for (int64_t i = 0; i < count * s->features && !err; i++)
        ingot_reference_write(h->routine, INGOT_ATTENTION_OUTPUT, h->routine->dtype,
                              start_of(h, &s->output, first + i / s->features) + i % s->features,
                              h->rows[i]);
    return err;
}

ingot_error *ingot_attention_run(ingot_engine *engine, const ingot_routine *routine)
{
    const ingot_attention_sizes *s = ingot_attention_sizes_of(routine);
    int64_t area = s->keys * s->features;
    double *block =
        ingot_alloc_zeroed((size_t)(2 * area + BLOCK * (s->features + s->keys)), sizeof *block);
    if (!block)
        return ingot_error_no_memory();
    one_head h = {routine, s, .keys = block, .values = block + area, .rows = block + 2 * area};
    h.scores = h.rows + BLOCK * s->features;
    ingot_error *err = ingot_reference_begin(routine);
    for (int64_t number = 0; number < s->batch * s->heads && !err; number++) {
        h.sample = number / s->heads;
        h.head = number % s->heads;
        gather_keys_and_values(&h);
        for (int64_t first = 0; first < s->queries && !err; first += BLOCK)
            err = attend(engine, &h, first, ingot_least(BLOCK, s->queries - first));
    }
    ingot_free(block);
    return err;
}
