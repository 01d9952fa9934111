// observe.cpp: see observe.h.
#include "observe.h"
#include "fallback.h"
#include "snapshot.h"
#include "verify.h"

#include <ATen/record_function.h>

namespace ingot
{
namespace
{

std::string describe_arguments(const c10::OperatorHandle &op, Stack &stack)
{
    constexpr size_t most_tensors = 4;
    std::string text;
    size_t count = 0;
    for (const c10::IValue &value : last(stack, op.schema().arguments().size()))
        visit_tensors(value, [&](const at::Tensor &tensor) {
            if (count++ < most_tensors)
                text += (text.empty() ? "" : "; ") + describe_tensor(tensor);
        });
    if (count > most_tensors)
        text += c10::str("; and ", count - most_tensors, " more");
    if (const std::string node = backward_node_name(); !node.empty())
        text += (text.empty() ? "in " : "; in ") + node;
    return text;
}

void call_timed(const c10::OperatorHandle &op, Stack &stack)
{
    const std::string call = observing ? name_of(op) + " " + describe_arguments(op, stack) : "";
    const double start = ingot_fallback_begin();
    // Not in a destructor: Python ends a thread that asks for the GIL too late, by unwinding it.
    const auto end = [&] { ingot_fallback_end(call.c_str(), start); };
    try {
        op.callBoxed(stack);
    } catch (...) {
        end();
        throw;
    }
    end();
}

} // namespace

std::string describe_tensor(const at::Tensor &tensor)
{
    const auto dtype = c10::getDtypeNames(tensor.scalar_type()).first;
    if (tensor.is_nested())
        return c10::str("nested ", dtype);
    const std::string text = c10::str(dtype, " ", tensor.sizes());
    const auto sparse = [&](const char *layout) {
        const at::DisableRecordFunctionGuard unprofiled;
        return c10::str("sparse_", layout, " ", text, " with ", internals::stored_count(tensor),
                        " entries");
    };
    switch (tensor.layout()) {
    case c10::kStrided:
        return tensor.is_contiguous() ? text : c10::str(text, " with strides ", tensor.strides());
    case c10::kSparse:
        return sparse("coo");
    case c10::kSparseCsr:
        return sparse("csr");
    case c10::kSparseCsc:
        return sparse("csc");
    case c10::kSparseBsr:
        return sparse("bsr");
    case c10::kSparseBsc:
        return sparse("bsc");
    default:
        return c10::str(tensor.layout(), " ", text);
    }
}

// An event inside the op's own, which _profiler.py finds by its name and then removes.
void mark_profile()
{
    const int64_t call = ingot_profile_call();
    if (at::RecordFunction mark(at::RecordScope::FUNCTION); mark.isActive())
        mark.before("ingot call " + std::to_string(call));
}

void count_element_read()
{
    const bool by_autograd = internals::AnomalyMode::is_enabled() && internals::get_current_node();
    ingot_observe_line(by_autograd ? INGOT_EVENT_ANOMALY_CHECK : INGOT_EVENT_ELEMENT_READ);
}

void call_fallback(const c10::OperatorHandle &op, Stack *stack)
{
    count_host_op(op);
    const auto call = [&] { call_timed(op, *stack); };
    if (is_verifying()) [[unlikely]]
        call_watching_for_nan(op, *stack, call);
    else
        call();
}

std::string backward_node_name()
{
    const auto node = internals::get_current_node();
    return node ? node->name() : "";
}

} // namespace ingot
