/* multinomial.c: draws categories by PyTorch's two methods, so that its noise gives its samples.
 *
 * The last argument is a key, or else that noise. For several samples with replacement it is a
 * uniform f64 for each. Otherwise it is an exponential number for each weight, of their dtype. */
#include "nodes/scan.h"
#include "nodes/sort.h"
#include "ops/random.h"
#include "ops/range.h"
#include "ops/rows.h"
#include "ops/search.h"

enum { WEIGHTS, COUNT, REPLACES, NOISE };
enum { ROW, CATEGORY, RANK };
enum { MOST_CATEGORIES = 1 << 24 };

static ingot_tensor as_rows(const ingot_tensor *tensor)
{
    return ingot_unsqueeze(tensor, tensor->rank < RANK);
}

/* Has no buffer if the call has a key. */
static ingot_tensor given_noise(ingot_call *c, const ingot_tensor *shape, ingot_dtype dtype)
{
    const ingot_tensor *noise = ingot_optional(c, NOISE);
    if (!noise)
        return (ingot_tensor){0};
    ingot_tensor rows = as_rows(noise);
    ingot_require(c, rows.dtype == dtype && ingot_same_shape(&rows, shape));
    return rows;
}

static ingot_arg number_arg(ingot_dtype dtype, int64_t value)
{
    return (ingot_arg){.kind = INGOT_ARG_NUMBER,
                       .number = {.dtype = dtype, .integer = value, .real = (double)value}};
}

static void record_best(ingot_call *c, const ingot_tensor *out, ingot_tensor scores)
{
    int64_t count = out->sizes[CATEGORY];
    const ingot_sort sort = {
        .rows = ingot_find_rows(c, &scores, out, CATEGORY), .kept = count, .is_descending = true};
    const ingot_arg args[] = {{.kind = INGOT_ARG_TENSOR, .tensor = scores},
                              number_arg(INGOT_I64, count),
                              number_arg(INGOT_I64, CATEGORY),
                              number_arg(INGOT_BOOL, true),
                              number_arg(INGOT_BOOL, true)};
    const ingot_tensor results[] = {
        ingot_new_tensor(&c->builder, scores.dtype, RANK, out->sizes, NULL), *out};
    ingot_record_routine(&c->builder, INGOT_KIND_SORT,
                         &(ingot_op_record){ingot_op_find("topk"), sizeof args / sizeof *args, 2,
                                            args, results, &sort, sizeof sort});
}

/* The categories with the greatest ratios of weight to noise win. */
static void race(ingot_call *c, const ingot_tensor *out, const ingot_tensor *weights)
{
    ingot_tensor noise = given_noise(c, weights, c->dtype);
    ingot_dtype type = noise.buffer ? c->dtype : ingot_value_type(c->dtype);
    bool has_one_winner = out->sizes[CATEGORY] == 1;
    ingot_open(c, weights, has_one_winner << CATEGORY);
    ingot_value time = noise.buffer ? load(c, &noise) : ingot_draw_exponential(c, weights);
    ingot_value score = cast(c, divide(c, load(c, weights), time), type);
    if (has_one_winner) {
        ingot_value wins = either(c, equal(c, score, fold(c, INGOT_MAX, score)), is_nan(c, score));
        ingot_value last = ingot_param_int(&c->builder, INGOT_I32, weights->sizes[CATEGORY] - 1);
        ingot_value place = where(c, wins, cast(c, position(c, CATEGORY), INGOT_I32), last);
        store(c, out, fold(c, INGOT_MIN, place));
        ingot_close(c);
        return;
    }
    ingot_tensor scores = ingot_new_tensor(&c->builder, type, RANK, weights->sizes, NULL);
    store(c, &scores, score);
    ingot_close(c);
    record_best(c, out, scores);
}

/* Each row's share of the weight up to each category. */
static ingot_tensor cumulative_shares(ingot_call *c, const ingot_tensor *weights)
{
    ingot_tensor terms = ingot_converted(c, weights, ingot_value_type(c->dtype));
    ingot_tensor sums = ingot_new_tensor(&c->builder, terms.dtype, RANK, terms.sizes, NULL);
    ingot_tensor shares = ingot_temporary(c, &sums);
    const ingot_scan scan = {ingot_find_rows(c, &terms, &sums, CATEGORY), INGOT_SCAN_ROUNDED_SUM};
    const ingot_arg arg = {.kind = INGOT_ARG_TENSOR, .tensor = terms};
    ingot_record_routine(&c->builder, INGOT_KIND_SCAN,
                         &(ingot_op_record){c->op, 1, 1, &arg, &sums, &scan, sizeof scan});
    ingot_tensor totals = ingot_narrow(&sums, CATEGORY, sums.sizes[CATEGORY] - 1, 1);
    ingot_open(c, &sums, 0);
    store(c, &shares, divide(c, load(c, &sums), load(c, &totals)));
    ingot_close(c);
    return shares;
}

/* The least f32 that is not below each f64, which is 0 or at least 2^-53. It has the same f32s
 * below it. This works on the bits, for a GPU that has no f64. */
static ingot_value rounded_up(ingot_call *c, ingot_tensor noise)
{
    enum { DROPPED_BITS = 29, BIAS_DIFFERENCE = 1023 - 127, FRACTION_BITS = 23 };
    ingot_builder *b = &c->builder;
    noise.dtype = INGOT_I64;
    ingot_value bits = add(c, load(c, &noise), ingot_const(b, INGOT_I64, (1 << DROPPED_BITS) - 1));
    bits = ingot_binary(b, INGOT_SHIFT, bits, ingot_const(b, INGOT_I64, DROPPED_BITS));
    bits = sub(c, bits, ingot_const(b, INGOT_I64, (int64_t)BIAS_DIFFERENCE << FRACTION_BITS));
    return ingot_reinterpret(b, cast(c, maximum(c, bits, ingot_const(b, INGOT_I64, 0)), INGOT_I32));
}

static void invert_distribution(ingot_call *c, const ingot_tensor *out, const ingot_tensor *weights)
{
    ingot_tensor noise = given_noise(c, out, INGOT_F64);
    ingot_tensor shares = cumulative_shares(c, weights);
    ingot_tensor levels = noise;
    if (!noise.buffer || shares.dtype != INGOT_F64) {
        levels = ingot_new_tensor(&c->builder, shares.dtype, RANK, out->sizes, NULL);
        ingot_open(c, out, 0);
        /* A level of 0 could pick a category that has no weight. */
        store(c, &levels,
              noise.buffer ? rounded_up(c, noise) : one_minus(c, ingot_draw_unit(c, out)));
        ingot_close(c);
    }
    /* The last share is 1, unless the sum has overflowed. */
    shares.sizes[CATEGORY]--;
    if (shares.sizes[CATEGORY])
        ingot_search(c, out, &shares, &levels, false);
    else
        ingot_zero(c, out);
}

void ingot_lower_multinomial(ingot_call *c)
{
    const ingot_tensor *given = &c->args[WEIGHTS].tensor;
    int64_t count = ingot_integer(c, COUNT);
    bool replaces = ingot_integer(c, REPLACES);
    if (!ingot_compute_in(c, given->dtype) ||
        !ingot_require(c, (given->rank == 1 || given->rank == RANK) && ingot_numel(given) > 0))
        return;
    ingot_tensor weights = as_rows(given);
    int64_t categories = weights.sizes[CATEGORY];
    if (!ingot_require(c, count > 0 && (replaces || count <= categories) &&
                              categories <= MOST_CATEGORIES) ||
        !ingot_require_weights(c, &weights))
        return;
    ingot_tensor meta = ingot_narrow(given, given->rank - 1, 0, count);
    meta = ingot_meta(c, INGOT_I64, meta.rank, meta.sizes);
    ingot_tensor out = ingot_output(c, &meta);
    if (!ingot_builder_ok(&c->builder))
        return;
    out = as_rows(&out);
    if (replaces && count > 1)
        invert_distribution(c, &out, &weights);
    else
        race(c, &out, &weights);
}
