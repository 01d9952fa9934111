// host_lstm.h: oneDNN's LSTM, which is PyTorch's one tuned kernel for a recurrent layer on the CPU.
#pragma once

#include "core.h"

namespace ingot
{

// By ingot_rnn_role, and undefined where absent.
using RoleTensors = std::array<at::Tensor, INGOT_RNN_ROLES>;

// Whether stock would use it for these arguments of an LSTM whose sequences are not packed.
bool has_host_lstm(const RoleTensors &arguments, bool saves);

// These are ingot_host's `run_recurrence` and `free_workspace`, on CPU tensors.
void *run_host_lstm(const RoleTensors &values, bool is_reversed);
void run_host_lstm_backward(const RoleTensors &values, const RoleTensors &gradients,
                            bool is_reversed, const void *workspace);
void free_lstm_workspace(void *workspace);

} // namespace ingot
