/* direct.c: convolutions as contractions, term by term. */
#include <string.h>

#include "backends/cpu/product/contraction.h"
#include "backends/cpu/product/convolution.h"
#include "base/alloc.h"
#include "base/error.h"
#include "base/numeric.h"
#include "base/threads.h"

typedef struct {
    array from, to;
    int order[SPACE + AXES]; /* of the copy's dimensions in memory */
    int64_t before[SPACE + AXES];
} padding_job;

static void pad_part(const padding_job *job, int level, const float *from, float *to)
{
    const int d = job->order[level];
    const int64_t size = job->from.sizes[d];
    const int64_t step = job->to.strides[d];
    const int64_t source_step = job->from.strides[d];
    const int64_t after = job->to.sizes[d] - job->before[d] - size;
    if (job->before[d])
        memset(to, 0, (size_t)(job->before[d] * step) * sizeof *to);
    to += job->before[d] * step;
    if (level < SPACE + AXES - 1)
        for (int64_t i = 0; i < size; i++)
            pad_part(job, level + 1, from + i * source_step, to + i * step);
    else if (source_step == 1)
        memcpy(to, from, (size_t)size * sizeof *to);
    else
        for (int64_t i = 0; i < size; i++)
            to[i] = from[i * source_step];
    if (after)
        memset(to + size * step, 0, (size_t)(after * step) * sizeof *to);
}

static void pad_images(void *context, int64_t begin, int64_t end)
{
    const padding_job *job = context;
    for (int64_t image = begin; image < end; image++)
        pad_part(job, 1, job->from.data + image * job->from.strides[IMAGE],
                 job->to.data + image * job->to.strides[IMAGE]);
}

/* Lets `a` be read from `low` to below `high` along each axis, where it has zeros beyond its edges.
 * If that takes a copy, the caller frees *copy. */
static ingot_error *pad(array *a, const int64_t *low, const int64_t *high, float **copy)
{
    static const int orders[2][SPACE + AXES] = {{0, 1, 2, 3, 4}, {0, 2, 3, 4, 1}};
    padding_job job = {.from = *a, .to = *a};
    memcpy(job.order, orders[a->sizes[CHANNEL] > 1 && a->strides[CHANNEL] == 1], sizeof job.order);
    bool is_needed = false;
    for (int x = 0, d = SPACE; x < AXES; x++, d++) {
        job.before[d] = ingot_greatest(-low[x], 0);
        job.to.sizes[d] = job.before[d] + ingot_greatest(high[x], a->sizes[d]);
        is_needed |= job.to.sizes[d] > a->sizes[d];
    }
    if (!is_needed)
        return NULL;
    int64_t count = 1;
    int64_t origin = 0;
    for (int level = SPACE + AXES - 1; level >= 0; level--) {
        int d = job.order[level];
        job.to.strides[d] = count;
        origin += job.before[d] * count;
        if (__builtin_mul_overflow(count, job.to.sizes[d], &count) || count > INT64_MAX / 8)
            return ingot_error_no_memory();
    }
    job.to.data = *copy = ingot_alloc((size_t)count * sizeof **copy);
    if (!*copy)
        return ingot_error_no_memory();
    ingot_parallel_for(a->sizes[IMAGE], pad_images, &job);
    memcpy(a->strides, job.to.strides, sizeof a->strides);
    a->data = job.to.data + origin;
    return NULL;
}

static ingot_extent extent(int64_t size, int64_t in_sums, int64_t in_left, int64_t in_right)
{
    return (ingot_extent){size, {in_sums, in_left, in_right, 0}};
}

/* Makes the channels of a result its columns, and their groups its batch. */
static void add_channels(ingot_contraction *c, const geometry *g, const array *bias,
                         ingot_extent group, ingot_extent channel)
{
    if (bias) {
        c->bias = bias->data;
        channel.strides[INGOT_BIAS] = bias->strides[0];
        group.strides[INGOT_BIAS] = bias->strides[0] * channel.size;
    }
    group.size = g->groups;
    ingot_index_set_add(&c->batch, group);
    ingot_index_set_add(&c->columns, channel);
}

/* Gives `fine` all that the taps reach, and moves it to the first one. */
static ingot_error *pad_fine(const geometry *g, array *fine, const array *weight,
                             const array *coarse, float **copy)
{
    int64_t low[AXES];
    int64_t high[AXES];
    for (int x = 0, d = SPACE; x < AXES; x++, d++) {
        low[x] = -g->padding[x];
        high[x] = low[x] + (coarse->sizes[d] - 1) * g->stride[x] +
                  (weight->sizes[d] - 1) * g->dilation[x] + 1;
    }
    ingot_error *err = pad(fine, low, high, copy);
    for (int x = 0; x < AXES && !err; x++)
        fine->data += low[x] * fine->strides[SPACE + x];
    return err;
}

static ingot_error *find_coarse(const geometry *g, array fine, const array *weight,
                                const array *bias, const array *coarse)
{
    float *copy = NULL;
    ingot_error *err = pad_fine(g, &fine, weight, coarse, &copy);
    const int64_t *to = coarse->strides;
    const int64_t *from = fine.strides;
    const int64_t *w = weight->strides;
    const int64_t outer = weight->sizes[0] / g->groups;
    ingot_contraction c = {.sums = coarse->data, .left = fine.data, .right = weight->data};
    add_channels(&c, g, bias,
                 extent(0, outer * to[CHANNEL], weight->sizes[1] * from[CHANNEL], outer * w[0]),
                 extent(outer, to[CHANNEL], 0, w[0]));
    ingot_index_set_add(&c.rows, extent(fine.sizes[IMAGE], to[IMAGE], from[IMAGE], 0));
    ingot_index_set_add(&c.terms, extent(weight->sizes[1], 0, from[CHANNEL], w[1]));
    for (int x = 0, d = SPACE; x < AXES; x++, d++) {
        ingot_index_set_add(&c.rows, extent(coarse->sizes[d], to[d], g->stride[x] * from[d], 0));
        ingot_index_set_add(&c.terms, extent(weight->sizes[d], 0, g->dilation[x] * from[d], w[d]));
    }
    err = err ? err : ingot_contract(&c);
    ingot_free(copy);
    return err;
}

static ingot_error *find_weight(const geometry *g, array fine, const array *weight,
                                const array *coarse)
{
    float *copy = NULL;
    ingot_error *err = pad_fine(g, &fine, weight, coarse, &copy);
    const int64_t *f = fine.strides;
    const int64_t *k = coarse->strides;
    const int64_t *w = weight->strides;
    const int64_t outer = weight->sizes[0] / g->groups;
    ingot_contraction c = {.sums = weight->data, .left = fine.data, .right = coarse->data};
    add_channels(&c, g, NULL,
                 extent(0, outer * w[0], weight->sizes[1] * f[CHANNEL], outer * k[CHANNEL]),
                 extent(outer, w[0], 0, k[CHANNEL]));
    ingot_index_set_add(&c.rows, extent(weight->sizes[1], w[1], f[CHANNEL], 0));
    ingot_index_set_add(&c.terms, extent(fine.sizes[IMAGE], 0, f[IMAGE], k[IMAGE]));
    for (int x = 0, d = SPACE; x < AXES; x++, d++) {
        ingot_index_set_add(&c.rows, extent(weight->sizes[d], w[d], g->dilation[x] * f[d], 0));
        ingot_index_set_add(&c.terms, extent(coarse->sizes[d], 0, g->stride[x] * f[d], k[d]));
    }
    err = err ? err : ingot_contract(&c);
    ingot_free(copy);
    return err;
}

/* The fine points that are a stride apart, from the `phase` on, all meet the same taps. */
static ingot_error *find_fine_phase(const geometry *g, const array *fine, const array *weight,
                                    const array *bias, const array *coarse, const int64_t *phase)
{
    static const float zero;
    static const int64_t still[SPACE + AXES];
    const int64_t *to = fine->strides;
    const int64_t *from = coarse->strides;
    const int64_t *w = weight->strides;
    const int64_t outer = weight->sizes[0] / g->groups;
    ingot_contraction c = {.sums = fine->data, .left = coarse->data, .right = weight->data};
    int64_t first_taps[AXES];
    bool has_taps = true;
    for (int x = 0; x < AXES; x++) {
        int64_t *tap = &first_taps[x];
        for (*tap = 0; *tap < weight->sizes[SPACE + x]; ++*tap)
            if ((phase[x] + g->padding[x] - *tap * g->dilation[x]) % g->stride[x] == 0)
                break;
        has_taps &= *tap < weight->sizes[SPACE + x];
    }
    if (!has_taps) {
        from = w = still;
        c.left = c.right = &zero;
    }
    add_channels(&c, g, bias,
                 extent(0, weight->sizes[1] * to[CHANNEL], outer * from[CHANNEL], outer * w[0]),
                 extent(weight->sizes[1], to[CHANNEL], 0, w[1]));
    ingot_index_set_add(&c.rows, extent(fine->sizes[IMAGE], to[IMAGE], from[IMAGE], 0));
    ingot_index_set_add(&c.terms, extent(has_taps ? outer : 1, 0, from[CHANNEL], w[0]));
    for (int x = 0, d = SPACE; x < AXES; x++, d++) {
        const int64_t common = ingot_common_divisor(g->stride[x], g->dilation[x]);
        const int64_t apart = g->stride[x] / common;
        const int64_t points = ingot_divide_up(fine->sizes[d] - phase[x], g->stride[x]);
        const int64_t taps = ingot_divide_up(weight->sizes[d] - first_taps[x], apart);
        c.sums += phase[x] * to[d];
        c.left +=
            (phase[x] + g->padding[x] - first_taps[x] * g->dilation[x]) / g->stride[x] * from[d];
        c.right += first_taps[x] * w[d];
        ingot_index_set_add(&c.rows, extent(points, g->stride[x] * to[d], from[d], 0));
        ingot_index_set_add(&c.terms, extent(has_taps ? taps : 1, 0,
                                             -g->dilation[x] / common * from[d], apart * w[d]));
    }
    return ingot_contract(&c);
}

static ingot_error *find_fine(const geometry *g, const array *fine, const array *weight,
                              const array *bias, array coarse)
{
    int64_t low[AXES];
    int64_t high[AXES];
    int64_t phases[AXES];
    for (int x = 0, d = SPACE; x < AXES; x++, d++) {
        low[x] = (g->padding[x] - (weight->sizes[d] - 1) * g->dilation[x]) / g->stride[x];
        high[x] = (fine->sizes[d] - 1 + g->padding[x]) / g->stride[x] + 1;
        phases[x] = ingot_least(g->stride[x], fine->sizes[d]);
    }
    float *copy = NULL;
    ingot_error *err = pad(&coarse, low, high, &copy);
    for (int64_t n = 0; n < phases[0] * phases[1] * phases[2] && !err; n++)
        err = find_fine_phase(
            g, fine, weight, bias, &coarse,
            (int64_t[]){n / phases[2] / phases[1], n / phases[2] % phases[1], n % phases[2]});
    ingot_free(copy);
    return err;
}

ingot_error *ingot_solve_directly(const ingot_problem *p)
{
    const array *bias = p->bias.data ? &p->bias : NULL;
    if (p->unknown == INGOT_FINDS_COARSE)
        return find_coarse(&p->g, p->fine, &p->weight, bias, &p->coarse);
    return p->unknown == INGOT_FINDS_FINE ? find_fine(&p->g, &p->fine, &p->weight, bias, p->coarse)
                                          : find_weight(&p->g, p->fine, &p->weight, &p->coarse);
}

ingot_error *ingot_sum_channels(const array *sums, const array *terms)
{
    static const float one = 1;
    ingot_contraction c = {.sums = sums->data, .left = &one, .right = terms->data};
    for (int d = 0; d < SPACE + AXES; d++)
        ingot_index_set_add(d == CHANNEL ? &c.columns : &c.terms,
                            extent(terms->sizes[d], d == CHANNEL, 0, terms->strides[d]));
    return ingot_contract(&c);
}
