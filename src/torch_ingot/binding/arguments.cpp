// arguments.cpp: see arguments.h.
#include "arguments.h"
#include "storage.h"

namespace ingot
{
namespace
{

bool describe_host_scalar(const at::Tensor &tensor, ingot_dtype dtype, ingot_arg &out)
{
    if (!describe(to_number(load_scalar(tensor.const_data_ptr(), dtype)), out))
        return false;
    if (!tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
        out.number.was_tensor = true;
        out.number.dtype = dtype;
    }
    return true;
}

} // namespace

Role role_of(const c10::Argument &argument)
{
    c10::TypePtr type = argument.real_type();
    if (const auto optional = type->cast<c10::OptionalType>())
        type = optional->getElementType();
    if (is_written(argument))
        return Role::written;
    if (is_index_list(argument))
        return Role::indices;
    if (type->kind() == c10::TypeKind::ScalarTypeType)
        return Role::dtype;
    if (const auto list = type->cast<c10::ListType>()) {
        const c10::TypeKind item = list->getElementType()->kind();
        if (item == c10::TypeKind::IntType || item == c10::TypeKind::SymIntType ||
            item == c10::TypeKind::BoolType)
            return Role::integers;
    }
    return argument.name() == "pin_memory" ? Role::pin_memory : Role::input;
}

bool describe(const at::Tensor &tensor, Role role, ingot_arg &out)
{
    if (!tensor.defined()) {
        out.kind = INGOT_ARG_NONE;
        return true;
    }
    constexpr c10::DispatchKeySet lazy_values{
        c10::DispatchKey::Conjugate, c10::DispatchKey::Negative, c10::DispatchKey::ZeroTensor};
    const c10::TensorImpl &impl = *tensor.unsafeGetTensorImpl();
    const auto dtype = dtype_of(tensor.scalar_type());
    if (!dtype || !impl.key_set().has(c10::DispatchKey::Dense) ||
        impl.key_set().has_any(lazy_values))
        return false;
    const c10::IntArrayRef sizes = impl.sizes();
    if (impl.is_cpu() && sizes.empty() && role != Role::written)
        return describe_host_scalar(tensor, *dtype, out);
    if (!impl.is_privateuseone() || sizes.size() > INGOT_MAX_RANK)
        return false;
    const Place place = find_storage(*impl.unsafe_storage().unsafeGetStorageImpl());
    if (!place.buffer || place.offset != 0)
        return false;
    out.kind = INGOT_ARG_TENSOR;
    out.tensor = {place.buffer,          *dtype, static_cast<int>(sizes.size()),
                  impl.storage_offset(), {},     {}};
    const c10::IntArrayRef strides = impl.strides();
    for (size_t d = 0; d < sizes.size(); d++) {
        out.tensor.sizes[d] = sizes[d];
        out.tensor.strides[d] = strides[d];
    }
    return true;
}

bool describe(const c10::IValue &value, Role role, ingot_arg &out)
{
    out.count = 0;
    if (value.isTensor())
        return describe(value.toTensor(), role, out);
    if (value.isNone()) {
        out.kind = INGOT_ARG_NONE;
        return true;
    }
    if (role == Role::dtype)
        return describe(value.toScalarType(), role, out);
    if (value.isInt())
        return describe(integer_number(value.toInt()), out);
    if (value.isDouble())
        return describe(real_number(value.toDouble()), out);
    if (role == Role::pin_memory && value.toBool())
        return false;
    if (value.isScalar())
        return describe(to_number(value.toScalar()), out);
    if (value.isString()) {
        out.kind = INGOT_ARG_STRING;
        out.string = value.toStringRef().c_str();
        return true;
    }
    return value.isDevice() && describe(value.toDevice(), role, out);
}

} // namespace ingot
