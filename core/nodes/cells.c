#include "nodes/cells.h"

/* The gates in PyTorch's order, and then what else is saved. */
enum { IN, FORGET, CANDIDATE, OUT, LSTM_GATES, MEMORY = LSTM_GATES, LSTM_SAVED };
enum { RESET, UPDATE, NEW, GRU_GATES, NEW_FROM_HIDDEN = GRU_GATES, GRU_SAVED };

static ingot_value plus(ingot_builder *b, ingot_value x, ingot_value y)
{
    return ingot_binary(b, INGOT_ADD, x, y);
}

static ingot_value times(ingot_builder *b, ingot_value x, ingot_value y)
{
    return ingot_binary(b, INGOT_MUL, x, y);
}

static ingot_value constant_like(ingot_builder *b, ingot_value x, double value)
{
    return ingot_const(b, ingot_type_of(b, x), value);
}

static ingot_value complement(ingot_builder *b, ingot_value x)
{
    return ingot_binary(b, INGOT_SUB, constant_like(b, x, 1), x);
}

static ingot_value logistic(ingot_builder *b, ingot_value x)
{
    ingot_value one = constant_like(b, x, 1);
    ingot_value decay = ingot_unary(b, INGOT_EXP, ingot_unary(b, INGOT_NEG, x));
    return ingot_binary(b, INGOT_DIV, one, plus(b, one, decay));
}

/* These two take a gradient back through the function whose result was `y`. */

static ingot_value through_logistic(ingot_builder *b, ingot_value gradient, ingot_value y)
{
    return times(b, times(b, gradient, complement(b, y)), y);
}

static ingot_value through_tanh(ingot_builder *b, ingot_value gradient, ingot_value y)
{
    return times(b, gradient, complement(b, times(b, y, y)));
}

static ingot_value gate_sum(ingot_builder *b, const ingot_cell_values *v, int gate)
{
    return plus(b, v->from_hidden[gate], v->from_input[gate]);
}

static ingot_value next_memory(ingot_builder *b, const ingot_value *saved)
{
    ingot_value kept = times(b, saved[FORGET], saved[MEMORY]);
    return plus(b, kept, times(b, saved[IN], saved[CANDIDATE]));
}

static ingot_value shown(ingot_builder *b, const ingot_cell_values *v, ingot_value memory)
{
    return times(b, v->saved[OUT], ingot_unary(b, INGOT_TANH, memory));
}

ingot_value ingot_lstm_output(ingot_builder *b, const ingot_cell_values *v)
{
    return shown(b, v, next_memory(b, v->saved));
}

static void lstm(ingot_builder *b, ingot_cell_values *v)
{
    for (int gate = 0; gate < LSTM_GATES; gate++) {
        ingot_value sum = gate_sum(b, v, gate);
        v->saved[gate] = gate == CANDIDATE ? ingot_unary(b, INGOT_TANH, sum) : logistic(b, sum);
    }
    v->saved[MEMORY] = v->memory;
    v->next_memory = next_memory(b, v->saved);
    v->next_hidden = shown(b, v, v->next_memory);
}

static void lstm_backward(ingot_builder *b, ingot_cell_values *v)
{
    const ingot_value *saved = v->saved;
    ingot_value *gates = v->from_input;
    ingot_value squashed = ingot_unary(b, INGOT_TANH, next_memory(b, saved));
    ingot_value total =
        plus(b, v->next_memory, through_tanh(b, times(b, v->next_hidden, saved[OUT]), squashed));
    gates[IN] = through_logistic(b, times(b, total, saved[CANDIDATE]), saved[IN]);
    gates[FORGET] = through_logistic(b, times(b, total, saved[MEMORY]), saved[FORGET]);
    gates[CANDIDATE] = through_tanh(b, times(b, total, saved[IN]), saved[CANDIDATE]);
    gates[OUT] = through_logistic(b, times(b, v->next_hidden, squashed), saved[OUT]);
    v->memory = times(b, total, saved[FORGET]);
}

static void gru(ingot_builder *b, ingot_cell_values *v)
{
    ingot_value *saved = v->saved;
    saved[RESET] = logistic(b, gate_sum(b, v, RESET));
    saved[UPDATE] = logistic(b, gate_sum(b, v, UPDATE));
    saved[NEW_FROM_HIDDEN] = v->from_hidden[NEW];
    saved[NEW] = ingot_unary(
        b, INGOT_TANH, plus(b, v->from_input[NEW], times(b, v->from_hidden[NEW], saved[RESET])));
    ingot_value gap = ingot_binary(b, INGOT_SUB, v->hidden, saved[NEW]);
    v->next_hidden = plus(b, times(b, gap, saved[UPDATE]), saved[NEW]);
}

static void gru_backward(ingot_builder *b, ingot_cell_values *v)
{
    const ingot_value *saved = v->saved;
    v->hidden = times(b, v->next_hidden, saved[UPDATE]);
    ingot_value gap = ingot_binary(b, INGOT_SUB, v->saved_hidden, saved[NEW]);
    ingot_value of_new =
        through_tanh(b, ingot_binary(b, INGOT_SUB, v->next_hidden, v->hidden), saved[NEW]);
    v->from_input[RESET] = v->from_hidden[RESET] =
        through_logistic(b, times(b, of_new, saved[NEW_FROM_HIDDEN]), saved[RESET]);
    v->from_input[UPDATE] = v->from_hidden[UPDATE] =
        through_logistic(b, times(b, v->next_hidden, gap), saved[UPDATE]);
    v->from_input[NEW] = of_new;
    v->from_hidden[NEW] = times(b, of_new, saved[RESET]);
}

static void plain_tanh(ingot_builder *b, ingot_cell_values *v)
{
    v->next_hidden = v->saved[0] = ingot_unary(b, INGOT_TANH, gate_sum(b, v, 0));
}

static void plain_tanh_backward(ingot_builder *b, ingot_cell_values *v)
{
    v->from_input[0] = through_tanh(b, v->next_hidden, v->saved[0]);
}

/* A NaN passes. */
static ingot_value where_positive(ingot_builder *b, ingot_value test, ingot_value x)
{
    ingot_value zero = constant_like(b, x, 0);
    return ingot_where(b, ingot_binary(b, INGOT_LE, test, zero), zero, x);
}

static void plain_relu(ingot_builder *b, ingot_cell_values *v)
{
    ingot_value sum = gate_sum(b, v, 0);
    v->next_hidden = v->saved[0] = where_positive(b, sum, sum);
}

static void plain_relu_backward(ingot_builder *b, ingot_cell_values *v)
{
    v->from_input[0] = where_positive(b, v->saved[0], v->next_hidden);
}

const ingot_cell_info ingot_cells[] = {
    [INGOT_CELL_LSTM] = {{"lstm", "lstm_backward"},
                         LSTM_GATES,
                         LSTM_SAVED,
                         .has_memory = true,
                         .forward = lstm,
                         .backward = lstm_backward},
    [INGOT_CELL_GRU] = {{"gru", "gru_backward"},
                        GRU_GATES,
                        GRU_SAVED,
                        .mixes_hidden = true,
                        .forward = gru,
                        .backward = gru_backward},
    [INGOT_CELL_TANH] = {{"rnn_tanh", "rnn_tanh_backward"},
                         1,
                         1,
                         .forward = plain_tanh,
                         .backward = plain_tanh_backward},
    [INGOT_CELL_RELU] = {{"rnn_relu", "rnn_relu_backward"},
                         1,
                         1,
                         .forward = plain_relu,
                         .backward = plain_relu_backward},
};
