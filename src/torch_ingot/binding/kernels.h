// kernels.h: putting kernels into PyTorch's dispatcher, for the life of the process.
//
// <torch/library.h> does the same, but takes seconds longer to compile.
#pragma once

#include "core.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/FunctionRef.h>

#include <span>
#include <string_view>

namespace ingot
{

using c10::Stack;

// `name` is as in libingot: "add.Tensor".
std::optional<c10::OperatorHandle> find_op(std::string_view name);

// The inverse, for ATen's ops. Those of other libraries keep their namespace.
std::string name_of(const c10::OperatorHandle &op);

// Every op that has a kernel of its own for `key`.
std::vector<c10::OperatorHandle> ops_with_kernel(c10::DispatchKey key);

void add_kernel(const c10::OperatorHandle &op, c10::DispatchKey key, c10::KernelFunction kernel,
                std::optional<internals::CppSignature> signature = std::nullopt);
void add_kernel(std::string_view name, c10::DispatchKey key, c10::KernelFunction kernel,
                std::optional<internals::CppSignature> signature = std::nullopt);
void add_default_kernel(c10::DispatchKey key, c10::KernelFunction kernel);

template <auto *function> c10::KernelFunction boxed()
{
    return c10::KernelFunction::makeFromBoxedFunction<function>();
}

template <auto *function>
void add_function(std::string_view name, c10::DispatchKey key = device_key)
{
    using Signature = std::remove_pointer_t<decltype(function)>;
    using Pointer = c10::CompileTimeFunctionPointer<Signature, function>;
    add_kernel(name, key, c10::KernelFunction::makeFromUnboxedFunction(Pointer()),
               internals::CppSignature::make<Signature>());
}

inline std::span<c10::IValue> last(Stack &stack, size_t count)
{
    return std::span(stack).last(count);
}

inline bool is_written(const c10::Argument &argument)
{
    return argument.alias_info() && argument.alias_info()->isWrite();
}

// Tensor?[], which ATen uses only for indices. They may be on the host.
bool is_index_list(const c10::Argument &argument);

// Replaces each defined tensor in `value`, which may be a list, by what `convert` makes of it.
void convert_tensors(c10::IValue &value, c10::function_ref<at::Tensor(const at::Tensor &)> convert);

} // namespace ingot
