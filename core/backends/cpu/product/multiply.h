/* multiply.h: computes a piece of a contraction. It is built for each instruction set.
 *
 * A block of the right factor is packed into panels as wide as a tile. The left one is read where
 * it lies, one element at a time, through tables of offsets: so a convolution needs no patches. */
#include "backends/cpu/product/pack.h"

/* Each row of `out` becomes that of `start` plus its sums. */
typedef struct {
    const float *const *left; /* by row */
    const int64_t *terms;
    int depth;
    int last_lanes; /* of a row's last vector */
    const float *panel;
    const float *start[INGOT_TILE_ROWS];
    float *out[INGOT_TILE_ROWS];
} tile;

V_INLINE void add_to_lanes(float *out, const float *start, int lanes, vf32 sums)
{
#ifdef V_AVX512
    const uint16_t mask = (uint16_t)((1U << lanes) - 1);
    sums += __builtin_ia32_loadups512_mask(start, sums, mask);
    __builtin_ia32_storeups512_mask(out, sums, mask);
#else
    if (lanes == V_LANES) {
        *(loose_vf32 *)out = *(const loose_vf32 *)start + sums;
        return;
    }
    float each[V_LANES];
    *(loose_vf32 *)each = sums;
    int lane = lanes & 4;
    if (lane)
        *(quad *)out = *(const quad *)start + *(quad *)each;
    for (; lane < lanes; lane++)
        out[lane] = start[lane] + each[lane];
#endif
}

V_INLINE void multiply_tile(const tile *t, const int rows, const int width)
{
    vf32 sums[INGOT_TILE_ROWS][TILE_WIDTH];
    const float *left[INGOT_TILE_ROWS];
    UNROLLED for (int r = 0; r < rows; r++)
    {
        left[r] = t->left[r];
        __builtin_prefetch(t->out[r], 1);
        UNROLLED for (int v = 0; v < width; v++) sums[r][v] = v_splat_f32(0);
    }
    const vf32 *panel = (const vf32 *)t->panel;
    for (const int64_t *term = t->terms; term < t->terms + t->depth; term++, panel += width) {
        UNROLLED for (int r = 0; r < rows; r++)
        {
            const vf32 x = v_splat_f32(left[r][*term]);
            UNROLLED for (int v = 0; v < width; v++) sums[r][v] =
                v_fma_f32(x, panel[v], sums[r][v]);
        }
    }
    const int lanes = t->last_lanes;
    UNROLLED for (int r = 0; r < rows; r++)
    {
        float *out = t->out[r];
        const float *start = t->start[r];
        UNROLLED for (int v = 0; v < width - 1; v++, out += V_LANES, start += V_LANES)
        {
            *(loose_vf32 *)out = *(const loose_vf32 *)start + sums[r][v];
        }
        add_to_lanes(out, start, lanes, sums[r][width - 1]);
    }
}

// clang-format off
#if TILE_WIDTH == 4
#define EACH_WIDTH(X, rows) X(rows, 1) X(rows, 2) X(rows, 3) X(rows, 4)
#else
#define EACH_WIDTH(X, rows) X(rows, 1) X(rows, 2)
#endif
#define EACH_TILE(X) EACH_WIDTH(X, 1) EACH_WIDTH(X, 2) EACH_WIDTH(X, 3) EACH_WIDTH(X, 4) \
                     EACH_WIDTH(X, 5) EACH_WIDTH(X, 6)
#define DEFINE_KERNEL(rows, width) \
    static void multiply_##rows##_by_##width(const tile *t) { multiply_tile(t, rows, width); }
#define LIST_KERNEL(rows, width) multiply_##rows##_by_##width,
// clang-format on
EACH_TILE(DEFINE_KERNEL)
static void (*const tile_kernels[])(const tile *) = {EACH_TILE(LIST_KERNEL)};

/* Up to a tile's rows, and the block of terms that is being added to them. */
typedef struct {
    int rows;
    float *sums;
    const int64_t *sum_rows;
    const float *row_bias; /* NULL unless the bias moves along the rows */
    bool is_first;
} strip;

static void scatter_tile(const strip *s, const float (*sums)[TILE_COLUMNS], const int64_t *columns,
                         int count)
{
    for (int c = 0; c < count; c++) {
        float *column = s->sums + columns[c];
        if (s->is_first)
            for (int r = 0; r < s->rows; r++)
                column[s->sum_rows[r]] = sums[r][c];
        else
            for (int r = 0; r < s->rows; r++)
                column[s->sum_rows[r]] += sums[r][c];
    }
}

static void multiply_strip(const ingot_piece *piece, const strip *s, uint64_t run_panels, tile t)
{
    static const float zeros[TILE_COLUMNS];
    const ingot_piece_scratch *scratch = piece->scratch;
    float spare[INGOT_TILE_ROWS][TILE_COLUMNS];
    float row_bias[INGOT_TILE_ROWS][TILE_COLUMNS];
    for (int r = 0; r < s->rows && s->row_bias; r++)
        for (int c = 0; c < TILE_COLUMNS; c++)
            row_bias[r][c] = s->row_bias[r];
    for (int64_t panel = 0, column = 0; column < piece->columns; panel++, column += TILE_COLUMNS) {
        int count = (int)ingot_least(TILE_COLUMNS, piece->columns - column);
        bool is_direct = run_panels >> panel & 1;
        for (int r = 0; r < s->rows; r++) {
            t.out[r] =
                is_direct ? s->sums + s->sum_rows[r] + scratch->sum_columns[column] : spare[r];
            if (s->is_first)
                t.start[r] = s->row_bias ? row_bias[r] : scratch->column_bias + column;
            else
                t.start[r] = is_direct ? t.out[r] : zeros;
        }
        t.last_lanes = (count - 1) % V_LANES + 1;
        t.panel = scratch->right + column * t.depth;
        tile_kernels[(s->rows - 1) * TILE_WIDTH + (count - 1) / V_LANES](&t);
        if (!is_direct)
            scatter_tile(s, (const float (*)[TILE_COLUMNS])spare, scratch->sum_columns + column,
                         count);
    }
}

static bool has_row_bias(const ingot_contraction *c)
{
    bool moves = false;
    for (int d = 0; d < c->rows.rank; d++)
        moves |= c->rows.dims[d].strides[INGOT_BIAS] != 0;
    return moves && c->bias;
}

/* `origins` are the batch's, by operand. */
static void multiply_block(const ingot_piece *piece, const int64_t *origins, int depth,
                           bool is_first, uint64_t run_panels)
{
    const ingot_contraction *c = piece->whole;
    ingot_piece_scratch *scratch = piece->scratch;
    const float *left = c->left + origins[INGOT_LEFT];
    const bool adds_row_bias = is_first && has_row_bias(c);
    for (int64_t first = piece->first_row; first < piece->end_row; first += INGOT_PIECE_ROWS) {
        int count = (int)ingot_least(INGOT_PIECE_ROWS, piece->end_row - first);
        int64_t offsets[INGOT_PIECE_ROWS];
        float bias[INGOT_PIECE_ROWS];
        if (adds_row_bias)
            ingot_index_offsets(&c->rows, INGOT_BIAS, first, count, offsets);
        for (int r = 0; r < count && adds_row_bias; r++)
            bias[r] = c->bias[origins[INGOT_BIAS] + offsets[r]];

        const float *rows[INGOT_PIECE_ROWS];
        ingot_index_offsets(&c->rows, INGOT_LEFT, first, count, offsets);
        if (piece->packs_left)
            pack_by_quads((packing){left, scratch->left_terms, depth, INGOT_PIECE_ROWS}, offsets,
                          count, scratch->left);
        for (int r = 0; r < count; r++)
            rows[r] = piece->packs_left ? scratch->left + r : left + offsets[r];

        ingot_index_offsets(&c->rows, INGOT_SUMS, first, count, offsets);
        for (int r = 0; r < count; r += INGOT_TILE_ROWS)
            multiply_strip(
                piece,
                &(strip){.rows = (int)ingot_least(INGOT_TILE_ROWS, count - r),
                         .sums = c->sums + origins[INGOT_SUMS],
                         .sum_rows = offsets + r,
                         .row_bias = adds_row_bias ? bias + r : NULL,
                         .is_first = is_first},
                run_panels,
                (tile){.left = rows + r,
                       .terms = piece->packs_left ? scratch->packed_terms : scratch->left_terms,
                       .depth = depth});
    }
}

static void multiply_piece(const ingot_piece *piece)
{
    const ingot_contraction *c = piece->whole;
    ingot_piece_scratch *s = piece->scratch;
    int64_t origins[INGOT_CONTRACTION_OPERANDS];
    for (int o = 0; o < INGOT_CONTRACTION_OPERANDS; o++)
        ingot_index_offsets(&c->batch, o, piece->batch, 1, &origins[o]);

    memset(s->column_bias, 0, (size_t)ingot_divide_up(piece->columns, V_LANES) * sizeof(vf32));
    if (c->bias)
        ingot_index_offsets(&c->columns, INGOT_BIAS, piece->first_column, piece->columns,
                            s->sum_columns);
    for (int column = 0; column < piece->columns && c->bias; column++)
        s->column_bias[column] = c->bias[origins[INGOT_BIAS] + s->sum_columns[column]];
    ingot_index_offsets(&c->columns, INGOT_SUMS, piece->first_column, piece->columns,
                        s->sum_columns);
    ingot_index_offsets(&c->columns, INGOT_RIGHT, piece->first_column, piece->columns,
                        s->right_columns);
    uint64_t run_panels = 0;
    for (int column = 0; column < piece->columns; column += TILE_COLUMNS)
        run_panels |= (uint64_t)is_run(s->sum_columns + column,
                                       (int)ingot_least(TILE_COLUMNS, piece->columns - column))
                      << column / TILE_COLUMNS;
    for (int64_t t = 0; t < piece->depth && piece->packs_left; t++)
        s->packed_terms[t] = t * INGOT_PIECE_ROWS;

    for (int64_t first = 0; first < piece->term_count; first += piece->depth) {
        int depth = (int)ingot_least(piece->depth, piece->term_count - first);
        ingot_index_offsets(&c->terms, INGOT_LEFT, first, depth, s->left_terms);
        ingot_index_offsets(&c->terms, INGOT_RIGHT, first, depth, s->right_terms);
        pack_right(piece, c->right + origins[INGOT_RIGHT], depth);
        multiply_block(piece, origins, depth, first == 0, run_panels);
    }
}
