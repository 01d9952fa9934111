/* recurrence.c: the nodes of a recurrent layer and its derivative: their cost, and whether the
 * host's kernel or their time steps run.
 *
 * The two save different things, and the nodes may be placed on different engines. A derivative
 * that does not find what it can use takes the steps forward again. */
#include "nodes/recurrence.h"

#include "base/runtime.h"
#include "engine/pages.h"
#include "nodes/cells.h"
#include "nodes/kind.h"
#include "nodes/matrices.h"

ingot_recurrence_sizes ingot_recurrence_sizes_of(const ingot_recurrence *layer)
{
    const ingot_cell_info *cell = &ingot_cells[layer->cell];
    const ingot_tensor *input = &layer->values[INGOT_RNN_INPUT];
    const ingot_tensor *hidden = &layer->values[INGOT_RNN_FIRST_HIDDEN];
    int64_t units = (cell->has_memory ? &layer->values[INGOT_RNN_FIRST_CELL] : hidden)->sizes[1];
    return (ingot_recurrence_sizes){.rows = input->sizes[0],
                                    .batch = hidden->sizes[0],
                                    .inputs = input->sizes[1],
                                    .units = units,
                                    .outputs = hidden->sizes[1],
                                    .gates = cell->gates * units,
                                    .saved = cell->saved * units + hidden->sizes[1]};
}

static const ingot_recurrence *layer_of(const ingot_node *node)
{
    return &((const ingot_recurrence_details *)node->call->details)->layer;
}

static double elements(const ingot_tensor *tensor)
{
    return tensor->buffer ? (double)ingot_numel(tensor) : 0;
}

/* Of the weights that each step multiplies by. */
static double step_elements(const ingot_tensor *tensors)
{
    return elements(&tensors[INGOT_RNN_HIDDEN_WEIGHT]) + elements(&tensors[INGOT_RNN_PROJECTION]);
}

static double multiply_adds(const ingot_node *node)
{
    const ingot_recurrence *layer = layer_of(node);
    const ingot_tensor *gradients = layer->gradients;
    double by_row = step_elements(layer->values) + step_elements(gradients) +
                    elements(&gradients[INGOT_RNN_INPUT_WEIGHT]);
    if (node->kind == INGOT_KIND_RECURRENCE || gradients[INGOT_RNN_INPUT].buffer)
        by_row += elements(&layer->values[INGOT_RNN_INPUT_WEIGHT]);
    return by_row * (double)layer->values[INGOT_RNN_INPUT].sizes[0];
}

static void add_cost(const ingot_node *node, ingot_cost *cost)
{
    enum { PASSES = 4, GATE_OPERATIONS = 24, LAUNCHES_AROUND = 4 };
    const ingot_recurrence *layer = layer_of(node);
    ingot_recurrence_sizes sizes = ingot_recurrence_sizes_of(layer);
    double gates = (double)sizes.rows * (double)sizes.gates;
    double steps = (double)layer->steps;
    cost->operations += GATE_OPERATIONS * gates;
    cost->bytes += (PASSES * gates + steps * step_elements(layer->values)) *
                   (double)ingot_dtype_size(ingot_value_type(node->uses[0].dtype));
    cost->launches = LAUNCHES_AROUND + steps * (layer->values[INGOT_RNN_PROJECTION].buffer ? 4 : 2);
}

/* The node's layer, on the routine's memories. */
static ingot_recurrence bind(ingot_stream *s, const ingot_routine *routine)
{
    const ingot_recurrence_details *details = routine->call->details;
    ingot_recurrence layer = details->layer;
    layer.batch_sizes = layer.batch_sizes ? details->batch_sizes : NULL;
    s->builder.name =
        ingot_cells[layer.cell].names[routine->kind == INGOT_KIND_RECURRENCE_BACKWARD];
    uint64_t operands = (uint64_t)details->writes << INGOT_RNN_TENSORS | details->reads;
    for (int o = 0; operands; operands &= operands - 1, o++) {
        ingot_tensor *tensor =
            ingot_rnn_tensor(&layer, __builtin_ctzll(operands) % INGOT_RNN_TENSORS);
        *tensor = ingot_stream_operand(s, routine, o, tensor);
    }
    return layer;
}

static ingot_error *run_on_host(ingot_recurrence layer, void **workspace)
{
    for (int t = 0; t < INGOT_RNN_TENSORS; t++) {
        ingot_tensor *tensor = ingot_rnn_tensor(&layer, t);
        if (!tensor->buffer)
            continue;
        ingot_error *err = ingot_memory_for_host(tensor->buffer->memory, INGOT_READ);
        if (err)
            return err;
        tensor->buffer = tensor->buffer->memory->host;
    }
    return ingot_rt.host.run_recurrence(&layer, workspace);
}

/* Setting the host's kernel up takes longer than a single step, or a few small ones. */
static bool suits_host(const ingot_recurrence *layer)
{
    enum { FEW_STEPS = 8, FEW_ROWS = 32 };
    return layer->has_host_kernel && layer->steps > 1 &&
           (layer->steps > FEW_STEPS || layer->values[INGOT_RNN_INPUT].sizes[0] > FEW_ROWS);
}

static void unroll(ingot_stream *s, const ingot_routine *routine)
{
    ingot_recurrence layer = bind(s, routine);
    const ingot_buffer *saved = layer.values[INGOT_RNN_SAVED].buffer;
    ingot_keepsake keepsake = {.free_workspace = ingot_rt.host.free_workspace};
    if (suits_host(&layer) && !s->engine->vtable->device) {
        /* The result stands for the workspace wherever memory is counted, and needs no pages. */
        if (saved && saved->memory->capacity >= INGOT_SMALLEST_MAPPED)
            ingot_memory_drop_pages(saved->memory);
        s->builder.error = run_on_host(layer, &keepsake.workspace);
    } else {
        ingot_step_forward(s, &layer);
        keepsake.is_filled = true;
    }
    if (saved)
        saved->memory->keepsake = keepsake;
}

static void save_again(ingot_stream *s, ingot_recurrence *layer)
{
    ingot_recurrence_sizes sizes = ingot_recurrence_sizes_of(layer);
    ingot_tensor *saved = &layer->values[INGOT_RNN_SAVED];
    *saved = ingot_scratch(&s->builder, saved->dtype, saved->rank, saved->sizes);
    layer->values[INGOT_RNN_OUTPUT].buffer = NULL;
    ingot_step_forward(s, layer);
    if (s->runs)
        ingot_rt.stats.multiply_adds[s->engine->id] +=
            (double)sizes.rows * (double)sizes.gates * (double)(sizes.inputs + sizes.outputs);
}

static void unroll_backward(ingot_stream *s, const ingot_routine *routine)
{
    ingot_recurrence layer = bind(s, routine);
    ingot_keepsake keepsake = layer.values[INGOT_RNN_SAVED].buffer->memory->keepsake;
    if (keepsake.workspace && !s->engine->vtable->device) {
        s->builder.error = run_on_host(layer, &keepsake.workspace);
        return;
    }
    if (layer.has_host_kernel && !keepsake.is_filled)
        save_again(s, &layer);
    ingot_step_backward(s, &layer);
}

const ingot_kind_info ingot_recurrence_kind = {
    .multiply_adds = multiply_adds, .unroll = unroll, .add_unrolled_cost = add_cost};

const ingot_kind_info ingot_recurrence_backward_kind = {
    .multiply_adds = multiply_adds, .unroll = unroll_backward, .add_unrolled_cost = add_cost};
