// program_line.h: which line of the user's Python program is running.
#pragma once

#include <ingot.h>

#include <string>
#include <vector>

namespace ingot
{

// Code under `folders` is passed over, unless it is in a package that was installed there.
void find_lines_outside(std::vector<std::string> folders);

// An ingot_locator, for an `out` that starts empty. It waits for the GIL, so libingot's must not be
// held.
void locate_line(ingot_line *out);

} // namespace ingot
