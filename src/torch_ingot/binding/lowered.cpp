// lowered.cpp: see lowered.h. This is the per-op path, so it stays off the heap.
#include "lowered.h"
#include "fallback.h"
#include "interrupt.h"
#include "numbers.h"
#include "observe.h"
#include "operands.h"
#include "registration.h"
#include "storage.h"
#include "verify.h"

#include <c10/util/SmallVector.h>

#include <algorithm>

namespace ingot
{
namespace
{

using Role = Lowering::Role;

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

// Each `describe` returns false for an argument that ingot_arg cannot express.

bool describe(std::optional<ingot_number> number, ingot_arg &out)
{
    out.kind = INGOT_ARG_NUMBER;
    out.number = number.value_or(ingot_number{});
    return number.has_value();
}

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

// Anything but a list.
bool describe(const c10::IValue &value, Role role, ingot_arg &out)
{
    out.count = 0;
    if (value.isTensor())
        return describe(value.toTensor(), role, out);
    if (value.isNone()) {
        out.kind = INGOT_ARG_NONE;
        return true;
    }
    if (role == Role::dtype) {
        const auto dtype = dtype_of(value.toScalarType());
        out.kind = INGOT_ARG_DTYPE;
        out.dtype = dtype.value_or(INGOT_BOOL);
        return dtype.has_value();
    }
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
    out.kind = INGOT_ARG_DEVICE;
    return value.isDevice() && value.toDevice().is_privateuseone() && value.toDevice().index() <= 0;
}

// The arguments of one call, as libingot takes them.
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

at::Tensor take_result(const ingot_result &result, std::span<const c10::IValue> arguments)
{
    switch (result.kind) {
    case INGOT_RESULT_NEW:
        return take_tensor(result.tensor);
    case INGOT_RESULT_ARGUMENT:
        return arguments[result.argument].toTensor();
    case INGOT_RESULT_NONE:
        break;
    }
    return {};
}

class LoweredKernel final : public c10::OperatorKernel
{
  public:
    LoweredKernel(int id, const c10::OperatorHandle &op)
        : lowering(id, op.schema()), declines_to_host(needs_host_kernel(op)),
          is_traced_in_parts(!op.hasKernelForDispatchKey(c10::DispatchKey::CPU))
    {
    }

    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet, Stack *stack) const
    {
        if (is_traced_in_parts && internals::is_tracing()) {
            op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
            return;
        }
        if (lowering.record(*stack))
            return;
        if (declines_to_host && simplify_operands(op.schema(), *stack) && lowering.record(*stack))
            return;
        if (declines_to_host)
            run_on_host(op, stack);
        else // what the CPU runs is a composite, which works on any device
            op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
    }

  private:
    Lowering lowering;
    bool declines_to_host;
    // The tracer pauses for an op that it records. It passes over some composites, convolution for
    // one, and records the ops that they call.
    bool is_traced_in_parts;
};

} // namespace

std::optional<ingot_tensor> as_operand(const at::Tensor &tensor)
{
    ingot_arg arg;
    if (!describe(tensor, Role::input, arg) || arg.kind != INGOT_ARG_TENSOR)
        return std::nullopt;
    return arg.tensor;
}

at::Tensor take_tensor(const ingot_tensor &tensor)
{
    return make_view(make_storage(tensor.buffer),
                     caffe2::TypeMeta::fromScalarType(scalar_types[tensor.dtype]),
                     c10::IntArrayRef(tensor.sizes, tensor.rank),
                     c10::IntArrayRef(tensor.strides, tensor.rank), tensor.offset);
}

Lowering::Lowering(int id, const c10::FunctionSchema &schema)
    : id(id), result_count(schema.returns().size()),
      returns_list(result_count == 1 && schema.returns()[0].type()->cast<c10::ListType>())
{
    for (const c10::Argument &argument : schema.arguments())
        roles.push_back(role_of(argument));
}

bool Lowering::record(Stack &stack) const
{
    if (is_verifying()) [[unlikely]]
        return record_for_checking(id, stack, [&] { return record(stack); });
    const std::span<c10::IValue> values = last(stack, roles.size());
    for (size_t i = 0; i < roles.size(); i++)
        if (roles[i] == Role::indices && values[0].toTensor().is_privateuseone())
            upload_indices(values[i]);
    Arguments arguments;
    if (!arguments.describe_all(values, roles))
        return false;

    ingot_outcome outcome;
    note_recording();
    forget_interrupt();
    const auto count = static_cast<int>(values.size());
    if (was_interrupted(ingot_op_call(id, arguments.data(), count, &outcome))) [[unlikely]] {
        run_signal_handlers();
        return record(stack); // described again, since a handler may have changed the tensors
    }
    if (!outcome.recorded)
        return false;

    std::array<at::Tensor, INGOT_MAX_RESULTS> results;
    for (int i = 0; i < outcome.count; i++)
        results[i] = take_result(outcome.results[i], values);
    stack.resize(stack.size() - values.size());
    if (returns_list)
        stack.emplace_back(c10::ArrayRef(results.data(), outcome.count));
    else
        for (size_t i = 0; i < result_count; i++)
            stack.emplace_back(std::move(results.at(i)));
    return true;
}

void register_lowered()
{
    for (int id = 0; id < ingot_op_count(); id++) {
        const auto op = find_op(ingot_op_name(id));
        // copy.cpp offers copies itself, after PyTorch has dealt with the special cases.
        if (!op || !can_override(*op, device_key) || name_of(*op) == "copy_")
            continue;
        auto kernel = std::make_unique<LoweredKernel>(id, *op);
        add_kernel(*op, device_key, c10::KernelFunction::makeFromBoxedFunctor(std::move(kernel)));
    }
}

} // namespace ingot
