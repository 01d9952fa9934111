/* skinny_kernels.h: computes a piece of a skinny product. It is built for each instruction set. */
#include <string.h>

#include "backends/cpu/product/pack.h"
#include "backends/cpu/product/skinny.h"

enum {
    STREAMS = INGOT_SKINNY_STREAMS,
    GROUP = TILE_WIDTH, /* vectors that have registers at a time */
    FLOATS_AHEAD = 256,
    LINE_FLOATS = 16,
};

/* One line of the matrix from each stream, and a group of vectors. */
typedef struct {
    const float *lines[STREAMS];
    int64_t places[STREAMS]; /* of the lines, along the matrix */
    const float *vectors;
    float *sums;
} skinny_round;

V_INLINE vf32 load_ahead(const float *line, int64_t at, int lanes)
{
    if (V_LANES == LINE_FLOATS || at % LINE_FLOATS == 0)
        __builtin_prefetch(line + at + FLOATS_AHEAD, 0, 2);
    return v_load_f32(line + at, 1, lanes);
}

V_INLINE void add_dots(const ingot_skinny_piece *p, const skinny_round *r, const int count,
                       int64_t at, int lanes, vf32 (*sums)[STREAMS])
{
    vf32 lines[STREAMS];
    UNROLLED for (int s = 0; s < STREAMS; s++) lines[s] = load_ahead(r->lines[s], at, lanes);
    UNROLLED for (int v = 0; v < count; v++)
    {
        const vf32 x = v_load_f32(r->vectors + v * p->vector_step + at, 1, lanes);
        UNROLLED for (int s = 0; s < STREAMS; s++)
        {
            const vf32 sum = v_fma_f32(x, lines[s], sums[v][s]);
            sums[v][s] =
                lanes == V_LANES ? sum : v_where_f32(v_lanes_below(lanes), sum, sums[v][s]);
        }
    }
}

/* The lines are columns. */
V_INLINE void multiply_columns(const ingot_skinny_piece *p, const skinny_round *r, const int count)
{
    vf32 sums[GROUP][STREAMS];
    UNROLLED for (int v = 0; v < count; v++)
    {
        UNROLLED for (int s = 0; s < STREAMS; s++) sums[v][s] = v_splat_f32(0);
    }
    int64_t at = 0;
    for (; at + V_LANES <= p->term_count; at += V_LANES)
        add_dots(p, r, count, at, V_LANES, sums);
    if (at < p->term_count)
        add_dots(p, r, count, at, (int)(p->term_count - at) & (V_LANES - 1), sums);
    UNROLLED for (int v = 0; v < count; v++)
    {
        UNROLLED for (int s = 0; s < STREAMS; s++)
        {
            r->sums[v * p->sums_step + r->places[s]] = v_first_f32(v_fold_add_f32(sums[v][s]));
        }
    }
}

V_INLINE void add_multiples(const skinny_round *r, int64_t sums_step, const int count,
                            const int streams, int64_t at, int lanes, vf32 (*factors)[STREAMS])
{
    vf32 lines[STREAMS];
    UNROLLED for (int s = 0; s < streams; s++) lines[s] = load_ahead(r->lines[s], at, lanes);
    UNROLLED for (int v = 0; v < count; v++)
    {
        float *place = r->sums + v * sums_step + at;
        vf32 sum = v_load_f32(place, 1, lanes);
        UNROLLED for (int s = 0; s < streams; s++) sum = v_fma_f32(factors[v][s], lines[s], sum);
        v_store_f32(place, 1, lanes, sum);
    }
}

/* The lines are terms. `r` is a copy, which no store can change. */
V_INLINE void multiply_terms(const ingot_skinny_piece *p, const skinny_round r, const int count,
                             const int streams)
{
    vf32 factors[GROUP][STREAMS];
    UNROLLED for (int v = 0; v < count; v++)
    {
        UNROLLED for (int s = 0; s < streams; s++)
        {
            factors[v][s] = v_splat_f32(r.vectors[v * p->vector_step + r.places[s]]);
        }
    }
    const int64_t columns = p->column_count;
    const int64_t step = p->sums_step;
    int64_t at = 0;
    for (; at + V_LANES <= columns; at += V_LANES)
        add_multiples(&r, step, count, streams, at, V_LANES, factors);
    if (at < columns)
        add_multiples(&r, step, count, streams, at, (int)(columns - at) & (V_LANES - 1), factors);
}

V_INLINE void multiply_group(const ingot_skinny_piece *p, const skinny_round *r, const int count)
{
    if (p->term_step == 1)
        multiply_columns(p, r, count);
    else
        multiply_terms(p, *r, count, STREAMS);
}

static void multiply_round(const ingot_skinny_piece *p, skinny_round r)
{
    for (int left = p->vector_count; left > 0; left -= GROUP) {
        if (left >= GROUP)
            multiply_group(p, &r, GROUP);
        else if (left == 1)
            multiply_group(p, &r, 1);
        else if (left == 2)
            multiply_group(p, &r, 2);
        else
            multiply_group(p, &r, GROUP - 1);
        r.vectors += GROUP * p->vector_step;
        r.sums += GROUP * p->sums_step;
    }
}

static void multiply_skinny_piece(const ingot_skinny_piece *p)
{
    const bool by_columns = p->term_step == 1;
    const int64_t lines = by_columns ? p->column_count : p->term_count;
    const int64_t line_step = by_columns ? p->column_step : p->term_step;
    for (int v = 0; v < p->vector_count && !by_columns; v++)
        memset(p->sums + v * p->sums_step, 0, (size_t)p->column_count * sizeof *p->sums);

    /* A column may be computed twice, but a term that is left over is added by itself. */
    const int64_t rounds = by_columns ? ingot_divide_up(lines, STREAMS) : lines / STREAMS;
    skinny_round r = {.vectors = p->vectors, .sums = p->sums};
    for (int64_t round = 0; round < rounds; round++) {
        for (int s = 0; s < STREAMS; s++) {
            r.places[s] = ingot_least(s * rounds + round, lines - 1);
            r.lines[s] = p->matrix + r.places[s] * line_step;
        }
        multiply_round(p, r);
    }
    for (int64_t term = rounds * STREAMS; term < lines; term++)
        for (int v = 0; v < p->vector_count; v++)
            multiply_terms(p,
                           (skinny_round){.lines = {p->matrix + term * line_step},
                                          .places = {term},
                                          .vectors = p->vectors + v * p->vector_step,
                                          .sums = p->sums + v * p->sums_step},
                           1, 1);
}
