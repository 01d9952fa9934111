// pinned.h: "pinned" host memory. It is ordinary memory, tracked so that is_pinned() is true.
#pragma once

#include <c10/core/Allocator.h>

namespace ingot
{

c10::Allocator *pinned_allocator();
bool is_pinned(const void *address);

} // namespace ingot
