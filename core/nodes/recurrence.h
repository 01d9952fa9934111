/* recurrence.h: what the files of a recurrent layer's node, and of its derivative's, share. */
#ifndef INGOT_NODES_RECURRENCE_H
#define INGOT_NODES_RECURRENCE_H

#include "nodes/stream.h"

/* A node's details. Its operands are the tensors that it reads, and then those that it writes, each
 * in the order of ingot_rnn_tensor. */
typedef struct {
    ingot_recurrence layer; /* its pointers only tell whether a thing is there */
    uint32_t reads, writes; /* by that order */
    int64_t batch_sizes[];
} ingot_recurrence_details;

enum { INGOT_RNN_TENSORS = 2 * INGOT_RNN_ROLES };

static inline ingot_tensor *ingot_rnn_tensor(ingot_recurrence *layer, int index)
{
    return index < INGOT_RNN_ROLES ? &layer->values[index]
                                   : &layer->gradients[index - INGOT_RNN_ROLES];
}

typedef struct {
    int64_t rows, batch, inputs;
    int64_t units,
        outputs;   /* a hidden state has the second, which differ only if it is projected */
    int64_t gates; /* the columns that all gates have together */
    int64_t saved; /* the elements that a row saves */
} ingot_recurrence_sizes;

/* The input, the first states and the cell are all that it looks at. */
ingot_recurrence_sizes ingot_recurrence_sizes_of(const ingot_recurrence *layer);

/* In time_steps.c. Both leave out the results that are absent. */
void ingot_step_forward(ingot_stream *s, const ingot_recurrence *layer);
void ingot_step_backward(ingot_stream *s, const ingot_recurrence *layer);

#endif
