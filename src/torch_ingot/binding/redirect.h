// redirect.h: what the redirect changes in ops. Chiefly, they take CPU tensors beside the device's.
//
// Libraries are told that a tensor is not on CUDA, and so leave their own on the CPU.
#pragma once

#include <atomic>

namespace ingot
{

inline std::atomic<bool> is_redirected;
inline std::atomic<bool> devices_have_mixed;

// Tells whether an op may take the CPU tensor that it has met, and notes that it did.
inline bool admit_cpu_tensor()
{
    if (is_redirected)
        devices_have_mixed = true;
    return is_redirected;
}

} // namespace ingot
