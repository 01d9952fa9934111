// bernoulli.h: masks from the CPU's stream, which libingot draws faster than PyTorch does.
#pragma once

#include "kernels.h"

namespace ingot
{

// As bernoulli_(p, generator), for a CPU generator. False, with nothing drawn, if it cannot.
bool fill_with_mask(const at::Tensor &self, double p, const at::Generator &generator);

} // namespace ingot
