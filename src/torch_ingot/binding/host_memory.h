// host_memory.h: holds PyTorch's CPU kernels to ingot's memory limit when they work for the device,
// and has ingot's pool make way for other CPU tensors.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <span>

namespace ingot
{

// While one lives with `true`, a large CPU allocation on this thread that passes the limit throws
// OutOfMemoryError before it is made. It must be `false` under libingot's lock.
class HostMemoryLimit
{
  public:
    explicit HostMemoryLimit(bool enforced);
    HostMemoryLimit(const HostMemoryLimit &) = delete;
    HostMemoryLimit &operator=(const HostMemoryLimit &) = delete;
    ~HostMemoryLimit();

  private:
    bool was_enforced;
};

// While one lives, a CPU allocation on this thread of just a target's size gets that target's
// memory. A kernel thus builds its results where they are wanted. It must outlive all that it has
// lent to.
class ResultLoans
{
  public:
    explicit ResultLoans(std::span<const at::Tensor> targets);
    ResultLoans(const ResultLoans &) = delete;
    ResultLoans &operator=(const ResultLoans &) = delete;
    ~ResultLoans();

    c10::DataPtr lend(size_t bytes); // empty if no target of that size is free

    // Ends the lending. Each result then is its own target, or shares memory with none.
    void settle(std::span<c10::IValue> results);

  private:
    struct Loan {
        at::Tensor target;
        bool is_out = false;
    };
    c10::SmallVector<Loan, 3> loans;
};

void register_host_memory();

} // namespace ingot
