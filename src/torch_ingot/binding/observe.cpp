// observe.cpp: see observe.h.
#include "observe.h"
#include "fallback.h"
#include "verify.h"

#include <c10/util/ScopeExit.h>

namespace ingot
{

void count_element_read()
{
    const bool by_autograd = internals::AnomalyMode::is_enabled() && internals::get_current_node();
    ingot_observe_line(by_autograd ? INGOT_EVENT_ANOMALY_CHECK : INGOT_EVENT_ELEMENT_READ);
}

void call_fallback(const c10::OperatorHandle &op, Stack *stack)
{
    count_host_op(op);
    const auto call = [&] {
        const double start = ingot_fallback_begin();
        const auto end = c10::make_scope_exit(
            [&] { ingot_fallback_end(start ? name_of(op).c_str() : nullptr, start); });
        op.callBoxed(stack);
    };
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
