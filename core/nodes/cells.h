/* cells.h: what each recurrent cell computes for one unit at one step, and its derivative. */
#ifndef INGOT_NODES_CELLS_H
#define INGOT_NODES_CELLS_H

#include "nodes/builder.h"

enum { INGOT_MOST_GATES = 4, INGOT_MOST_SAVED = 5 };

/* Going forward these are values, and going backward their gradients, but for the last two. */
typedef struct {
    ingot_value from_input[INGOT_MOST_GATES], from_hidden[INGOT_MOST_GATES]; /* with their biases */
    ingot_value memory, next_memory;                                         /* an LSTM's cell */
    ingot_value hidden; /* if the cell mixes it in; a gradient leaves out what went to the gates */
    ingot_value next_hidden;
    ingot_value saved[INGOT_MOST_SAVED], saved_hidden;
} ingot_cell_values;

typedef struct {
    const char *names[2]; /* of its node, and of its derivative's */
    int gates, saved;
    bool has_memory;
    bool mixes_hidden; /* and only then do the two parts of a gate have different gradients */
    /* From the gates and the states to the next states and what is saved. */
    void (*forward)(ingot_builder *, ingot_cell_values *);
    /* From the next states and what was saved to the gates and the states. */
    void (*backward)(ingot_builder *, ingot_cell_values *);
} ingot_cell_info;

extern const ingot_cell_info ingot_cells[INGOT_CELL_RELU + 1];

/* An LSTM's next hidden state, from what was saved. */
ingot_value ingot_lstm_output(ingot_builder *b, const ingot_cell_values *v);

#endif
