/* piece.h: the share of a contraction that one thread computes at a time. */
#ifndef INGOT_PIECE_H
#define INGOT_PIECE_H

#include "backends/cpu/product/contraction.h"

enum {
    INGOT_TILE_ROWS = 6,
    INGOT_PIECE_ROWS = 4 * INGOT_TILE_ROWS, /* that are addressed, or packed, at a time */
    INGOT_PIECE_COLUMNS = 1024,
    INGOT_PIECE_TERMS = 1152,
    INGOT_PACKED_FLOATS = 72 << 10, /* which stay in the second-level cache */
};

/* A thread's own. Each table has the offsets of an index's values in one operand. */
typedef struct ingot_piece_scratch {
    _Alignas(128) float right[INGOT_PACKED_FLOATS];
    float left[INGOT_PIECE_TERMS * INGOT_PIECE_ROWS];
    float column_bias[INGOT_PIECE_COLUMNS];
    int64_t left_terms[INGOT_PIECE_TERMS], right_terms[INGOT_PIECE_TERMS];
    int64_t packed_terms[INGOT_PIECE_TERMS];
    int64_t right_columns[INGOT_PIECE_COLUMNS], sum_columns[INGOT_PIECE_COLUMNS];
} ingot_piece_scratch;

typedef struct {
    const ingot_contraction *whole;
    int64_t batch;
    int64_t first_row, end_row;
    int64_t first_column;
    int columns;
    int64_t term_count;
    int depth; /* of a block of terms. Times `columns` in whole tiles, it fits `right` */
    bool packs_left;
    ingot_piece_scratch *scratch;
} ingot_piece;

/* Where `count` values of an index, from the `first` on, lie in an operand. */
void ingot_index_offsets(const ingot_index_set *set, int operand, int64_t first, int count,
                         int64_t *out);

#endif
