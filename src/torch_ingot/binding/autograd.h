// autograd.h: keeps PyTorch's backward pass working for the CPU and for any other accelerator.
#pragma once

#include <c10/core/TensorImpl.h>

#include <span>

namespace ingot
{

// Starts the autograd engine with no thread for any device. It would start them at the first
// backward pass, and then refuse to run in a forked child.
void start_autograd_without_threads();

// Lets the engine run the nodes behind `roots` that belong to MPS or CUDA, and tells if any do.
bool admit_other_accelerators(std::span<c10::TensorImpl *const> roots);

// Makes each gradient behind `roots` arrive on the device of its tensor, after devices have mixed.
void carry_gradients_across(std::span<c10::TensorImpl *const> roots);

} // namespace ingot
