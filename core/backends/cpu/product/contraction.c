/* contraction.c: chooses which factor is packed, and shares the pieces between threads. */
#include <stdlib.h>

#include "backends/cpu/product/piece.h"
#include "backends/cpu/program.h"
#include "backends/cpu/scratch.h"
#include "base/error.h"
#include "base/numeric.h"
#include "base/threads.h"

enum {
    THREAD_WORK = 1 << 18, /* multiply-adds that are worth waking a thread for */
    TURNS = 4,             /* pieces for each thread, so that they end together */
    LONG_PIECE = 384,      /* rows, over which packing the same columns again costs little */
    MOST_PANELS = 64,
    USUAL_DEPTH = 384,
    SHALLOW_DEPTH = 64,
    FEW_ROWS = 24,
};

void ingot_index_offsets(const ingot_index_set *set, int operand, int64_t first, int count,
                         int64_t *out)
{
    if (!set->rank) {
        *out = 0;
        return;
    }
    const int last = set->rank - 1;
    int64_t at[INGOT_MAX_INDEX_RANK];
    for (int d = last; d > 0; first /= set->dims[d--].size)
        at[d] = first % set->dims[d].size;
    at[0] = first;
    for (const int64_t *end = out + count; out < end;) {
        int64_t offset = 0;
        for (int d = 0; d <= last; d++)
            offset += at[d] * set->dims[d].strides[operand];
        const int64_t stride = set->dims[last].strides[operand];
        for (int64_t left = ingot_least(set->dims[last].size - at[last], end - out); left;
             left--, offset += stride)
            *out++ = offset;
        at[last] = 0;
        for (int d = last - 1; d >= 0 && ++at[d] == set->dims[d].size; d--)
            at[d] = 0;
    }
}

static int64_t size_of(const ingot_index_set *set)
{
    int64_t size = 1;
    for (int d = 0; d < set->rank; d++)
        size *= set->dims[d].size;
    return size;
}

/* How many of the index's values in a row are neighbours in an operand. */
static int64_t run_of(const ingot_index_set *set, int operand)
{
    int64_t run = 1;
    for (int d = set->rank - 1; d >= 0 && set->dims[d].strides[operand] == run; d--)
        run *= set->dims[d].size;
    return run;
}

static void follow_memory(ingot_index_set *set, int operand)
{
    for (int d = 1; d < set->rank; d++) {
        ingot_extent *dim = &set->dims[d];
        for (; dim > set->dims && llabs(dim[-1].strides[operand]) < llabs(dim->strides[operand]);
             dim--) {
            ingot_extent outer = *dim;
            *dim = dim[-1];
            dim[-1] = outer;
        }
    }
}

static void exchange_factors(ingot_index_set *set)
{
    for (ingot_extent *dim = set->dims; dim < set->dims + set->rank; dim++) {
        int64_t left = dim->strides[INGOT_LEFT];
        dim->strides[INGOT_LEFT] = dim->strides[INGOT_RIGHT];
        dim->strides[INGOT_RIGHT] = left;
    }
}

static ingot_contraction transposed(const ingot_contraction *c)
{
    ingot_contraction other = {c->sums,  c->right,   c->left, c->bias,
                               c->batch, c->columns, c->rows, c->terms};
    exchange_factors(&other.batch);
    exchange_factors(&other.rows);
    exchange_factors(&other.columns);
    exchange_factors(&other.terms);
    return other;
}

typedef struct {
    ingot_contraction whole;
    int64_t rows, columns, terms;
    int depth;
    double cycles; /* roughly */

    int64_t piece_rows, piece_columns, row_pieces, column_pieces, piece_count;
    bool packs_left;
    ingot_piece_scratch *scratch; /* by thread */
    const ingot_isa *isa;
    void (*multiply)(const ingot_piece *);
} schedule;

/* The share of an index's groups of `length` values that are runs. */
static double share_of_runs(const ingot_index_set *set, int operand, int64_t length)
{
    int64_t run = run_of(set, operand);
    if (run % length == 0 || (run > 1 && run == size_of(set)))
        return 1;
    return (double)ingot_greatest(run - length + 1, 0) / (double)run;
}

/* Terms that lie a page apart would each take a place in the same set of the cache. */
static bool packs_left(const schedule *s)
{
    enum { FAR = 256 };
    const ingot_index_set *terms = &s->whole.terms;
    return terms->rank && llabs(terms->dims[terms->rank - 1].strides[INGOT_LEFT]) >= FAR &&
           s->columns > s->isa->lanes;
}

static void prepare(schedule *s, const ingot_isa *isa, ingot_contraction c)
{
    follow_memory(&c.rows, INGOT_SUMS);
    follow_memory(&c.columns, INGOT_SUMS);
    bool copies_right = run_of(&c.columns, INGOT_RIGHT) > 1;
    follow_memory(&c.terms, copies_right ? INGOT_LEFT : INGOT_RIGHT);
    s->whole = c;
    s->isa = isa;
    s->rows = size_of(&c.rows);
    s->columns = size_of(&c.columns);
    s->terms = size_of(&c.terms);
    s->packs_left = packs_left(s);

    /* Sums that are stored one by one are stored seldom. With few rows, the time goes into reading
     * the right factor, which is quickest in long runs. */
    double direct = share_of_runs(&c.columns, INGOT_SUMS, isa->tile_columns);
    int64_t depth = direct < 0.75 ? INGOT_PIECE_TERMS : USUAL_DEPTH;
    if (s->packs_left && s->columns > USUAL_DEPTH / 2)
        depth /= 2; /* so that a piece is wider, and packs the same rows less often */
    if (s->rows <= FEW_ROWS && run_of(&c.columns, INGOT_RIGHT) > USUAL_DEPTH)
        depth = SHALLOW_DEPTH;
    int64_t blocks = ingot_divide_up(s->terms, depth);
    s->depth = (int)ingot_divide_up(ingot_divide_up(s->terms, blocks), 4) * 4;

    double copied = share_of_runs(&c.columns, INGOT_RIGHT, 4);
    double turned = share_of_runs(&c.terms, INGOT_RIGHT, 4);
    double packing = 0.25 * copied + (1 - copied) * (0.5 * turned + 1.2 * (1 - turned));
    double vectors = (double)ingot_divide_up(s->columns, isa->lanes);
    double multiplying = (vectors + (vectors == 1 ? 0.4 : 0)) * (isa->lanes == 16 ? 0.75 : 0.5);
    double rows = (double)s->rows;
    double columns = (double)s->columns;
    s->cycles = (double)s->terms * (rows * multiplying + columns * packing) +
                (double)blocks * rows * columns * 2 * (1 - direct);
}

static int64_t cut(schedule *s, int64_t threads)
{
    const int64_t batch = size_of(&s->whole.batch);
    const int64_t width = s->isa->tile_columns;
    s->multiply = s->isa->multiply;
    const int64_t wanted = ingot_divide_up(threads > 1 ? threads * TURNS : 1, batch);

    const int64_t panels = ingot_divide_up(s->columns, width);
    int64_t widest = ingot_least(INGOT_PIECE_COLUMNS, INGOT_PACKED_FLOATS / s->depth) / width;
    int64_t across = ingot_divide_up(panels, ingot_least(widest, MOST_PANELS));
    int64_t down = ingot_least(ingot_divide_up(wanted, across), s->rows / LONG_PIECE);
    down = ingot_greatest(down, 1);
    across = ingot_greatest(across, ingot_least(ingot_divide_up(wanted, down), panels));
    if (batch * across * down < threads * TURNS)
        down = ingot_divide_up(down, threads / ingot_common_divisor(threads, batch * across)) *
               (threads / ingot_common_divisor(threads, batch * across));

    s->piece_columns = ingot_divide_up(panels, across) * width;
    s->piece_rows = ingot_divide_up(s->rows, down * INGOT_TILE_ROWS) * INGOT_TILE_ROWS;
    s->column_pieces = ingot_divide_up(s->columns, s->piece_columns);
    s->row_pieces = ingot_divide_up(s->rows, s->piece_rows);
    s->piece_count = batch * s->column_pieces * s->row_pieces;
    return ingot_least(threads, s->piece_count);
}

static bool is_lanewise(const ingot_contraction *c)
{
    bool is_run = c->batch.rank == 1 && !c->columns.rank;
    for (int o = 0; o < (c->bias ? INGOT_CONTRACTION_OPERANDS : INGOT_BIAS); o++)
        is_run &= c->batch.dims[0].strides[o] == 1;
    for (int d = 0; d < c->rows.rank; d++)
        is_run &= !c->rows.dims[d].strides[INGOT_BIAS];
    return is_run;
}

static int64_t cut_lanewise(schedule *s, int64_t threads)
{
    s->multiply = s->isa->multiply_lanewise;
    s->depth = SHALLOW_DEPTH; /* so that the rows find the same terms in the cache */
    s->piece_rows = ingot_least(ingot_divide_up(s->rows, threads), INGOT_PIECE_COLUMNS);
    s->piece_columns = s->column_pieces = 1;
    s->piece_count = s->row_pieces = ingot_divide_up(s->rows, s->piece_rows);
    return ingot_least(threads, s->piece_count);
}

static void run_piece(void *context, int64_t number, int64_t worker)
{
    const schedule *s = context;
    int64_t first_column = number % s->column_pieces * s->piece_columns;
    int64_t first_row = number / s->column_pieces % s->row_pieces * s->piece_rows;
    s->multiply(
        &(ingot_piece){.whole = &s->whole,
                       .batch = number / s->column_pieces / s->row_pieces,
                       .first_row = first_row,
                       .end_row = ingot_least(first_row + s->piece_rows, s->rows),
                       .first_column = first_column,
                       .columns = (int)ingot_least(s->piece_columns, s->columns - first_column),
                       .term_count = s->terms,
                       .depth = s->depth,
                       .packs_left = s->packs_left,
                       .scratch = s->scratch + worker});
}

ingot_error *ingot_contract(const ingot_contraction *contraction)
{
    return ingot_contract_on(ingot_isa_detect(), contraction);
}

/* The cheaper way round, which it makes in `both`. */
static schedule *choose(const ingot_isa *isa, const ingot_contraction *contraction, schedule *both)
{
    prepare(&both[0], isa, *contraction);
    if (is_lanewise(contraction))
        return both;
    prepare(&both[1], isa, transposed(contraction));
    return &both[both[1].cycles < both[0].cycles];
}

ingot_error *ingot_contract_on(const ingot_isa *isa, const ingot_contraction *contraction)
{
    schedule both[2];
    schedule *s = choose(isa, contraction, both);
    double work =
        (double)size_of(&s->whole.batch) * (double)s->rows * (double)s->columns * (double)s->terms;
    int64_t threads = work >= 2 * THREAD_WORK ? ingot_thread_count() : 1;
    threads = (is_lanewise(contraction) ? cut_lanewise : cut)(s, threads);
    s->scratch = ingot_cpu_scratch((size_t)threads * sizeof *s->scratch);
    if (!s->scratch)
        return ingot_error_no_memory();
    ingot_spread(s->piece_count, threads, run_piece, s);
    return NULL;
}

void ingot_contract_alone(const ingot_contraction *contraction, ingot_piece_scratch *scratch)
{
    schedule both[2];
    schedule *s = choose(ingot_isa_detect(), contraction, both);
    (is_lanewise(contraction) ? cut_lanewise : cut)(s, 1);
    s->scratch = scratch;
    ingot_spread(s->piece_count, 1, run_piece, s);
}

ingot_contraction ingot_contraction_of(const ingot_gemm *gemm)
{
    const int64_t *out = gemm->out.strides;
    const int64_t *a = gemm->a.strides;
    const int64_t *b = gemm->b.strides;
    ingot_contraction c = {.sums = gemm->out.data, .left = gemm->a.data, .right = gemm->b.data};
    ingot_index_set_add(&c.batch, (ingot_extent){gemm->batch, {out[0], a[0], b[0]}});
    ingot_index_set_add(&c.rows, (ingot_extent){gemm->m, {out[1], a[1], 0}});
    ingot_index_set_add(&c.columns, (ingot_extent){gemm->n, {out[2], 0, b[2]}});
    ingot_index_set_add(&c.terms, (ingot_extent){gemm->k, {0, a[2], b[1]}});
    return c;
}
