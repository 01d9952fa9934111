// widened.h: half-precision products, convolutions and attention, computed in float32 and rounded
// once. Without oneDNN's help, PyTorch's own kernels for them are tens of times slower. The work is
// done in parts, so that the float32 copies stay small.
#pragma once

#include "kernels.h"

namespace ingot
{

bool is_better_widened(c10::ScalarType type);

// For matrices, or batches of them, on the CPU.
void multiply_widened(const at::Tensor &out, const at::Tensor &a, const at::Tensor &b);

// Calls `op` on the CPU, and fills those of `results` that are defined. False, with nothing done,
// if the call is better left as it is.
bool call_widened(const c10::OperatorHandle &op, const Stack &arguments,
                  c10::ArrayRef<at::Tensor> results);

} // namespace ingot
