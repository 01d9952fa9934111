// snapshot.cpp: see snapshot.h.
#include "snapshot.h"
#include "fallback.h"
#include "host_views.h"
#include "observe.h"
#include "program_line.h"

#include <sstream>

namespace ingot
{
namespace
{

at::Tensor without_broadcasts(const at::Tensor &tensor)
{
    c10::DimVector sizes(tensor.sizes());
    for (size_t d = 0; d < sizes.size(); d++)
        if (tensor.strides()[d] == 0)
            sizes[d] = std::min<int64_t>(sizes[d], 1);
    return make_view(tensor.storage(), tensor.dtype(), sizes, tensor.strides(),
                     tensor.storage_offset());
}

bool is_python_number(const at::Tensor &tensor)
{
    return tensor.unsafeGetTensorImpl()->is_wrapped_number();
}

c10::ScalarType widen(c10::ScalarType type)
{
    if (c10::isComplexType(type))
        return c10::kComplexDouble;
    return c10::isFloatingType(type) ? c10::kDouble : type;
}

bool is_dtype(const c10::Argument &argument, const c10::IValue &value)
{
    return value.isInt() && argument.real_type()->str().starts_with("ScalarType");
}

std::string present_place()
{
    ingot_line line = {};
    locate_line(&line);
    const std::string node = backward_node_name();
    return (line.number ? c10::str(line.file, ":", line.number) : "no line of the program") +
           (node.empty() ? "" : ", in " + node);
}

} // namespace

Snapshot::Snapshot(const at::Tensor &tensor)
    : values(is_python_number(tensor) ? tensor : without_broadcasts(tensor).clone()),
      sizes(tensor.sizes()), strides(tensor.strides())
{
}

at::Tensor Snapshot::restore(bool widened) const
{
    if (is_python_number(values))
        return values;
    const c10::ScalarType type = values.scalar_type();
    at::Tensor tensor = internals::empty_strided_cpu(sizes, strides, widened ? widen(type) : type);
    without_broadcasts(tensor).copy_(values.is_cpu() ? values
                                                     : HostViews().to_host(values, INGOT_READ));
    return tensor;
}

std::string Snapshot::describe() const
{
    if (is_python_number(values))
        return c10::str(values.item());
    return c10::str(c10::getDtypeNames(values.scalar_type()).first, ", shape ",
                    c10::IntArrayRef(sizes), ", strides ", c10::IntArrayRef(strides));
}

void visit_tensors(const c10::IValue &value, c10::function_ref<void(const at::Tensor &)> visit)
{
    if (value.isTensor() && value.toTensor().defined())
        visit(value.toTensor());
    else if (value.isList())
        for (const c10::IValue &item : value.toListRef())
            visit_tensors(item, visit);
}

void visit_outputs(const c10::FunctionSchema &schema, std::span<const c10::IValue> arguments,
                   std::span<const c10::IValue> results,
                   c10::function_ref<void(const at::Tensor &)> visit)
{
    for (size_t i = 0; i < results.size(); i++)
        if (!is_written(schema.returns()[i]))
            visit_tensors(results[i], visit);
    for (size_t i = 0; i < arguments.size(); i++)
        if (is_updated(schema.arguments()[i]))
            visit_tensors(arguments[i], visit);
}

Call::Call(const c10::OperatorHandle &op, Stack &stack)
    : op(op), default_dtype(c10::get_default_dtype()), place(present_place())
{
    for (c10::IValue value : last(stack, op.schema().arguments().size())) {
        convert_tensors(value, [&](const at::Tensor &t) { return inputs.emplace_back(t).values; });
        arguments.push_back(value.isDevice() ? c10::Device(c10::kCPU) : std::move(value));
    }
}

std::vector<at::Tensor> Call::replay(bool widened,
                                     c10::function_ref<void(const at::Tensor &)> change) const
{
    Stack given = arguments;
    auto input = inputs.begin();
    for (size_t i = 0; i < given.size(); i++) {
        if (widened && is_dtype(op.schema().arguments()[i], given[i]))
            given[i] = widen(given[i].toScalarType());
        convert_tensors(given[i], [&](const at::Tensor &) {
            at::Tensor tensor = (input++)->restore(widened);
            if (change && !is_python_number(tensor))
                change(without_broadcasts(tensor));
            return tensor;
        });
    }
    Stack results = given;
    op.callBoxed(results);
    std::vector<at::Tensor> produced;
    visit_outputs(op.schema(), given, results, [&](const at::Tensor &t) { produced.push_back(t); });
    return produced;
}

std::string Call::describe() const
{
    constexpr size_t most_of_a_list = 4;
    std::ostringstream text;
    text << "\n  called at " << place;
    auto input = inputs.begin();
    for (size_t i = 0; i < arguments.size(); i++) {
        const c10::Argument &argument = op.schema().arguments()[i];
        const c10::IValue &value = arguments[i];
        const std::string label = "\n  " + argument.name() + ": ";
        size_t count = 0;
        visit_tensors(value, [&](const at::Tensor &) {
            if (count++ < most_of_a_list)
                text << label << input->describe();
            ++input;
        });
        if (count > most_of_a_list)
            text << label << "and " << count - most_of_a_list << " more";
        else if (is_dtype(argument, value))
            text << label << c10::getDtypeNames(value.toScalarType()).first;
        else if (!count && !value.isNone() && !value.isDevice() && !value.isTensor())
            text << label << value;
    }
    return text.str();
}

} // namespace ingot
