/* pack.h: copies a block of a factor into the order in which tiles read it. */
#ifndef INGOT_PACK_H
#define INGOT_PACK_H

#include <string.h>

#include "backends/cpu/product/piece.h"
#include "backends/cpu/product/vectors.h"
#include "base/numeric.h"

/* A tile's sums, one row of the panel and one element fill the registers. */
#if defined(V_AVX512) || defined(V_NEON)
#define TILE_WIDTH 4
#else
#define TILE_WIDTH 2
#endif
enum { TILE_COLUMNS = TILE_WIDTH * V_LANES };

static bool is_run(const int64_t *offsets, int count)
{
    bool found = true;
    for (int i = 1; i < count; i++)
        found &= offsets[i] == offsets[0] + i;
    return found;
}

/* What is packed: to[term * width + lane] = from[terms[term] + lanes[lane]]. */
typedef struct {
    const float *from;
    const int64_t *terms;
    int depth, width;
} packing;

/* Sixteen terms at a time, so that the lines written are whole before they leave the cache. */
static void pack_by_quads(packing p, const int64_t *lanes, int count, float *to)
{
    enum { SPAN = 16, AHEAD = 2 * SPAN };
    const int quads = count / 4;
    unsigned runs = 0;
    for (int64_t q = 0; q < quads; q++)
        runs |= (unsigned)is_run(lanes + 4 * q, 4) << q;
    for (int64_t start = 0; start < p.depth; start += SPAN) {
        const int64_t end = ingot_least(start + SPAN, p.depth);
        unsigned term_runs = 0;
        for (int64_t t = start; t + 4 <= end; t += 4)
            term_runs |= (unsigned)is_run(p.terms + t, 4) << (t - start);
        if (runs == (1U << quads) - 1) {
            for (int64_t t = start; t < end; t++) {
                const float *from = p.from + p.terms[t];
                __builtin_prefetch(p.from + p.terms[ingot_least(t + 8, p.depth - 1)] + lanes[0]);
                for (int64_t q = 0; q < quads; q++)
                    *(quad *)(to + t * p.width + 4 * q) = *(const quad *)(from + lanes[4 * q]);
            }
        }
        for (int64_t q = 0; q < quads && runs != (1U << quads) - 1; q++) {
            const int64_t *at = lanes + 4 * q;
            for (int lane = 0; lane < 4 && start + AHEAD < p.depth; lane++)
                __builtin_prefetch(p.from + p.terms[start + AHEAD] + at[lane]);
            if (term_runs == 0x1111 && !(runs >> q & 1)) {
                UNROLLED for (int64_t t = start; t < start + SPAN; t += 4)
                    transpose_quads(p.from + p.terms[t], at, to + t * p.width + 4 * q, p.width);
                continue;
            }
            for (int64_t t = start; t < end; t++) {
                const float *from = p.from + p.terms[t];
                float *place = to + t * p.width + 4 * q;
                if (runs >> q & 1) {
                    *(quad *)place = *(const quad *)(from + at[0]);
                } else if (term_runs >> (t - start) & 1) {
                    transpose_quads(from, at, place, p.width);
                    t += 3;
                } else {
                    *(quad *)place = (quad){from[at[0]], from[at[1]], from[at[2]], from[at[3]]};
                }
            }
        }
        for (int lane = 4 * quads; lane < count; lane++)
            for (int64_t t = start; t < end; t++)
                to[t * p.width + lane] = p.from[p.terms[t] + lanes[lane]];
    }
}

/* Lanes that are left over hold zeros, since stale ones could be denormal and slow. */
static void pack_right(const ingot_piece *piece, const float *right, int depth)
{
    ingot_piece_scratch *s = piece->scratch;
    const int64_t *lanes = s->right_columns;
    int64_t done = is_run(lanes, piece->columns) ? piece->columns / TILE_COLUMNS * TILE_COLUMNS : 0;
    for (int64_t t = 0; t < depth && done; t++) {
        const float *from = right + s->right_terms[t] + lanes[0];
        const float *later = right + s->right_terms[ingot_least(t + 4, depth - 1)] + lanes[0];
        for (int64_t column = 0; column < ingot_least(done, 256); column += 16)
            __builtin_prefetch(later + column);
        for (int64_t column = 0; column < done; column += TILE_COLUMNS)
            memcpy(s->right + column * depth + t * TILE_COLUMNS, from + column,
                   TILE_COLUMNS * sizeof(float));
    }
    for (; done < piece->columns; done += TILE_COLUMNS) {
        int count = (int)ingot_least(TILE_COLUMNS, piece->columns - done);
        int width = (int)ingot_divide_up(count, V_LANES) * V_LANES;
        float *panel = s->right + done * depth;
        for (int64_t t = 1; t <= depth && count < width; t++)
            *(loose_vf32 *)(panel + t * width - V_LANES) = v_splat_f32(0);
        pack_by_quads((packing){right, s->right_terms, depth, width}, lanes + done, count, panel);
    }
}

#endif
