// host.h: what PyTorch provides to libingot: its threads, its matrix product and its CPU kernels.
#pragma once

#include "core.h"

namespace ingot
{

ingot_host pytorch_host();

} // namespace ingot
