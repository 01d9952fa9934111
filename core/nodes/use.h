/* use.h: one tensor that a node reads or writes, laid out over the node's dimensions. */
#ifndef INGOT_USE_H
#define INGOT_USE_H

#include "ir/ir.h"

typedef struct {
    ingot_buffer *buffer; /* NULL for an iota, and in a plan */
    ingot_layout layout;
    int slot; /* the buffer's place in the batch; INGOT_NO_SLOT for an iota */
    uint8_t dtype;
    uint8_t cast_to; /* unless 0, the dtype that a matmul casts this factor to as it loads it */
    bool writes;
    bool covers;   /* a write after which none of the buffer's older bytes matter */
    bool indirect; /* the layout alone does not say which elements are touched */
} ingot_use;

enum { INGOT_NO_SLOT = -1 };

/* These compare two uses of one buffer over the same dimensions. */
bool ingot_same_elements(const ingot_use *a, const ingot_use *b, int rank);
bool ingot_surely_disjoint(const ingot_use *a, const ingot_use *b, int rank, const int64_t *sizes);

/* Bit d: the stride along dimension d is not 0. */
static inline unsigned ingot_use_moves(const ingot_use *use, int rank)
{
    unsigned moves = 0;
    for (int d = 0; d < rank; d++)
        moves |= (unsigned)(use->layout.strides[d] != 0) << d;
    return moves;
}

/* It has no binding yet. */
static inline ingot_operand ingot_operand_for(const ingot_use *use, int rank)
{
    ingot_operand operand = {
        .dtype = use->dtype, .binding = INGOT_NO_BINDING, .moves = ingot_use_moves(use, rank)};
    for (int d = 0; d < rank; d++)
        operand.dense |= (use->layout.strides[d] == 1) << d;
    return operand;
}

#endif
