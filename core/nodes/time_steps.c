/* time_steps.c: a recurrent layer as a product and a loop for each step, between products over all
 * its rows. Half types compute in f32, states included.
 *
 * No step reads a tensor that it writes, nor a large one that an earlier step wrote, so a GPU has
 * no old value to copy aside. */
#include "nodes/cells.h"
#include "nodes/matrices.h"
#include "nodes/recurrence.h"

typedef struct {
    ingot_stream *stream;
    ingot_builder *b;
    const ingot_recurrence *layer;
    const ingot_cell_info *cell;
    ingot_recurrence_sizes sizes;
    ingot_dtype type; /* that it computes in */
    ingot_tensor hidden_weight, projection;
    ingot_tensor saved[INGOT_MOST_SAVED], saved_hidden; /* the planes of the layer's one tensor */
    bool goes_back;
    int64_t taken;      /* steps */
    int64_t row, count; /* the present step's rows */
} walk;

/* What goes from step to step, with a row for each sequence that has started and not ended. */
typedef struct {
    const ingot_tensor *start, *end; /* for all sequences. An absent start is zeros */
    int64_t columns;
    ingot_tensor now;
    ingot_tensor extra; /* if present, the state is the sum of the two */
} state;

static ingot_tensor matrix(const walk *w, int64_t rows, int64_t columns)
{
    return ingot_scratch(w->b, w->type, 2, (int64_t[]){rows, columns});
}

static ingot_tensor transposed(ingot_tensor tensor)
{
    return ingot_transpose(&tensor, 0, 1);
}

static ingot_tensor rows_of_step(const walk *w, const ingot_tensor *tensor)
{
    return ingot_narrow(tensor, 0, w->row, w->count);
}

static ingot_tensor gate_of(const walk *w, ingot_tensor tensor, int gate)
{
    return ingot_narrow(&tensor, tensor.rank - 1, gate * w->sizes.units, w->sizes.units);
}

static ingot_value load(const walk *w, ingot_tensor tensor)
{
    return ingot_load(w->b, &tensor);
}

static void store(const walk *w, ingot_tensor tensor, ingot_value value)
{
    if (tensor.buffer)
        ingot_store(w->b, &tensor, value);
}

/* `x` may be no value. */
static ingot_value plus_any(const walk *w, ingot_value x, ingot_tensor tensor)
{
    if (!tensor.buffer)
        return x;
    return x == INGOT_NO_VALUE ? load(w, tensor)
                               : ingot_binary(w->b, INGOT_ADD, x, load(w, tensor));
}

static void begin_loop(const walk *w, int64_t rows, int64_t columns)
{
    ingot_begin(w->b, 2, (int64_t[]){rows, columns}, 0);
}

static void multiply(const walk *w, ingot_tensor out, ingot_tensor x, ingot_tensor y)
{
    out = ingot_unsqueeze(&out, 1);
    x = ingot_unsqueeze(&x, 1);
    y = ingot_unsqueeze(&y, 1);
    ingot_record_matmul(w->b, &out, &x, &y);
}

static ingot_tensor product(const walk *w, ingot_tensor x, ingot_tensor y)
{
    ingot_tensor out = matrix(w, x.sizes[0], y.sizes[1]);
    multiply(w, out, x, y);
    return out;
}

static ingot_tensor widened(const walk *w, ingot_rnn_role role)
{
    const ingot_tensor *tensor = &w->layer->values[role];
    return tensor->buffer && tensor->dtype != w->type ? ingot_packed(w->b, tensor) : *tensor;
}

static walk begin_walk(ingot_stream *s, const ingot_recurrence *layer, bool goes_back)
{
    walk w = {s,
              &s->builder,
              layer,
              &ingot_cells[layer->cell],
              ingot_recurrence_sizes_of(layer),
              ingot_value_type(layer->values[INGOT_RNN_INPUT].dtype),
              .goes_back = goes_back};
    w.row = goes_back ? w.sizes.rows : 0;
    w.hidden_weight = widened(&w, INGOT_RNN_HIDDEN_WEIGHT);
    w.projection = widened(&w, INGOT_RNN_PROJECTION);
    ingot_tensor rest = layer->values[INGOT_RNN_SAVED];
    for (int plane = 0; plane < w.cell->saved; plane++) {
        w.saved[plane] = ingot_reshaped(&rest, 2, (int64_t[]){w.sizes.rows, w.sizes.units});
        rest.offset += w.sizes.rows * w.sizes.units;
    }
    w.saved_hidden = ingot_reshaped(&rest, 2, (int64_t[]){w.sizes.rows, w.sizes.outputs});
    return w;
}

/* After the last step no sequence is left. */
static void next_step(walk *w)
{
    const ingot_recurrence *layer = w->layer;
    int64_t step = w->goes_back ? layer->steps - 1 - w->taken : w->taken;
    int64_t count = w->taken++ == layer->steps ? 0
                    : layer->batch_sizes       ? layer->batch_sizes[step]
                                               : w->sizes.batch;
    w->row += w->goes_back ? -count : w->count;
    w->count = count;
}

/* Copies rows of the sum of two tensors, either of which may be absent. */
static void copy_rows(const walk *w, const ingot_tensor *target, const ingot_tensor *x,
                      const ingot_tensor *y, int64_t first, int64_t end)
{
    if (!target->buffer || first >= end)
        return;
    begin_loop(w, end - first, target->sizes[1]);
    ingot_value sum = plus_any(w, INGOT_NO_VALUE, ingot_narrow(x, 0, first, end - first));
    sum = plus_any(w, sum, ingot_narrow(y, 0, first, end - first));
    store(w, ingot_narrow(target, 0, first, end - first),
          sum == INGOT_NO_VALUE ? ingot_const(w->b, w->type, 0) : sum);
    ingot_end(w->b);
}

static void replace(const walk *w, state *s, ingot_tensor now, ingot_tensor extra)
{
    ingot_stream_drop(w->stream, &s->now);
    ingot_stream_drop(w->stream, &s->extra);
    s->now = now;
    s->extra = extra;
}

/* Lets sequences end or start, so that the state has the rows of the present step. */
static void follow_step(const walk *w, state *s)
{
    int64_t had = s->now.sizes[0];
    copy_rows(w, s->end, &s->now, &s->extra, w->count, had);
    if (w->count <= had) {
        s->now.sizes[0] = s->extra.sizes[0] = w->count;
        return;
    }
    const ingot_tensor none = {.rank = 2};
    if (!had && s->start->buffer && s->start->dtype == w->type &&
        ingot_is_in_format(s->start, INGOT_CONTIGUOUS)) {
        s->now = ingot_narrow(s->start, 0, 0, w->count);
        return;
    }
    ingot_tensor grown = matrix(w, w->count, s->columns);
    copy_rows(w, &grown, &s->now, &s->extra, 0, had);
    copy_rows(w, &grown, s->start, &none, had, w->count);
    replace(w, s, grown, none);
}

static bool advance(walk *w, state *hidden, state *memory)
{
    next_step(w);
    follow_step(w, hidden);
    if (w->cell->has_memory)
        follow_step(w, memory);
    ingot_stream_flush(w->stream);
    return w->count && ingot_builder_ok(w->b);
}

static void end_walk(walk *w, state *hidden, state *memory)
{
    replace(w, hidden, (ingot_tensor){0}, (ingot_tensor){0});
    replace(w, memory, (ingot_tensor){0}, (ingot_tensor){0});
    ingot_stream_drop(w->stream, &w->hidden_weight);
    ingot_stream_drop(w->stream, &w->projection);
}

static ingot_tensor next_memory(const walk *w)
{
    return w->cell->has_memory ? matrix(w, w->count, w->sizes.units) : (ingot_tensor){0};
}

static void store_hidden(const walk *w, ingot_value old, ingot_value next)
{
    store(w, rows_of_step(w, &w->saved_hidden), old);
    store(w, rows_of_step(w, &w->layer->values[INGOT_RNN_OUTPUT]), next);
}

/* Takes the cell's output, and gives the hidden state. */
static ingot_tensor project(const walk *w, ingot_tensor output, const state *hidden)
{
    ingot_tensor next = product(w, output, transposed(w->projection));
    ingot_stream_drop(w->stream, &output);
    begin_loop(w, w->count, w->sizes.outputs);
    ingot_value old = w->saved_hidden.buffer ? load(w, hidden->now) : INGOT_NO_VALUE;
    store_hidden(w, old, load(w, next));
    ingot_end(w->b);
    return next;
}

static ingot_value load_gate(const walk *w, ingot_tensor gates, ingot_rnn_role bias, int gate)
{
    const ingot_tensor *biases = &w->layer->values[bias];
    ingot_value value = load(w, gate_of(w, gates, gate));
    return biases->buffer ? plus_any(w, value, gate_of(w, *biases, gate)) : value;
}

static void step_forward(const walk *w, const ingot_tensor *from_inputs, state *hidden,
                         state *memory)
{
    ingot_tensor from_hidden = product(w, hidden->now, transposed(w->hidden_weight));
    ingot_tensor output = matrix(w, w->count, w->sizes.units);
    ingot_tensor remembered = next_memory(w);
    bool projects = w->projection.buffer;

    begin_loop(w, w->count, w->sizes.units);
    ingot_cell_values v = {0};
    for (int gate = 0; gate < w->cell->gates; gate++) {
        v.from_input[gate] = load_gate(w, rows_of_step(w, from_inputs), INGOT_RNN_INPUT_BIAS, gate);
        v.from_hidden[gate] = load_gate(w, from_hidden, INGOT_RNN_HIDDEN_BIAS, gate);
    }
    if (w->cell->has_memory)
        v.memory = load(w, memory->now);
    if (w->cell->mixes_hidden || (w->saved_hidden.buffer && !projects))
        v.hidden = load(w, hidden->now);
    w->cell->forward(w->b, &v);
    store(w, output, v.next_hidden);
    store(w, remembered, v.next_memory);
    for (int plane = 0; plane < w->cell->saved; plane++)
        store(w, rows_of_step(w, &w->saved[plane]), v.saved[plane]);
    if (!projects)
        store_hidden(w, v.hidden, v.next_hidden);
    ingot_end(w->b);

    ingot_stream_drop(w->stream, &from_hidden);
    replace(w, memory, remembered, (ingot_tensor){0});
    replace(w, hidden, projects ? project(w, output, hidden) : output, (ingot_tensor){0});
}

void ingot_step_forward(ingot_stream *s, const ingot_recurrence *layer)
{
    const ingot_tensor *values = layer->values;
    walk w = begin_walk(s, layer, layer->is_reversed);
    ingot_tensor input = widened(&w, INGOT_RNN_INPUT);
    ingot_tensor weight = widened(&w, INGOT_RNN_INPUT_WEIGHT);
    ingot_tensor from_inputs = product(&w, input, transposed(weight));
    ingot_stream_drop(s, &input);
    ingot_stream_drop(s, &weight);
    state hidden = {&values[INGOT_RNN_FIRST_HIDDEN], &values[INGOT_RNN_LAST_HIDDEN],
                    .columns = w.sizes.outputs};
    state memory = {&values[INGOT_RNN_FIRST_CELL], &values[INGOT_RNN_LAST_CELL],
                    .columns = w.sizes.units};
    while (advance(&w, &hidden, &memory))
        step_forward(&w, &from_inputs, &hidden, &memory);
    ingot_stream_drop(s, &from_inputs);
    end_walk(&w, &hidden, &memory);
}

/* What the steps back gather over all rows, for the weights' gradients. */
typedef struct {
    ingot_tensor of_input_gates, of_hidden_gates; /* the second only if it differs */
    ingot_tensor of_outputs, unprojected;         /* only for a projection's gradient */
} gathered;

static ingot_value load_hidden_gradient(const walk *w, const state *hidden)
{
    ingot_value sum = plus_any(w, load(w, hidden->now), hidden->extra);
    return plus_any(w, sum, rows_of_step(w, &w->layer->gradients[INGOT_RNN_OUTPUT]));
}

/* The gradient of the cell's output. */
static ingot_tensor project_back(const walk *w, const gathered *all, const state *hidden)
{
    ingot_tensor total = matrix(w, w->count, w->sizes.outputs);
    begin_loop(w, w->count, w->sizes.outputs);
    ingot_value sum = load_hidden_gradient(w, hidden);
    store(w, total, sum);
    store(w, rows_of_step(w, &all->of_outputs), sum);
    ingot_end(w->b);
    ingot_tensor of_output = product(w, total, w->projection);
    ingot_stream_drop(w->stream, &total);
    return of_output;
}

static void step_backward(const walk *w, const gathered *all, state *hidden, state *memory)
{
    const ingot_cell_info *cell = w->cell;
    const ingot_tensor none = {0};
    ingot_tensor of_output = w->projection.buffer ? project_back(w, all, hidden) : none;
    ingot_tensor of_gates = matrix(w, w->count, w->sizes.gates);
    ingot_tensor of_memory = next_memory(w);
    ingot_tensor mixed = cell->mixes_hidden ? matrix(w, w->count, w->sizes.units) : none;

    begin_loop(w, w->count, w->sizes.units);
    ingot_cell_values v = {0};
    v.next_hidden = of_output.buffer ? load(w, of_output) : load_hidden_gradient(w, hidden);
    for (int plane = 0; plane < cell->saved; plane++)
        v.saved[plane] = load(w, rows_of_step(w, &w->saved[plane]));
    if (cell->has_memory)
        v.next_memory = load(w, memory->now);
    if (cell->mixes_hidden)
        v.saved_hidden = load(w, rows_of_step(w, &w->saved_hidden));
    cell->backward(w->b, &v);
    const ingot_value *from_hidden = cell->mixes_hidden ? v.from_hidden : v.from_input;
    for (int gate = 0; gate < cell->gates; gate++) {
        store(w, gate_of(w, of_gates, gate), from_hidden[gate]);
        store(w, gate_of(w, rows_of_step(w, &all->of_input_gates), gate), v.from_input[gate]);
        if (all->of_hidden_gates.buffer)
            store(w, gate_of(w, rows_of_step(w, &all->of_hidden_gates), gate), from_hidden[gate]);
    }
    store(w, of_memory, v.memory);
    store(w, mixed, v.hidden);
    if (all->unprojected.buffer)
        store(w, rows_of_step(w, &all->unprojected), ingot_lstm_output(w->b, &v));
    ingot_end(w->b);

    ingot_stream_drop(w->stream, &of_output);
    replace(w, memory, of_memory, none);
    replace(w, hidden, product(w, of_gates, w->hidden_weight), mixed);
    ingot_stream_drop(w->stream, &of_gates);
}

/* Sets a gradient, if it is wanted, to a product. */
static void set_gradient(const walk *w, ingot_rnn_role role, ingot_tensor x, ingot_tensor y)
{
    const ingot_tensor *target = &w->layer->gradients[role];
    if (!target->buffer)
        return;
    if (target->dtype == w->type) {
        multiply(w, ingot_reshaped(target, 2, (int64_t[]){x.sizes[0], y.sizes[1]}), x, y);
        return;
    }
    ingot_tensor wide = product(w, x, y);
    ingot_unpack(w->b, target, wide);
    ingot_stream_drop(w->stream, &wide);
}

static void set_bias_gradients(const walk *w, ingot_tensor of_input_gates,
                               ingot_tensor of_hidden_gates)
{
    const ingot_tensor *gradients = w->layer->gradients;
    if (!gradients[INGOT_RNN_INPUT_BIAS].buffer && !gradients[INGOT_RNN_HIDDEN_BIAS].buffer)
        return;
    ingot_tensor ones = matrix(w, 1, w->sizes.rows);
    begin_loop(w, 1, w->sizes.rows);
    store(w, ones, ingot_const(w->b, w->type, 1));
    ingot_end(w->b);
    set_gradient(w, INGOT_RNN_INPUT_BIAS, ones, of_input_gates);
    set_gradient(w, INGOT_RNN_HIDDEN_BIAS, ones, of_hidden_gates);
}

static void set_gradients(const walk *w, gathered *all)
{
    const ingot_tensor *gradients = w->layer->gradients;
    ingot_tensor of_hidden_gates =
        all->of_hidden_gates.buffer ? all->of_hidden_gates : all->of_input_gates;
    set_bias_gradients(w, all->of_input_gates, of_hidden_gates);
    set_gradient(w, INGOT_RNN_HIDDEN_WEIGHT, transposed(of_hidden_gates), w->saved_hidden);
    set_gradient(w, INGOT_RNN_PROJECTION, transposed(all->of_outputs), all->unprojected);
    ingot_stream_drop(w->stream, &all->of_hidden_gates);
    if (gradients[INGOT_RNN_INPUT_WEIGHT].buffer)
        set_gradient(w, INGOT_RNN_INPUT_WEIGHT, transposed(all->of_input_gates),
                     widened(w, INGOT_RNN_INPUT));
    if (gradients[INGOT_RNN_INPUT].buffer)
        set_gradient(w, INGOT_RNN_INPUT, all->of_input_gates, widened(w, INGOT_RNN_INPUT_WEIGHT));
}

void ingot_step_backward(ingot_stream *s, const ingot_recurrence *layer)
{
    const ingot_tensor *gradients = layer->gradients;
    walk w = begin_walk(s, layer, !layer->is_reversed);
    gathered all = {.of_input_gates = matrix(&w, w.sizes.rows, w.sizes.gates)};
    if (w.cell->mixes_hidden)
        all.of_hidden_gates = matrix(&w, w.sizes.rows, w.sizes.gates);
    if (gradients[INGOT_RNN_PROJECTION].buffer) {
        all.of_outputs = matrix(&w, w.sizes.rows, w.sizes.outputs);
        all.unprojected = matrix(&w, w.sizes.rows, w.sizes.units);
    }
    state hidden = {&gradients[INGOT_RNN_LAST_HIDDEN], &gradients[INGOT_RNN_FIRST_HIDDEN],
                    .columns = w.sizes.outputs};
    state memory = {&gradients[INGOT_RNN_LAST_CELL], &gradients[INGOT_RNN_FIRST_CELL],
                    .columns = w.sizes.units};
    while (advance(&w, &hidden, &memory))
        step_backward(&w, &all, &hidden, &memory);
    end_walk(&w, &hidden, &memory);
    if (ingot_builder_ok(w.b))
        set_gradients(&w, &all);
}
