// observe.h: telling libingot of the events that only the binding sees.
#pragma once

#include "kernels.h"

#include <atomic>

namespace ingot
{

inline std::atomic<bool> observing;
inline std::atomic<bool> profiling;

void count_element_read();
void mark_profile();

// The program is asking for the value of one element.
inline void note_element_read()
{
    if (observing.load(std::memory_order_relaxed)) [[unlikely]]
        count_element_read();
}

// An op is about to be offered to libingot.
inline void note_recording()
{
    if (profiling.load(std::memory_order_relaxed)) [[unlikely]]
        mark_profile();
}

// Its dtype and shape, and its layout unless that is the usual one.
std::string describe_tensor(const at::Tensor &tensor);

// Calls `op` on tensors that are on the CPU by now, and counts that as a fallback.
void call_fallback(const c10::OperatorHandle &op, Stack *stack);

// The autograd node that this thread is running, such as "MulBackward0", or "".
std::string backward_node_name();

} // namespace ingot
