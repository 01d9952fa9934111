/* recurrence.c: checks a recurrent layer or its derivative, and records it as one node. */
#include "nodes/recurrence.h"

#include "base/error.h"
#include "base/runtime.h"
#include "nodes/cells.h"
#include "nodes/layout.h"
#include "tape/record.h"

enum { ARGUMENTS = (1 << INGOT_RNN_OUTPUT) - 1 };

static uint32_t present(const ingot_tensor *tensors)
{
    uint32_t roles = 0;
    for (int role = 0; role < INGOT_RNN_ROLES; role++)
        roles |= (uint32_t)(tensors[role].buffer != NULL) << role;
    return roles;
}

/* The dtype and sizes of a role's value and of its gradient. */
static ingot_tensor meta_of(const ingot_recurrence *layer, int role)
{
    ingot_recurrence_sizes s = ingot_recurrence_sizes_of(layer);
    const int64_t sizes[INGOT_RNN_ROLES][2] = {[INGOT_RNN_INPUT] = {s.rows, s.inputs},
                                               [INGOT_RNN_FIRST_HIDDEN] = {s.batch, s.outputs},
                                               [INGOT_RNN_FIRST_CELL] = {s.batch, s.units},
                                               [INGOT_RNN_INPUT_WEIGHT] = {s.gates, s.inputs},
                                               [INGOT_RNN_HIDDEN_WEIGHT] = {s.gates, s.outputs},
                                               [INGOT_RNN_INPUT_BIAS] = {s.gates},
                                               [INGOT_RNN_HIDDEN_BIAS] = {s.gates},
                                               [INGOT_RNN_PROJECTION] = {s.outputs, s.units},
                                               [INGOT_RNN_OUTPUT] = {s.rows, s.outputs},
                                               [INGOT_RNN_LAST_HIDDEN] = {s.batch, s.outputs},
                                               [INGOT_RNN_LAST_CELL] = {s.batch, s.units},
                                               [INGOT_RNN_SAVED] = {s.rows * s.saved}};
    ingot_dtype dtype = layer->values[INGOT_RNN_INPUT].dtype;
    return ingot_contiguous(role == INGOT_RNN_SAVED ? ingot_value_type(dtype) : dtype,
                            sizes[role][1] ? 2 : 1, sizes[role]);
}

/* Small enough that no product of two sizes overflows. */
static bool is_matrix(const ingot_tensor *tensor)
{
    enum { MOST = 1 << 29 };
    return ingot_tensor_fits(tensor) && ingot_is_float(tensor->dtype) && tensor->rank == 2 &&
           tensor->sizes[0] > 0 && tensor->sizes[0] < MOST && tensor->sizes[1] > 0 &&
           tensor->sizes[1] < MOST;
}

static bool has_its_arguments(const ingot_recurrence *layer)
{
    const ingot_tensor *values = layer->values;
    bool has_memory = ingot_cells[layer->cell].has_memory;
    if (!is_matrix(&values[INGOT_RNN_INPUT]) || !is_matrix(&values[INGOT_RNN_FIRST_HIDDEN]) ||
        (has_memory ? !is_matrix(&values[INGOT_RNN_FIRST_CELL])
                    : values[INGOT_RNN_FIRST_CELL].buffer != NULL))
        return false;
    ingot_recurrence_sizes sizes = ingot_recurrence_sizes_of(layer);
    return values[INGOT_RNN_INPUT_WEIGHT].buffer && values[INGOT_RNN_HIDDEN_WEIGHT].buffer &&
           !values[INGOT_RNN_INPUT_BIAS].buffer == !values[INGOT_RNN_HIDDEN_BIAS].buffer &&
           (values[INGOT_RNN_PROJECTION].buffer ? has_memory : sizes.units == sizes.outputs);
}

static bool steps_cover_rows(const ingot_recurrence *layer)
{
    ingot_recurrence_sizes sizes = ingot_recurrence_sizes_of(layer);
    const int64_t *counts = layer->batch_sizes;
    if (layer->steps < 1 || layer->steps > sizes.rows)
        return false;
    if (!counts)
        return layer->steps * sizes.batch == sizes.rows;
    int64_t rows = sizes.batch;
    for (int64_t step = 1; step < layer->steps; step++) {
        if (counts[step] < 1 || counts[step] > ingot_least(counts[step - 1], sizes.batch))
            return false;
        rows += counts[step];
    }
    return counts[0] == sizes.batch && rows == sizes.rows;
}

static bool is_valid(ingot_recurrence *layer, uint32_t reads)
{
    if ((unsigned)layer->cell > INGOT_CELL_RELU || !has_its_arguments(layer) ||
        !steps_cover_rows(layer) || (layer->has_host_kernel && !ingot_rt.host.run_recurrence))
        return false;
    for (; reads; reads &= reads - 1) {
        int index = __builtin_ctz(reads);
        const ingot_tensor *tensor = ingot_rnn_tensor(layer, index);
        ingot_tensor meta = meta_of(layer, index % INGOT_RNN_ROLES);
        if (!ingot_tensor_fits(tensor) || tensor->dtype != meta.dtype ||
            !ingot_same_shape(tensor, &meta) ||
            (index == INGOT_RNN_SAVED && !ingot_is_in_format(tensor, INGOT_CONTIGUOUS)))
            return false;
    }
    return true;
}

/* The batch sizes are not among the arguments, so no plan depends on them. */
static void stage(ingot_builder *b, ingot_kind kind, ingot_recurrence_details *details,
                  size_t detail_bytes, ingot_outcome *outcome)
{
    ingot_recurrence *layer = &details->layer;
    const int64_t traits[] = {layer->cell, layer->steps, details->reads, details->writes};
    ingot_arg args[INGOT_RNN_TENSORS + 1] = {
        {.kind = INGOT_ARG_INTS, .count = sizeof traits / sizeof *traits, .ints = traits}};
    ingot_tensor results[INGOT_MAX_RESULTS];
    ingot_op_record op = {.op = -1,
                          .arg_count = 1,
                          .args = args,
                          .results = results,
                          .details = details,
                          .detail_bytes = detail_bytes};
    for (int index = 0; index < INGOT_RNN_TENSORS; index++) {
        ingot_tensor *tensor = ingot_rnn_tensor(layer, index);
        if (details->reads >> index & 1) {
            args[op.arg_count++] = (ingot_arg){.kind = INGOT_ARG_TENSOR, .tensor = *tensor};
        } else if (details->writes >> index & 1) {
            ingot_tensor meta = meta_of(layer, index % INGOT_RNN_ROLES);
            *tensor = ingot_new_tensor(b, meta.dtype, meta.rank, meta.sizes, NULL);
            results[op.result_count++] = *tensor;
            outcome->results[outcome->count++] =
                (ingot_result){.kind = INGOT_RESULT_NEW, .tensor = *tensor};
        } else {
            *tensor = (ingot_tensor){0};
        }
    }
    ingot_record_routine(b, kind, &op);
}

/* `reads` and `writes` are as in the details. */
static ingot_error *record_locked(ingot_kind kind, ingot_recurrence *layer, uint32_t reads,
                                  uint32_t writes, ingot_outcome *outcome)
{
    if (!writes || !is_valid(layer, reads))
        return NULL;
    size_t count_bytes = layer->batch_sizes ? (size_t)layer->steps * sizeof(int64_t) : 0;
    ingot_recurrence_details *details = ingot_alloc(sizeof *details + count_bytes);
    if (!details)
        return ingot_error_no_memory();
    *details = (ingot_recurrence_details){*layer, reads, writes};
    if (count_bytes)
        memcpy(details->batch_sizes, layer->batch_sizes, count_bytes);
    ingot_builder b;
    ingot_builder_start(&b, ingot_cells[layer->cell].names[kind != INGOT_KIND_RECURRENCE], NULL);
    stage(&b, kind, details, sizeof *details + count_bytes, outcome);
    ingot_free(details);
    return ingot_tape_record(&b, outcome);
}

static ingot_error *record(ingot_kind kind, ingot_recurrence *layer, uint32_t reads,
                           uint32_t writes, bool *recorded)
{
    ingot_outcome outcome = {0};
    ingot_lock();
    ingot_error *err = ingot_check_ready();
    err = err ? err : record_locked(kind, layer, reads, writes, &outcome);
    ingot_unlock();
    for (int r = 0; r < outcome.count; r++, writes &= writes - 1)
        *ingot_rnn_tensor(layer, __builtin_ctz(writes)) = outcome.results[r].tensor;
    *recorded = outcome.recorded;
    return err;
}

static uint32_t results_of(const ingot_recurrence *layer)
{
    return 1U << INGOT_RNN_OUTPUT | 1U << INGOT_RNN_LAST_HIDDEN |
           (uint32_t)(layer->cell == INGOT_CELL_LSTM) << INGOT_RNN_LAST_CELL;
}

ingot_error *ingot_record_recurrence(ingot_recurrence *layer, bool saves, bool *recorded)
{
    return record(INGOT_KIND_RECURRENCE, layer, present(layer->values) & ARGUMENTS,
                  results_of(layer) | (uint32_t)saves << INGOT_RNN_SAVED, recorded);
}

ingot_error *ingot_record_recurrence_backward(ingot_recurrence *layer, unsigned wanted,
                                              bool *recorded)
{
    uint32_t arguments = present(layer->values) & ARGUMENTS;
    uint32_t reads = arguments | 1U << INGOT_RNN_SAVED |
                     (uint32_t)layer->has_host_kernel << INGOT_RNN_OUTPUT |
                     (present(layer->gradients) & results_of(layer)) << INGOT_RNN_ROLES;
    return record(INGOT_KIND_RECURRENCE_BACKWARD, layer, reads,
                  (wanted & arguments) << INGOT_RNN_ROLES, recorded);
}
