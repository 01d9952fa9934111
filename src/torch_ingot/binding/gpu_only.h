// gpu_only.h: under the redirect, calls that a GPU has a kernel for and the CPU has not.
#pragma once

#include "kernels.h"

namespace ingot
{

// Lets the kernel for `key` serve a custom op that has none for the CPU. It must be one in Python:
// a compiled one would hand the device's memory to a driver.
void admit_gpu_kernel(const char *op, c10::DispatchKey key);

// Runs such a kernel on the device's tensors. False, with nothing done, if `op` has none.
bool call_gpu_kernel(const c10::OperatorHandle &op, Stack *stack);

// As call_fallback, but a kernel that lacks a type which CUDA has computes in a wider one.
void call_fallback_in_any_precision(const c10::OperatorHandle &op, Stack *stack);

} // namespace ingot
