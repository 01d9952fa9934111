// kernels.cpp: see kernels.h.
#include "kernels.h"

namespace ingot
{
namespace
{

constexpr std::string_view aten = "aten::";

void keep(c10::RegistrationHandleRAII registration)
{
    immortal<std::vector<c10::RegistrationHandleRAII>>().push_back(std::move(registration));
}

} // namespace

std::optional<c10::OperatorHandle> find_op(std::string_view name)
{
    const size_t dot = name.find('.');
    const std::string overload(dot == std::string_view::npos ? "" : name.substr(dot + 1));
    return c10::Dispatcher::singleton().findSchema(
        {std::string(aten).append(name.substr(0, dot)), overload});
}

std::string name_of(const c10::OperatorHandle &op)
{
    const std::string name = c10::toString(op.operator_name());
    return name.starts_with(aten) ? name.substr(aten.size()) : name;
}

std::vector<c10::OperatorHandle> ops_with_kernel(c10::DispatchKey key)
{
    c10::Dispatcher &dispatcher = c10::Dispatcher::singleton();
    std::vector<c10::OperatorHandle> ops;
    for (const c10::OperatorName &name : dispatcher.getRegistrationsForDispatchKey(key))
        if (const auto op = dispatcher.findSchema(name))
            ops.push_back(*op);
    return ops;
}

void add_kernel(const c10::OperatorHandle &op, c10::DispatchKey key, c10::KernelFunction kernel,
                std::optional<internals::CppSignature> signature)
{
    keep(c10::Dispatcher::singleton().registerImpl(op.operator_name(), key, std::move(kernel),
                                                   signature, nullptr, "ingot"));
}

void add_kernel(std::string_view name, c10::DispatchKey key, c10::KernelFunction kernel,
                std::optional<internals::CppSignature> signature)
{
    const auto op = find_op(name);
    TORCH_CHECK(op, "this PyTorch has no operator ", aten, name);
    add_kernel(*op, key, std::move(kernel), signature);
}

void add_default_kernel(c10::DispatchKey key, c10::KernelFunction kernel)
{
    keep(c10::Dispatcher::singleton().registerFallback(key, std::move(kernel), "ingot"));
}

bool is_index_list(const c10::Argument &argument)
{
    return *argument.type() == *c10::ListType::ofOptionalTensors();
}

void convert_tensors(c10::IValue &value, c10::function_ref<at::Tensor(const at::Tensor &)> convert)
{
    if (value.isTensor()) {
        if (value.toTensor().defined())
            value = convert(value.toTensor());
    } else if (value.isTensorList() || value.isOptionalTensorList()) {
        // The caller may share the list.
        internals::GenericList converted(value.toList().elementType());
        converted.reserve(value.toListRef().size());
        for (const c10::IValue &item : value.toListRef()) {
            const bool defined = item.isTensor() && item.toTensor().defined();
            converted.push_back(defined ? c10::IValue(convert(item.toTensor())) : item);
        }
        value = converted;
    }
}

} // namespace ingot
