/* attention.h: attention that never stores its scores. It goes through the keys a block at a time,
 * and keeps each query's greatest score so far. When that rises, the sums so far are scaled down.
 *
 * The generator defines LOAD, STORE and perhaps HAS_MASK. With EDGE it has put matmul.h before
 * this, and defines CHUNKS; without, KEY_LANES. */
#define NEGATIVE_INFINITY v_bits_f32(0xff800000U)

typedef const PRIVATE ingot_attention_sizes *attention_sizes;

/* Where one head of one sample starts in each operand. */
typedef struct {
    position output, log_sums, query, key, value, mask;
} head_start;

FUNCTION head_start find_head(attention_sizes s, head_start at, position number)
{
    const position sample = number / s->heads, head = number % s->heads;
    at.output += sample * s->output.batch + head * s->output.head;
    at.log_sums += sample * s->log_sums.batch + head * s->log_sums.head;
    at.query += sample * s->query.batch + head * s->query.head;
    at.key += sample * s->key.batch + head / s->sharing * s->key.head;
    at.value += sample * s->value.batch + head / s->sharing * s->value.head;
    at.mask += sample * s->mask.batch + head * s->mask.head;
    return at;
}

FUNCTION float score_of(attention_sizes s, const GLOBAL uchar *mask, position mask_start,
                        position query, position key, float product)
{
    if (query >= s->queries || key >= s->keys)
        return NEGATIVE_INFINITY;
    const float score =
        s->is_causal && key > query ? NEGATIVE_INFINITY : product * v_bits_f32((uint)s->scale_bits);
#ifdef HAS_MASK
    return score + LOAD(mask, mask_start + query * s->mask.token + key * s->mask.feature);
#else
    return score;
#endif
}

#ifdef HAS_MASK
DEFINE_FOLD(_or_bool, vbool, _bool, uint)

/* Whether the mask hides a block of `height` queries and `width` keys, which is then skipped. */
FUNCTION bool is_hidden(attention_sizes s, const GLOBAL uchar *mask, position mask_start,
                        position first_query, uint height, position first_key, uint width,
                        SHARED ulong *scratch, uint thread_id)
{
    const position key = first_key + thread_id % width;
    const position end = key < s->keys ? min(s->queries, first_query + height) : 0;
    bool shows = false;
    for (position query = first_query + thread_id / width; query < end && !shows;
         query += GROUP / width)
        shows = LOAD(mask, mask_start + query * s->mask.token + key * s->mask.feature) !=
                NEGATIVE_INFINITY;
    return !v_fold_or_bool(shows, scratch, thread_id, thread_id, GROUP, 1);
}
#endif

/* What the weights are relative to. As in PyTorch, a query that may see no key gets zeros. */
FUNCTION float base_of(float most)
{
    return most == NEGATIVE_INFINITY ? 0.0F : most;
}

FUNCTION float divisor_of(float total)
{
    return total == 0 ? 1.0F : total;
}

#ifndef EDGE
/* For few queries, as in decoding: a group has one. Each thread gets the score of one key of a
 * block, and then adds up one feature of some of the block's values. */
DEFINE_FOLD(_max_f32, vf32, _f32, uint)
DEFINE_FOLD(_add_f32, vf32, _f32, uint)

typedef struct {
    float query[GROUP], weights[GROUP];
    ulong scratch[GROUP];
} workspace;

/* KEY_LANES neighbours read each of their keys together. */
FUNCTION float product_of(attention_sizes s, const GLOBAL uchar *keys, position start,
                          position own_key, position end, SHARED workspace *shared, uint thread_id)
{
    const uint lane = thread_id % KEY_LANES;
    float own = 0;
    for (uint turn = 0; turn < KEY_LANES; turn++) {
        const position key = own_key - lane + turn;
        float product = 0;
        for (uint f = lane; key < end && f < s->features; f += KEY_LANES)
            product = fma(shared->query[f], LOAD(keys, start + key * s->key.token + f), product);
#if KEY_LANES > 1
        product = v_fold_add_f32(product, shared->scratch, thread_id, lane, KEY_LANES, 1);
#endif
        own = turn == lane ? product : own;
    }
    return own;
}

FUNCTION void attend(attention_sizes s, head_start at, GLOBAL uchar *output, GLOBAL uchar *log_sums,
                     const GLOBAL uchar *queries, const GLOBAL uchar *keys,
                     const GLOBAL uchar *values, const GLOBAL uchar *mask, SHARED workspace *shared,
                     uint number, uint thread_id)
{
    const position query = number % s->queries;
    at = find_head(s, at, number / s->queries);
    uint span = 1;
    while (span < s->features)
        span *= 2;
    const uint feature = thread_id % span, part = thread_id / span, parts = GROUP / span;
    const bool has_feature = feature < s->features;
    if (thread_id < s->features)
        shared->query[thread_id] = LOAD(queries, at.query + query * s->query.token + thread_id);
    BARRIER();

    /* So few queries see only the first block. */
    const position end = s->is_causal ? min(s->keys, (position)GROUP) : s->keys;
    float most = NEGATIVE_INFINITY, total = 0, sum = 0;
    for (position first = 0; first < end; first += GROUP) {
#ifdef HAS_MASK
        if (is_hidden(s, mask, at.mask, query, 1, first, GROUP, shared->scratch, thread_id))
            continue;
#endif
        const position key = first + thread_id;
        const float product = product_of(s, keys, at.key, key, end, shared, thread_id);
        const float score = score_of(s, mask, at.mask, query, key, product);
        const float before = most;
        most =
            v_fold_max_f32(v_max_f32(most, score), shared->scratch, thread_id, thread_id, GROUP, 1);
        const float decay = v_exp_f32(before - base_of(most));
        const float weight = v_exp_f32(score - base_of(most));
        shared->weights[thread_id] = weight;
        BARRIER();
        total = total * decay + weight;
        sum *= decay;
        for (uint k = part; has_feature && k < GROUP && first + k < end; k += parts)
            sum = fma(shared->weights[k],
                      LOAD(values, at.value + (first + k) * s->value.token + feature), sum);
    }
    total = divisor_of(v_fold_add_f32(total, shared->scratch, thread_id, thread_id, GROUP, 1));
    sum = v_fold_add_f32(sum, shared->scratch, thread_id, part, parts, span);
    if (has_feature && !part)
        STORE(output, at.output + query * s->output.token + feature, sum / total);
    if (!thread_id)
        v_store_f32(log_sums, at.log_sums + query * s->log_sums.token,
                    base_of(most) + v_log_f32(total));
}
#else
/* A group has EDGE queries, and CHUNKS times EDGE features of their results. Each query's softmax
 * is shared by LANES threads. */
#define LANES (GROUP / EDGE)
#define LANE_KEYS (EDGE / LANES)

typedef struct {
    float4 tiles[(EDGE + DEPTH) * PITCH / 4]; /* the weights, by key, and then a slice of values */
    float by_thread[GROUP], by_query[EDGE];
#ifdef HAS_MASK
    ulong scratch[GROUP];
#endif
} workspace;

/* Turns this thread's scores into weights, and leaves each query's decay in `by_query`. */
FUNCTION void weigh(SHARED workspace *shared, uint thread_id, PRIVATE float *most,
                    PRIVATE float *total)
{
    const uint query = thread_id % EDGE;
    SHARED float *own =
        (SHARED float *)shared->tiles + thread_id / EDGE * LANE_KEYS * PITCH + query;
    const float before = *most;
    float greatest = before;
    for (uint k = 0; k < LANE_KEYS; k++)
        greatest = v_max_f32(greatest, own[k * PITCH]);
    shared->by_thread[thread_id] = greatest;
    BARRIER();
    for (uint lane = 0; lane < LANES; lane++)
        *most = v_max_f32(*most, shared->by_thread[lane * EDGE + query]);
    const float base = base_of(*most), decay = v_exp_f32(before - base);
    *total *= decay;
    for (uint k = 0; k < LANE_KEYS; k++) {
        own[k * PITCH] = v_exp_f32(own[k * PITCH] - base);
        *total += own[k * PITCH];
    }
    if (thread_id < EDGE)
        shared->by_query[query] = decay;
}

/* Adds the block's values, by their weights, to the results so far. */
FUNCTION void add_values(attention_sizes s, const GLOBAL uchar *values, position start,
                         position keys, position features, SHARED workspace *shared, uint thread_id,
                         PRIVATE float *results)
{
    SHARED float *weights = (SHARED float *)shared->tiles;
    sum_type sums[CHUNKS][SUMS];
#pragma unroll
    for (uint c = 0; c < CHUNKS; c++) {
        const factor f =
            place_factor(start + c * EDGE, 1, s->value.token,
                         features - min(features, (position)c * EDGE), false, thread_id);
#pragma unroll
        for (uint i = 0; i < SUMS; i++)
            sums[c][i] = NO_SUM;
        for (uint from = 0; from < EDGE; from += DEPTH) {
            float fetched[FETCHES];
            fetch(values, f, from, keys, true, fetched);
            share(weights + EDGE * PITCH, f, fetched);
            BARRIER();
            accumulate(weights + from * PITCH, weights + EDGE * PITCH, thread_id, sums[c]);
            BARRIER();
        }
    }
#pragma unroll
    for (uint c = 0; c < CHUNKS; c++) {
        float block[RESULTS];
        deliver(sums[c], weights, thread_id, block);
#pragma unroll
        for (uint i = 0; i < RESULTS; i++)
            results[c * RESULTS + i] =
                fma(results[c * RESULTS + i], shared->by_query[RESULT_ROW(i, thread_id)], block[i]);
        BARRIER();
    }
}

FUNCTION void attend(attention_sizes s, head_start at, GLOBAL uchar *output, GLOBAL uchar *log_sums,
                     const GLOBAL uchar *queries, const GLOBAL uchar *keys,
                     const GLOBAL uchar *values, const GLOBAL uchar *mask, SHARED workspace *shared,
                     uint number, uint thread_id)
{
    const uint spans = (uint)((s->features + CHUNKS * EDGE - 1) / (CHUNKS * EDGE));
    const uint blocks = (uint)((s->queries + EDGE - 1) / EDGE);
    const position first_feature = (position)(number % spans) * CHUNKS * EDGE;
    /* The last queries may see the most keys, so they start first. */
    const position first_query = (position)(blocks - 1 - number / spans % blocks) * EDGE;
    at = find_head(s, at, number / spans / blocks);
    const factor left = place_factor(at.query + first_query * s->query.token, s->query.token, 1,
                                     s->queries - first_query, true, thread_id);
    SHARED float *tiles = (SHARED float *)shared->tiles;
    float most = NEGATIVE_INFINITY, total = 0, results[CHUNKS * RESULTS];
#pragma unroll
    for (uint i = 0; i < CHUNKS * RESULTS; i++)
        results[i] = 0;

    const position end = s->is_causal ? min(s->keys, first_query + EDGE) : s->keys;
    for (position first = 0; first < end; first += EDGE) {
#ifdef HAS_MASK
        if (is_hidden(s, mask, at.mask, first_query, EDGE, first, EDGE, shared->scratch, thread_id))
            continue;
#endif
        const factor right = place_factor(at.key + first * s->key.token, s->key.token, 1,
                                          s->keys - first, true, thread_id);
        float products[RESULTS];
        multiply(queries, left, keys, right, s->features, tiles, thread_id, products);
        BARRIER();
#pragma unroll
        for (uint i = 0; i < RESULTS; i++) {
            const uint query = RESULT_ROW(i, thread_id), key = RESULT_COLUMN(i, thread_id);
            tiles[key * PITCH + query] =
                score_of(s, mask, at.mask, first_query + query, first + key, products[i]);
        }
        BARRIER();
        weigh(shared, thread_id, &most, &total);
        add_values(s, values, at.value + first * s->value.token + first_feature, end - first,
                   s->features - first_feature, shared, thread_id, results);
    }

    shared->by_thread[thread_id] = total;
    BARRIER();
    if (thread_id < EDGE) {
        for (uint lane = 1; lane < LANES; lane++)
            total += shared->by_thread[lane * EDGE + thread_id];
        shared->by_query[thread_id] = total = divisor_of(total);
        if (!first_feature && first_query + thread_id < s->queries)
            v_store_f32(log_sums, at.log_sums + (first_query + thread_id) * s->log_sums.token,
                        base_of(most) + v_log_f32(total));
    }
    BARRIER();
#pragma unroll
    for (uint i = 0; i < CHUNKS * RESULTS; i++) {
        const uint row = RESULT_ROW(i % RESULTS, thread_id);
        const position feature =
            first_feature + i / RESULTS * EDGE + RESULT_COLUMN(i % RESULTS, thread_id);
        if (first_query + row < s->queries && feature < s->features)
            STORE(output, at.output + (first_query + row) * s->output.token + feature,
                  results[i] / shared->by_query[row]);
    }
}
#endif
