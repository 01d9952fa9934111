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

bool is_half_tensor(const c10::IValue &value)
{
    return value.isTensor() && value.toTensor().defined() &&
           (value.toTensor().scalar_type() == c10::kHalf ||
            value.toTensor().scalar_type() == c10::kBFloat16);
}

// The results of `op` on float32 copies of its half tensors, in the type of the first of those.
Stack results_by_float32(const c10::OperatorHandle &op, const Stack &arguments)
{
    const auto half = std::ranges::find_if(arguments, is_half_tensor)->toTensor().scalar_type();
    Stack wide = arguments;
    for (c10::IValue &value : wide)
        if (is_half_tensor(value))
            value = value.toTensor().to(c10::kFloat);
    Stack results = wide;
    call_fallback(op, &results);
    for (size_t i = 0; i < wide.size(); i++) {
        if (!is_half_tensor(arguments[i]) || !is_written(op.schema().arguments()[i]))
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
        if (result.isTensor() && result.toTensor().scalar_type() == c10::kFloat &&
            std::ranges::none_of(arguments, [&](const auto &given) { return given.is(result); }))
            result = result.toTensor().to(half);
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
    if (!is_redirected || std::ranges::none_of(values, is_half_tensor)) {
        call_fallback(op, stack);
        return;
    }
    const Stack arguments(values.begin(), values.end());
    const size_t start = stack->size() - values.size();
    try {
        call_fallback(op, stack);
    } catch (const c10::NotImplementedError &error) {
        if (!error.msg().ends_with("for 'Half'") && !error.msg().ends_with("for 'BFloat16'"))
            throw;
        stack->resize(start);
        for (c10::IValue &result : results_by_float32(op, arguments))
            stack->push_back(std::move(result));
    }
}

} // namespace ingot
