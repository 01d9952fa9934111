/* lanewise.h: computes rows of a contraction that has no columns, and whose batch is a run in every
 * operand. It is built for each instruction set. */
#include "backends/cpu/product/piece.h"
#include "backends/cpu/product/vectors.h"
#include "base/numeric.h"

typedef struct {
    const float *left, *right;
    const ingot_piece_scratch *tables;
    int depth;
    float *sums;
    const float *start; /* may be NULL */
} lanewise_row;

V_INLINE void multiply_lanes(const lanewise_row *row, int64_t at, const int width, int lanes)
{
    vf32 sums[4];
    UNROLLED for (int v = 0; v < width; v++) sums[v] = v_splat_f32(0);
    for (int t = 0; t < row->depth; t++) {
        const float *left = row->left + row->tables->left_terms[t] + at;
        const float *right = row->right + row->tables->right_terms[t] + at;
        UNROLLED for (int v = 0; v < width; v++, left += V_LANES, right += V_LANES)
        {
            sums[v] = v_fma_f32(v_load_f32(left, 1, lanes), v_load_f32(right, 1, lanes), sums[v]);
        }
    }
    UNROLLED for (int v = 0; v < width; v++, at += V_LANES)
    {
        if (row->start)
            sums[v] += v_load_f32(row->start + at, 1, lanes);
        v_store_f32(row->sums + at, 1, lanes, sums[v]);
    }
}

static void multiply_lanewise(const ingot_piece *piece)
{
    const ingot_contraction *c = piece->whole;
    ingot_piece_scratch *s = piece->scratch;
    const int64_t batch = c->batch.dims[0].size;
    const int count = (int)(piece->end_row - piece->first_row);
    ingot_index_offsets(&c->rows, INGOT_LEFT, piece->first_row, count, s->right_columns);
    ingot_index_offsets(&c->rows, INGOT_SUMS, piece->first_row, count, s->sum_columns);
    for (int64_t first = 0; first < piece->term_count; first += piece->depth) {
        int depth = (int)ingot_least(piece->depth, piece->term_count - first);
        ingot_index_offsets(&c->terms, INGOT_LEFT, first, depth, s->left_terms);
        ingot_index_offsets(&c->terms, INGOT_RIGHT, first, depth, s->right_terms);
        for (int r = 0; r < count; r++) {
            float *sums = c->sums + s->sum_columns[r];
            const lanewise_row row = {c->left + s->right_columns[r], c->right, s, depth, sums,
                                      first ? sums : c->bias};
            int64_t at = 0;
            for (; batch - at >= (int64_t)4 * V_LANES; at += (int64_t)4 * V_LANES)
                multiply_lanes(&row, at, 4, V_LANES);
            for (; batch - at >= V_LANES; at += V_LANES)
                multiply_lanes(&row, at, 1, V_LANES);
            if (at < batch)
                multiply_lanes(&row, at, 1, (int)(batch - at));
        }
    }
}
