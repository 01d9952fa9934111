/* nonzero.c: the positions of a mask's true elements. The result's size depends on the values, so
 * the mask is computed at once and scanned here, a stretch at a time, since most masks are sparse.
 */
#include "base/numeric.h"
#include "base/threads.h"
#include "ops/op.h"

enum { STRETCH = 64, SMALLEST_PIECE = 1 << 18, MAX_PIECES = 64 };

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

/* The first true element from `at` on, or `count`. */
static int64_t next_true(const char *mask, int64_t at, int64_t count)
{
    for (int64_t near = ingot_least(at + 4, count); at < near; at++)
        if (mask[at])
            return at;
    while (at + STRETCH <= count && is_all_false(mask + at))
        at += STRETCH;
    while (at < count && !mask[at])
        at++;
    return at;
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
    int64_t position[INGOT_MAX_RANK] = {0};
    int64_t previous = 0;
    for (int64_t n = s->before[piece], from = start_of(s, piece); n < s->before[end]; n++) {
        int64_t at = next_true(s->values, from, s->count);
        position[last] += at - previous;
        for (int d = last; position[d] >= sizes[d]; d--) {
            position[d - 1] += position[d] / sizes[d];
            position[d] %= sizes[d];
        }
        for (int d = 0; d <= last; d++)
            s->out[d * s->before[s->pieces] + n] = position[d];
        previous = at;
        from = at + 1;
    }
}

static void lower_nonzero(ingot_call *c)
{
    const ingot_tensor *mask = &c->args[0].tensor;
    int64_t count = 1;
    for (int d = mask->rank - 1; d >= 0; d--) {
        ingot_require(c, mask->sizes[d] == 1 || mask->strides[d] == count);
        count *= mask->sizes[d];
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
}

const ingot_row ingot_nonzero_rows[] = {
    {.names = "nonzero", .signature = ARGS(TENSOR), .lower = lower_nonzero, .dtypes = ON_BOOL},
    {0},
};
