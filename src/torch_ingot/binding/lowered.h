// lowered.h: offering ops to libingot.
#pragma once

#include "arguments.h"
#include "verify.h"

namespace ingot
{

// Nothing if it is not on the device, or libingot has no form for it.
std::optional<ingot_tensor> as_operand(const at::Tensor &tensor);

// Takes over the caller's reference to the buffer.
at::Tensor take_tensor(const ingot_tensor &tensor);

// `unasked` means that the op must be offered again, from a stack.
enum class Answer : uint8_t { recorded, declined, unasked };

// One of libingot's ops, with what its schema says about each argument worked out in advance.
class Lowering
{
  public:
    Lowering(int id, const c10::FunctionSchema &schema);

    // Replaces the arguments at the top of the stack by the results, unless libingot declines or
    // has no form for an argument. Indices on the host may have been uploaded even then.
    bool record(Stack &stack) const;

    // The same for an op with one result, which is left in `outcome`.
    template <class... Values> Answer record(ingot_outcome &outcome, const Values &...values) const
    {
        std::array<ingot_arg, sizeof...(Values)> arguments; // NOLINT(*-member-init): it is large
        size_t i = 0;
        const auto add = [&](const auto &value) {
            arguments[i].count = 0;
            const bool is_described = describe(value, roles[i], arguments[i]);
            i++;
            return is_described;
        };
        if (is_verifying() || !(add(values) && ...) || !offer(arguments, outcome))
            return Answer::unasked;
        return outcome.recorded ? Answer::recorded : Answer::declined;
    }

  private:
    // False after Ctrl-C, when the arguments must be described again: a handler may change them.
    bool offer(std::span<const ingot_arg> arguments, ingot_outcome &outcome) const;

    int id;
    std::vector<Role> roles;
    size_t result_count;
    bool returns_list;
};

} // namespace ingot
