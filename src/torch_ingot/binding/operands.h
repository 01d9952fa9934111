// operands.h: turning arguments that libingot does not take into equivalent ones that it does.
#pragma once

#include "kernels.h"

namespace ingot
{

// Moves the CPU tensors in a list of indices to the device.
void upload_indices(c10::IValue &indices);

// In the call at the top of `stack`: resolves lazy conjugates, replaces masks by the positions that
// they select, and uploads CPU tensors where devices may mix. Tells whether anything changed.
bool simplify_operands(const c10::FunctionSchema &schema, Stack &stack);

} // namespace ingot
