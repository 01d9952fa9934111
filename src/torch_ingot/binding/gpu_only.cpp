// gpu_only.cpp: see gpu_only.h.
#include "gpu_only.h"
#include "observe.h"
#include "redirect.h"
#include "table_mutex.h"

#include <algorithm>

namespace ingot
{
namespace
{

using GpuKernels = std::unordered_map<std::string, c10::DispatchKey>; // by op

std::optional<c10::DispatchKey> gpu_kernel_of(const c10::OperatorHandle &op)
{
    const std::lock_guard lock(table_mutex());
    const auto found = immortal<GpuKernels>().find(c10::toString(op.operator_name()));
    return found == immortal<GpuKernels>().end() ? std::nullopt : std::optional(found->second);
}

bool has_type(const c10::IValue &value, c10::ScalarType type)
{
    return value.isTensor() && value.toTensor().defined() && value.toTensor().scalar_type() == type;
}

// The type of the first tensor that a GPU's kernel takes, and the CPU's may not.
std::optional<c10::ScalarType> doubtful_type(const c10::OperatorHandle &op,
                                             std::span<const c10::IValue> arguments)
{
    for (const c10::IValue &value : arguments) {
        if (!value.isTensor() || !value.toTensor().defined())
            continue;
        const c10::ScalarType type = value.toTensor().scalar_type();
        if (type == c10::kHalf || type == c10::kBFloat16 ||
            (c10::isIntegralType(type, false) && op.schema().name() == "aten::histc"))
            return type;
    }
    return std::nullopt;
}

// The results of `op` on wider copies of its tensors of the type `narrow`, in that type.
Stack results_when_widened(const c10::OperatorHandle &op, const Stack &arguments,
                           c10::ScalarType narrow)
{
    const c10::ScalarType wider = c10::isFloatingType(narrow) ? c10::kFloat : c10::kDouble;
    Stack wide = arguments;
    for (c10::IValue &value : wide)
        if (has_type(value, narrow))
            value = value.toTensor().to(wider);
    Stack results = wide;
    call_fallback(op, &results);
    for (size_t i = 0; i < wide.size(); i++) {
        if (!has_type(arguments[i], narrow) || !is_written(op.schema().arguments()[i]))
            continue;
        const at::Tensor &target = arguments[i].toTensor();
        if (target.sizes() != wide[i].toTensor().sizes())
            target.resize_(wide[i].toTensor().sizes());
        target.copy_(wide[i].toTensor());
        for (c10::IValue &result : results)
            if (result.is(wide[i]))
                result = target;
    }
    for (c10::IValue &result : results)
        if (has_type(result, wider) &&
            std::ranges::none_of(arguments, [&](const auto &given) { return given.is(result); }))
            result = result.toTensor().to(narrow);
    return results;
}

} // namespace

void admit_gpu_kernel(const char *op, c10::DispatchKey key)
{
    const std::lock_guard lock(table_mutex());
    immortal<GpuKernels>()[op] = key;
}

bool call_gpu_kernel(const c10::OperatorHandle &op, Stack *stack)
{
    if (!is_redirected || op.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU))
        return false;
    const auto key = gpu_kernel_of(op);
    if (!key || !op.hasKernelForDispatchKey(*key))
        return false;
    op.redispatchBoxed(c10::DispatchKeySet(*key), stack);
    return true;
}

void call_fallback_in_any_precision(const c10::OperatorHandle &op, Stack *stack)
{
    const std::span<c10::IValue> values = last(*stack, op.schema().arguments().size());
    const auto narrow = is_redirected ? doubtful_type(op, values) : std::nullopt;
    if (!narrow) {
        call_fallback(op, stack);
        return;
    }
    const Stack arguments(values.begin(), values.end());
    const size_t start = stack->size() - values.size();
    try {
        call_fallback(op, stack);
    } catch (const c10::NotImplementedError &error) {
        if (!error.msg().ends_with(c10::str("not implemented for '", *narrow, "'")))
            throw;
        stack->resize(start);
        for (c10::IValue &result : results_when_widened(op, arguments, *narrow))
            stack->push_back(std::move(result));
    }
}

} // namespace ingot
