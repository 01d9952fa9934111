/* nonzero.c: the positions of a mask's true elements. The result's size depends on the values, so
 * the mask is computed at once and scanned here. */
#include "base/numeric.h"
#include "base/threads.h"
#include "ops/range.h"

enum { STRETCH = 64, SMALLEST_PIECE = 1 << 16, MAX_PIECES = 64 };

static bool is_all_false(const char *stretch)
{
    uint64_t any = 0;
    for (size_t at = 0; at < STRETCH; at += sizeof any) {
        uint64_t word;
        memcpy(&word, stretch + at, sizeof word);
        any |= word;
    }
    return !any;
}

/* Bit i says whether element i is true. Every supported processor is little-endian. */
static uint64_t bits_of(const char *stretch)
{
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
    uint64_t bits = 0;
    for (size_t at = 0; at < STRETCH; at += sizeof bits) {
        uint64_t word;
        memcpy(&word, stretch + at, sizeof word);
        word = (((word & low_bits) + low_bits) | word) & ~low_bits;
        bits |= word * 0x0002040810204081 >> 56 << at; /* gathers the top bit of each byte */
    }
    return bits;
}

/* Writes where the true elements from `at` to `end` lie. */
static void find_true(const char *mask, int64_t at, int64_t end, int64_t *out)
{
    for (; at + STRETCH <= end; at += STRETCH)
        for (uint64_t bits = is_all_false(mask + at) ? 0 : bits_of(mask + at); bits;
             bits &= bits - 1)
            *out++ = at + __builtin_ctzll(bits);
    for (; at < end; at++)
        if (mask[at])
            *out++ = at;
}

static int64_t count_true(const char *mask, int64_t count)
{
    int64_t found = 0;
    int64_t at = 0;
    for (; at + STRETCH <= count; at += STRETCH) {
        uint8_t here = 0; /* bytes, so that the loop vectorises */
        for (int i = 0; i < STRETCH; i++)
            here += mask[at + i] != 0;
        found += here;
    }
    for (; at < count; at++)
        found += mask[at] != 0;
    return found;
}

/* The mask in equal pieces, which threads scan side by side. */
typedef struct {
    const ingot_tensor *mask;
    const char *values;
    int64_t count, pieces;
    int64_t before[MAX_PIECES + 1]; /* how many are true before each piece */
    int64_t *out;
} scan;

static int64_t start_of(const scan *s, int64_t piece)
{
    return ingot_least(s->count, piece * ingot_divide_up(s->count, s->pieces));
}

static void count_pieces(void *context, int64_t piece, int64_t end)
{
    scan *s = context;
    for (; piece < end; piece++)
        s->before[piece + 1] =
            count_true(s->values + start_of(s, piece), start_of(s, piece + 1) - start_of(s, piece));
}

static void write_pieces(void *context, int64_t piece, int64_t end)
{
    const scan *s = context;
    const int64_t *sizes = s->mask->sizes;
    int last = s->mask->rank - 1;
    const int64_t found = s->before[s->pieces];
    int64_t *const columns = s->out + last * found;
    int64_t n = s->before[piece];
    const int64_t stop = s->before[end];
    find_true(s->values, start_of(s, piece), start_of(s, end), columns + n);

    int64_t position[INGOT_MAX_RANK] = {0};
    for (int64_t row_start = 0, width = sizes[last]; n < stop && last;) {
        int64_t rows = columns[n] - row_start < 2 * width ? columns[n] - row_start >= width
                                                          : (columns[n] - row_start) / width;
        row_start += rows * width;
        position[last - 1] += rows;
        for (int d = last - 1; position[d] >= sizes[d]; d--) {
            position[d - 1] += position[d] / sizes[d];
            position[d] %= sizes[d];
        }
        const int64_t first = n;
        for (; n < stop && columns[n] - row_start < width; n++)
            columns[n] -= row_start;
        for (int d = 0; d < last; d++)
            for (int64_t i = first, place = position[d]; i < n; i++)
                s->out[d * found + i] = place;
    }
}

static void lower_nonzero(ingot_call *c)
{
    const ingot_tensor *mask = &c->args[0].tensor;
    int64_t count = 1;
    int64_t longest = 1;
    for (int d = mask->rank - 1; d >= 0; d--) {
        ingot_require(c, mask->sizes[d] == 1 || mask->strides[d] == count);
        count *= mask->sizes[d];
        longest = ingot_greatest(longest, mask->sizes[d]);
    }
    if (!ingot_compute_in(c, mask->dtype) || !ingot_require(c, mask->rank > 0 && count > 0))
        return;
    scan s = {.mask = mask,
              .values = ingot_peek(&c->builder, mask),
              .count = count,
              .pieces = ingot_least(MAX_PIECES, ingot_divide_up(count, SMALLEST_PIECE))};
    if (s.values)
        ingot_parallel_for(s.pieces, count_pieces, &s);
    for (int piece = 0; piece < s.pieces; piece++)
        s.before[piece + 1] += s.before[piece];
    int64_t found = s.before[s.pieces];
    /* Stock's result is column-major. */
    ingot_tensor meta = {
        .dtype = INGOT_I64, .rank = 2, .sizes = {found, mask->rank}, .strides = {1, found}};
    ingot_tensor out = ingot_output(c, &meta);
    s.out = found ? ingot_poke(&c->builder, &out) : NULL;
    if (s.out)
        ingot_parallel_for(s.pieces, write_pieces, &s);
    ingot_promise_indices(c, &out, longest);
}

const ingot_row ingot_nonzero_rows[] = {
    {.names = "nonzero", .signature = ARGS(TENSOR), .lower = lower_nonzero, .dtypes = ON_BOOL},
    {0},
};
