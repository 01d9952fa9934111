// mixing.h: under the redirect, an op takes CPU tensors beside the device's.
//
// Libraries are told that a tensor is not on CUDA, and so leave their own on the CPU.
#pragma once

#include <atomic>

namespace ingot
{

inline std::atomic<bool> devices_may_mix;
inline std::atomic<bool> devices_have_mixed;

// Tells whether an op may take the CPU tensor that it has met, and notes that it did.
inline bool admit_cpu_tensor()
{
    if (devices_may_mix)
        devices_have_mixed = true;
    return devices_may_mix;
}

} // namespace ingot
