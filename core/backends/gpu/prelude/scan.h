/* scan.h: each lane folds its chunk, the lanes share those, and each then goes through its chunk
 * again. Stock adds and multiplies floats in double precision, so these keep two floats and an
 * exponent.
 *
 * The generator defines `element`, LOAD, STORE, LOAD_PART, STORE_PART and the fold's name, and
 * perhaps IS_INTEGER, GIVES_TOTALS and HAS_TOTALS. */

/* The fold of some adjacent elements. A float sum or product is (high + low) * 2^tag. A log-sum is
 * high + log(1 + low). An extreme is `high`, at the index `tag`. */
typedef struct {
    element high, low;
    long tag;
} partial;

FUNCTION partial make_partial(element high, element low, long tag)
{
    const partial made = {high, low, tag};
    return made;
}

#ifdef USES_F64
#define REAL(name) v_##name##_f64
#define FRACTION_UNIT (1L << 52)
#define BIAS 1023
#define LARGE 0x1p1016
#else
#define REAL(name) v_##name##_f32
#define FRACTION_UNIT (1 << 23)
#define BIAS 127
#define LARGE INGOT_SCAN_LARGE
#endif
#define TWO_TO(exponent) REAL(from_bits)((BIAS + (exponent)) * FRACTION_UNIT)
#define UNBOUNDED TWO_TO(BIAS + 1)

#if defined(SCAN_MAX) || defined(SCAN_MIN)
#define NOTHING make_partial(0, 0, -1)
#define SINGLE(x, index) make_partial(x, 0, (long)(index))
#define FINISHED(p) (p).high

FUNCTION partial join(partial a, partial b)
{
#ifdef SCAN_MAX
    const bool is_as_good = b.high >= a.high;
#else
    const bool is_as_good = b.high <= a.high;
#endif
    const bool wins = b.tag >= 0 && (a.tag < 0 || is_as_good || b.high != b.high);
    return make_partial(wins ? b.high : a.high, 0, wins ? b.tag : a.tag);
}

#elif defined(SCAN_LOG_SUM)
#define NOTHING make_partial(-UNBOUNDED, 0, 0)
#define SINGLE(x, index) make_partial(x, 0, 0)
#define FINISHED(p) ((p).high + REAL(log1p)((p).low))

FUNCTION partial join(partial a, partial b)
{
    const bool is_later = b.high > a.high;
    const element share = a.high == b.high ? (element)1 : REAL(exp)(-fabs(a.high - b.high));
    return make_partial(REAL(max)(a.high, b.high),
                        is_later ? b.low + share * (1 + a.low) : a.low + share * (1 + b.low), 0);
}

#else
#ifdef SCAN_PRODUCT
#define NOTHING make_partial(1, 0, 0)
#else
#define NOTHING make_partial(0, 0, 0)
#endif

#if defined(IS_INTEGER) || defined(SCAN_ROUNDED_SUM)
#define SINGLE(x, index) make_partial(x, 0, 0)
#define FINISHED(p) (p).high

FUNCTION partial join(partial a, partial b)
{
#if !defined(IS_INTEGER)
    return make_partial(a.high + b.high, 0, 0);
#elif defined(SCAN_PRODUCT)
    return make_partial((element)((ulong)a.high * (ulong)b.high), 0, 0);
#else
    return make_partial((element)((ulong)a.high + (ulong)b.high), 0, 0);
#endif
}

#else
#define FINISHED(p) times_two_to((p).high, (p).tag)

FUNCTION element times_two_to(element x, long exponent)
{
    const int whole = (int)v_max_i64(v_min_i64(exponent, 2 * BIAS - 2), 2 - 2 * BIAS),
              part = whole / 2;
    return x * TWO_TO(part) * TWO_TO(whole - part);
}

FUNCTION bool is_bounded(element x)
{
    return fabs(x) < UNBOUNDED;
}

FUNCTION partial with_tag(partial p, long tag)
{
    return make_partial(times_two_to(p.high, p.tag - tag), times_two_to(p.low, p.tag - tag), tag);
}

/* `rest` is what rounding took from `rounded`. */
FUNCTION partial balanced(element rounded, element rest, long tag)
{
    if (!is_bounded(rounded) || rest == 0)
        return make_partial(rounded, 0, tag);
    const element high = rounded + rest;
    return make_partial(high, rest - (high - rounded), tag);
}

#ifdef SCAN_PRODUCT
#define SINGLE(x, index) normalised(make_partial(x, 0, 0))

FUNCTION partial normalised(partial p)
{
    const int exponent = (int)(REAL(to_bits)(fabs(p.high)) / FRACTION_UNIT) - BIAS;
    return with_tag(p, p.tag + (p.high != 0 && is_bounded(p.high) ? exponent : 0));
}

FUNCTION partial join(partial a, partial b)
{
    const element product = a.high * b.high;
    const element rest =
        fma(a.high, b.high, -product) + (a.high * b.low + a.low * (b.high + b.low));
    return normalised(balanced(product, rest, a.tag + b.tag));
}

#else
#define SINGLE(x, index) make_partial(x, 0, 0)

FUNCTION long safe_tag(partial p)
{
    return p.tag + (fabs(p.high) > LARGE && is_bounded(p.high) ? INGOT_SCAN_SCALING : 0);
}

FUNCTION partial join(partial a, partial b)
{
    const long tag = v_max_i64(safe_tag(a), safe_tag(b));
    if (tag != a.tag || tag != b.tag) {
        a = with_tag(a, tag);
        b = with_tag(b, tag);
    }
    const element sum = a.high + b.high, from_b = sum - a.high;
    return balanced(sum, (a.high - (sum - from_b)) + (b.high - from_b) + (a.low + b.low), tag);
}
#endif
#endif
#endif

typedef struct {
    element highs[GROUP], lows[GROUP];
    long tags[GROUP];
} workspace;

FUNCTION partial shared_partial(const SHARED workspace *shared, uint thread_id)
{
    return make_partial(shared->highs[thread_id], shared->lows[thread_id], shared->tags[thread_id]);
}

FUNCTION void share_partial(SHARED workspace *shared, uint thread_id, partial p)
{
    BARRIER();
    shared->highs[thread_id] = p.high;
    shared->lows[thread_id] = p.low;
    shared->tags[thread_id] = p.tag;
    BARRIER();
}

/* Leaves in each thread's place the fold of its span's lanes up to its own. */
FUNCTION void scan_lanes(SHARED workspace *shared, uint thread_id, uint lanes, partial own)
{
    for (uint distance = 1; distance < lanes; distance *= 2) {
        share_partial(shared, thread_id, own);
        if ((thread_id & (lanes - 1)) >= distance)
            own = join(shared_partial(shared, thread_id - distance), own);
    }
    share_partial(shared, thread_id, own);
}

/* With GIVES_TOTALS, `values` and `indices` are the two memories of the spans' totals. */
FUNCTION void scan(const PRIVATE ingot_scan_sizes *s, GLOBAL uchar *values, position values_at,
                   GLOBAL uchar *indices, position indices_at, const GLOBAL uchar *input,
                   position input_at, const GLOBAL uchar *parts, position parts_at,
                   const GLOBAL uchar *tags, position tags_at, SHARED workspace *shared, uint group,
                   uint thread_id)
{
    const uint lanes = (uint)s->lanes, lane = thread_id & (lanes - 1);
    const uint last_lane = thread_id | (lanes - 1);
    const position number = (position)group * (GROUP / lanes) + thread_id / lanes;
    const position spans = (s->rows.length - 1) / s->span + 1, row = number / spans;
    const position first = number % spans * s->span;
    const position end = row < s->rows.count ? min(first + s->span, s->rows.length) : 0;
    input_at += INGOT_ROW_START(s->rows, input, row);

    partial before = NOTHING;
#ifdef HAS_TOTALS
    if (end && lane < number % spans) {
        const position total = row * spans + lane;
        before = make_partial(LOAD_PART(parts, parts_at + 2 * total),
                              LOAD_PART(parts, parts_at + 2 * total + 1),
                              v_load_i64(tags, tags_at + total));
    }
    scan_lanes(shared, thread_id, lanes, before);
    before = shared_partial(shared, last_lane);
#endif
    for (position done = 0; done < s->span; done += lanes * s->chunk) {
        const position start = first + done + lane * s->chunk, stop = min(start + s->chunk, end);
        partial own = NOTHING;
        /* A lone lane's chunk is its whole row. */
        for (position i = start; i < stop && lanes > 1; i++)
            own = join(own, SINGLE(LOAD(input, input_at + i * s->rows.input.along), i));
        scan_lanes(shared, thread_id, lanes, own);
#ifndef GIVES_TOTALS
        const position to = INGOT_ROW_START(s->rows, output, row);
        own = before;
        if (lane)
            own = join(own, shared_partial(shared, thread_id - 1));
        for (position i = start; i < stop; i++) {
            own = join(own, SINGLE(LOAD(input, input_at + i * s->rows.input.along), i));
            STORE(values, values_at + to + i * s->rows.output.along, FINISHED(own));
#if defined(SCAN_MAX) || defined(SCAN_MIN)
            v_store_i64(indices, indices_at + to + i * s->rows.output.along, own.tag);
#endif
        }
#endif
        before = join(before, shared_partial(shared, last_lane));
    }
#ifdef GIVES_TOTALS
    if (end && !lane) {
        STORE_PART(values, values_at + 2 * number, before.high);
        STORE_PART(values, values_at + 2 * number + 1, before.low);
        v_store_i64(indices, indices_at + number, before.tag);
    }
#endif
}
