// lowered.cpp: see lowered.h.
#include "lowered.h"
#include "interrupt.h"
#include "observe.h"
#include "operands.h"
#include "storage.h"

namespace ingot
{
namespace
{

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

bool Lowering::offer(std::span<const ingot_arg> arguments, ingot_outcome &outcome) const
{
    note_recording();
    forget_interrupt();
    const auto count = static_cast<int>(arguments.size());
    if (!was_interrupted(ingot_op_call(id, arguments.data(), count, &outcome))) [[likely]]
        return true;
    run_signal_handlers();
    return false;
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
    if (!offer({arguments.data(), values.size()}, outcome)) [[unlikely]]
        return record(stack);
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

} // namespace ingot
