// fallback.h: running PyTorch's CPU kernels on device tensors.
#pragma once

#include "kernels.h"

namespace ingot
{

// A boxed kernel for any op. It computes only what the op reads or overwrites.
void run_on_host(const c10::OperatorHandle &op, Stack *stack);

// As is_written, and batch norm's running statistics, which its schemas do not say it updates.
bool is_updated(const c10::Argument &argument);

// Raises PyTorch's error for mixed devices, unless `device` is this one or may mix with it.
void check_on_device(c10::Device device, const c10::OperatorHandle &op,
                     const c10::Argument &argument);

// Whether what the CPU runs for `op` works only there.
bool needs_host_kernel(const c10::OperatorHandle &op);

// Whether `op` lacks a kernel for `key`, and would keep its gradient if it got one.
bool can_override(const c10::OperatorHandle &op, c10::DispatchKey key);

void count_host_op(const c10::OperatorHandle &op);
std::vector<std::pair<std::string, int64_t>> host_op_counts();

} // namespace ingot
