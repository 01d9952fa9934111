/* skinny.c: cuts a skinny product into pieces, by its sizes alone. */
#include "backends/cpu/product/skinny.h"

#include <string.h>

#include "backends/cpu/product/vectors.h"
#include "backends/cpu/program.h"
#include "backends/cpu/scratch.h"
#include "base/error.h"
#include "base/numeric.h"
#include "base/threads.h"

enum {
    WANTED_PIECES = 8,
    PIECE_FLOATS = 1 << 19,
    WIDEST_BAND = 4096, /* columns, whose sums stay in the cache while terms are added */
    SHORTEST_PART = 32, /* terms, over which adding up the parts costs little */
    THREAD_FLOATS = 1 << 15,
    LINE_FLOATS = 32,
};

/* One matrix of a batch. Its columns are cut into bands. Where a term's columns are a run, cutting
 * the terms into parts keeps the runs long. */
typedef struct {
    const ingot_isa *isa;
    ingot_skinny_piece whole; /* its sums are scratch: by part, or with one part by worker */
    int64_t band, bands, part, parts;
    ingot_matrices out;
} cutting;

static void copy_sums(const ingot_skinny_piece *piece, const ingot_matrices *out,
                      int64_t first_column)
{
    const int64_t step = out->strides[2];
    for (int v = 0; v < piece->vector_count; v++) {
        const float *from = piece->sums + v * piece->sums_step;
        float *to = (float *)out->data + v * out->strides[1] + first_column * step;
        if (step == 1)
            memcpy(to, from, (size_t)piece->column_count * sizeof *to);
        for (int64_t column = 0; column < piece->column_count && step != 1; column++)
            to[column * step] = from[column];
    }
}

static void run_piece(void *context, int64_t number, int64_t worker)
{
    const cutting *c = context;
    const int64_t part = number / c->bands;
    const int64_t first_term = part * c->part;
    const int64_t first_column = number % c->bands * c->band;
    ingot_skinny_piece piece = c->whole;
    const int64_t plane = piece.vector_count * piece.sums_step;
    piece.vectors += first_term;
    piece.matrix += first_term * piece.term_step + first_column * piece.column_step;
    piece.sums += c->parts > 1 ? part * plane + first_column : worker * plane;
    piece.term_count = ingot_least(c->part, piece.term_count - first_term);
    piece.column_count = ingot_least(c->band, piece.column_count - first_column);
    c->isa->multiply_skinny(&piece);
    if (c->parts == 1)
        copy_sums(&piece, &c->out, first_column);
}

static void cut(cutting *c)
{
    const int64_t terms = c->whole.term_count;
    const int64_t columns = c->whole.column_count;
    int64_t bands = ingot_divide_up(columns, WIDEST_BAND);
    int64_t parts = ingot_least(ingot_divide_up(WANTED_PIECES, bands), terms / SHORTEST_PART);
    if (c->whole.term_step == 1) {
        bands = ingot_round_up(ingot_divide_up(terms * columns, PIECE_FLOATS), WANTED_PIECES);
        parts = 1;
    }
    c->band = ingot_round_up(ingot_divide_up(columns, bands), LINE_FLOATS / 2);
    c->bands = ingot_divide_up(columns, c->band);
    c->part =
        ingot_round_up(ingot_divide_up(terms, ingot_greatest(parts, 1)), INGOT_SKINNY_STREAMS);
    c->parts = ingot_divide_up(terms, c->part);
    c->whole.sums_step =
        ingot_round_up(c->parts > 1 ? columns : c->band, LINE_FLOATS) + LINE_FLOATS;
}

static ingot_matrices transposed(ingot_matrices m)
{
    return (ingot_matrices){m.data, {m.strides[0], m.strides[2], m.strides[1]}};
}

static float *row_of(const ingot_matrices *m, int64_t batch, int64_t row)
{
    return (float *)m->data + batch * m->strides[0] + row * m->strides[1];
}

static void add_up_parts(const cutting *c)
{
    const ingot_skinny_piece *w = &c->whole;
    for (int64_t row = w->vector_count; row < c->parts * w->vector_count; row++) {
        float *total = w->sums + row % w->vector_count * w->sums_step;
        const float *more = w->sums + row * w->sums_step;
        for (int64_t column = 0; column < w->column_count; column += 4)
            *(quad *)(total + column) += *(const quad *)(more + column);
    }
    copy_sums(w, &c->out, 0);
}

ingot_error *ingot_multiply_skinny(const ingot_isa *isa, const ingot_gemm *gemm)
{
    ingot_gemm g = *gemm;
    if (g.n < g.m)
        g = (ingot_gemm){g.dtype,         g.batch,        g.n, g.m, g.k, transposed(g.out),
                         transposed(g.b), transposed(g.a)};
    cutting c = {.isa = isa,
                 .whole = {.vector_count = (int)g.m,
                           .vector_step = ingot_round_up(g.k, LINE_FLOATS),
                           .term_count = g.k,
                           .term_step = g.b.strides[1],
                           .column_count = g.n,
                           .column_step = g.b.strides[2]},
                 .out = g.out};
    cut(&c);
    const int64_t pieces = c.parts * c.bands;
    const int64_t threads = ingot_least(ingot_least(ingot_thread_count(), pieces),
                                        ingot_divide_up(g.k * g.n, THREAD_FLOATS));
    const int64_t planes = c.parts > 1 ? c.parts : threads;
    float *vectors = ingot_cpu_scratch(
        (size_t)(g.m * (c.whole.vector_step + planes * c.whole.sums_step)) * sizeof *vectors);
    if (!vectors)
        return ingot_error_no_memory();
    c.whole.vectors = vectors;
    c.whole.sums = vectors + g.m * c.whole.vector_step;
    for (int64_t batch = 0; batch < g.batch; batch++) {
        for (int v = 0; v < g.m; v++) {
            const float *from = row_of(&g.a, batch, v);
            for (int64_t t = 0; t < g.k; t++)
                vectors[v * c.whole.vector_step + t] = from[t * g.a.strides[2]];
        }
        c.whole.matrix = row_of(&g.b, batch, 0);
        c.out.data = row_of(&g.out, batch, 0);
        ingot_spread(pieces, threads, run_piece, &c);
        if (c.parts > 1)
            add_up_parts(&c);
    }
    return NULL;
}
