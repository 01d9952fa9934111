// host_memory.h: holds PyTorch's CPU kernels to ingot's memory limit when they work for the device,
// and has ingot's pool make way for other CPU tensors.
#pragma once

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

void register_host_memory();

} // namespace ingot
