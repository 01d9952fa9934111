// core.cpp: libingot's errors as PyTorch's exceptions.
#include "core.h"

#include <string>

namespace ingot
{

void throw_error(ingot_error *error)
{
    const std::string message = ingot_error_message(error);
    const ingot_error_kind kind = ingot_error_get_kind(error);
    ingot_error_free(error);
    out_of_memory_count += kind == INGOT_ERROR_MEMORY;
    TORCH_CHECK_WITH(OutOfMemoryError, kind != INGOT_ERROR_MEMORY, message);
    TORCH_CHECK_INDEX(kind != INGOT_ERROR_INDEX, message);
    C10_THROW_ERROR(Error, message);
}

} // namespace ingot
