// findings.h: whether one call came out as it does on stock PyTorch, and how to say that it did
// not.
#pragma once

#include "snapshot.h"

namespace ingot
{

// Each returns a finding, or "", and throws if it cannot tell. Both compute the snapshots.
std::string find_difference(const Call &call);
std::string find_nan(const Call &call);

// Whether a NaN was given to the call, other than in a tensor that it only overwrites.
bool was_given_nan(const Call &call);

} // namespace ingot
