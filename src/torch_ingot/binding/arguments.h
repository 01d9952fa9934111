// arguments.h: an op's arguments as libingot takes them. This is the per-op path, so it stays off
// the heap.
#pragma once

#include "kernels.h"
#include "numbers.h"

#include <c10/util/SmallVector.h>

#include <algorithm>

namespace ingot
{

enum class Role : uint8_t { input, written, indices, dtype, integers, pin_memory };

Role role_of(const c10::Argument &argument);

// Each `describe` returns false for an argument that ingot_arg cannot express.

inline bool describe(std::optional<ingot_number> number, ingot_arg &out)
{
    out.kind = INGOT_ARG_NUMBER;
    out.number = number.value_or(ingot_number{});
    return number.has_value();
}

bool describe(const at::Tensor &tensor, Role role, ingot_arg &out);
bool describe(const c10::IValue &value, Role role, ingot_arg &out); // anything but a list

inline bool describe(const c10::Scalar &value, Role, ingot_arg &out)
{
    return describe(to_number(value), out);
}

inline bool describe(int64_t value, Role, ingot_arg &out)
{
    return describe(integer_number(value), out);
}

inline bool describe(bool value, Role, ingot_arg &out)
{
    return describe(integer_number(value, INGOT_BOOL), out);
}

inline bool describe(c10::ScalarType type, Role, ingot_arg &out)
{
    const auto dtype = dtype_of(type);
    out.kind = INGOT_ARG_DTYPE;
    out.dtype = dtype.value_or(INGOT_BOOL);
    return dtype.has_value();
}

inline bool describe(c10::MemoryFormat format, Role role, ingot_arg &out)
{
    return describe(static_cast<int64_t>(format), role, out);
}

inline bool describe(c10::Device device, Role, ingot_arg &out)
{
    out.kind = INGOT_ARG_DEVICE;
    return device.is_privateuseone() && device.index() <= 0;
}

inline bool describe(c10::OptionalIntArrayRef list, Role, ingot_arg &out)
{
    out.kind = list ? INGOT_ARG_INTS : INGOT_ARG_NONE;
    out.count = list ? static_cast<int>(list->size()) : 0;
    out.ints = list ? list->data() : nullptr;
    return true;
}

template <class T> bool describe(const std::optional<T> &value, Role role, ingot_arg &out)
{
    out.kind = INGOT_ARG_NONE;
    return !value || describe(*value, role, out);
}

// Those of one boxed call.
class Arguments
{
  public:
    bool describe_all(std::span<const c10::IValue> values, std::span<const Role> roles)
    {
        // Sized first, because arguments point into these vectors.
        size_t item_count = values.size();
        size_t integer_count = 0;
        for (size_t i = 0; i < values.size(); i++)
            if (values[i].isList())
                (roles[i] == Role::integers ? integer_count : item_count) +=
                    values[i].toListRef().size();
        items.resize_for_overwrite(item_count);
        integers.reserve(integer_count);
        next_item = values.size();
        for (size_t i = 0; i < values.size(); i++) {
            const bool described = values[i].isList()
                                       ? describe_list(values[i].toListRef(), roles[i], items[i])
                                       : describe(values[i], roles[i], items[i]);
            if (!described)
                return false;
        }
        return true;
    }

    const ingot_arg *data() const
    {
        return items.data();
    }

  private:
    bool describe_list(c10::ArrayRef<c10::IValue> list, Role role, ingot_arg &out)
    {
        out.count = static_cast<int>(list.size());
        if (role != Role::integers) {
            out.kind = INGOT_ARG_LIST;
            out.list = items.data() + next_item;
            return std::ranges::all_of(list, [&](const c10::IValue &item) {
                return describe(item, role, items[next_item++]);
            });
        }
        out.kind = INGOT_ARG_INTS;
        out.ints = integers.end();
        for (const c10::IValue &item : list) {
            if (!item.isInt() && !item.isBool())
                return false;
            integers.push_back(item.isInt() ? item.toInt() : item.toBool());
        }
        return true;
    }

    c10::SmallVector<ingot_arg, 24> items; // the arguments, then the members of their lists
    c10::SmallVector<int64_t, 32> integers;
    size_t next_item = 0;
};

} // namespace ingot
