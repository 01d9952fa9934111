// recurrent_layer.h: one direction of one recurrent layer, as libingot and autograd see it.
#pragma once

#include "host_lstm.h"
#include "kernels.h"

namespace ingot
{

// By ingot_cell.
constexpr std::array layer_ops = {"lstm", "gru", "rnn_tanh", "rnn_relu"};

// As in ingot_recurrence.
struct Recurrence {
    ingot_cell cell;
    bool is_reversed;
    int64_t steps;
    std::vector<int64_t> batch_sizes;
};

// A recorded layer is no op of the dispatcher's. So it will not do where a mode, a transform, a
// subclass or the verifier is to see the ops.
bool can_record(at::TensorList tensors);

bool needs_gradient(at::TensorList tensors);

// The output and the last states, or nothing if libingot declines.
std::vector<at::Tensor> record_layer(const Recurrence &recurrence, const RoleTensors &arguments,
                                     bool is_output_shown);

// Runs one of the layers' ops on the CPU, through copies that autograd sees.
void run_layers_on_host(const c10::OperatorHandle &op, Stack *stack);

} // namespace ingot
