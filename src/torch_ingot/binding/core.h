// core.h: the vocabulary that PyTorch and libingot share: the device, errors and dtypes.
#pragma once

#include "internals.h"

#include <c10/core/Device.h>
#include <c10/core/DispatchKey.h>
#include <c10/core/ScalarType.h>
#include <ingot.h>

#include <array>
#include <atomic>
#include <optional>

namespace ingot
{

constexpr auto device_type = c10::DeviceType::PrivateUse1;
constexpr auto device_key = c10::DispatchKey::PrivateUse1;
constexpr auto autocast_key = c10::DispatchKey::AutocastPrivateUse1;

inline c10::Device the_device()
{
    return {device_type, 0};
}

inline void check_device(c10::Device device)
{
    TORCH_CHECK(device.index() <= 0, "invalid device ordinal ", device,
                ": there is one ingot device, ", the_device());
}

inline std::atomic<int64_t> out_of_memory_count;

// Frees `error` and throws it as PyTorch's exception of the same kind.
[[noreturn]] void throw_error(ingot_error *error);

inline void check(ingot_error *error)
{
    if (error)
        throw_error(error);
}

// In the order of ingot_dtype.
constexpr std::array<c10::ScalarType, INGOT_DTYPE_COUNT> scalar_types = {
    c10::kBool, c10::kByte,     c10::kChar,  c10::kShort,  c10::kInt,          c10::kLong,
    c10::kHalf, c10::kBFloat16, c10::kFloat, c10::kDouble, c10::kComplexFloat, c10::kComplexDouble,
};

inline std::optional<ingot_dtype> dtype_of(c10::ScalarType type)
{
    static constexpr auto dtypes = [] {
        std::array<std::optional<ingot_dtype>, c10::NumScalarTypes + 1> table{};
        for (size_t i = 0; i < scalar_types.size(); i++)
            table[static_cast<size_t>(scalar_types[i])] = static_cast<ingot_dtype>(i);
        return table;
    }();
    return dtypes[static_cast<size_t>(type)];
}

// One `T` that is never destroyed: tensors may be freed after static destructors have run.
template <class T> T &immortal()
{
    static T *instance = new T;
    return *instance;
}

} // namespace ingot
