// program_line.h: which line of the user's Python program is running.
#pragma once

#include <ingot.h>

#include <string>
#include <vector>

namespace ingot
{

// Code under `folders` is not the user's, unless it is in a package that was installed there.
void find_lines_outside(std::vector<std::string> folders);

// An ingot_locator. It waits for the GIL, so libingot's must not be held.
void locate_line(ingot_line *out);

} // namespace ingot
