// dispatch.cpp: the kernels through which PyTorch's dispatcher reaches the lowerings.
#include "fallback.h"
#include "lowered.h"
#include "operands.h"
#include "registration.h"

#include <unordered_map>

namespace ingot
{
namespace
{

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
        if (is_being_traced()) {
            op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
            return;
        }
        if (!lowering.record(*stack))
            run_declined(op, stack);
    }

    void run_declined(const c10::OperatorHandle &op, Stack *stack) const
    {
        if (declines_to_host && simplify_operands(op.schema(), *stack) && lowering.record(*stack))
            return;
        if (declines_to_host)
            run_on_host(op, stack);
        else // what the CPU runs is a composite, which works on any device
            op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
    }

    template <class... Values> Answer record(ingot_outcome &outcome, const Values &...values) const
    {
        return is_being_traced() ? Answer::unasked : lowering.record(outcome, values...);
    }

  private:
    [[nodiscard]] bool is_being_traced() const
    {
        return is_traced_in_parts && internals::is_tracing();
    }

    Lowering lowering;
    bool declines_to_host;
    // The tracer pauses for an op that it records. It passes over some composites, convolution for
    // one, and records the ops that they call.
    bool is_traced_in_parts;
};

// Boxing takes a reference to each tensor. For one that only Python holds, that takes the GIL, and
// so does giving it up.
template <class Result, class First, class... Rest>
class UnboxedKernel final : public c10::OperatorKernel
{
  public:
    UnboxedKernel(int id, const c10::OperatorHandle &op) : op(op), boxed(id, op)
    {
    }

    Result operator()(First self, Rest... rest) const
    {
        ingot_outcome outcome;
        const Answer answer = boxed.record(outcome, self, rest...);
        if constexpr (std::is_reference_v<Result>) {
            if (answer != Answer::recorded)
                call_boxed(answer, {self, rest...});
            return self;
        } else {
            if (answer != Answer::recorded)
                return call_boxed(answer, {self, rest...});
            const ingot_result &result = outcome.results[0];
            return result.kind == INGOT_RESULT_NEW ? take_tensor(result.tensor) : self;
        }
    }

    static void add(int id, const c10::OperatorHandle &op)
    {
        add_kernel(op, device_key,
                   c10::KernelFunction::makeFromUnboxedFunctor<false, UnboxedKernel>(
                       std::make_unique<UnboxedKernel>(id, op)),
                   internals::CppSignature::make<Result(First, Rest...)>());
    }

  private:
    at::Tensor call_boxed(Answer answer, Stack stack) const // NOLINT(modernize-use-nodiscard)
    {
        if (answer == Answer::declined)
            boxed.run_declined(op, &stack);
        else
            boxed(op, {}, &stack);
        return std::move(stack.back()).toTensor();
    }

    c10::OperatorHandle op;
    LoweredKernel boxed;
};

template <class... Rest>
constexpr auto functional = UnboxedKernel<at::Tensor, const at::Tensor &, Rest...>::add;
template <class... Rest>
constexpr auto in_place = UnboxedKernel<at::Tensor &, at::Tensor &, Rest...>::add;

// The types of its arguments, if it returns one tensor.
std::string signature_of(const c10::FunctionSchema &schema)
{
    std::string text;
    if (schema.returns().size() != 1 || schema.returns()[0].type() != c10::TensorType::get())
        return text;
    for (const c10::Argument &argument : schema.arguments())
        text += argument.real_type()->str() + (is_written(argument) ? "! " : " ");
    text.resize(text.empty() ? 0 : text.size() - 1);
    return text;
}

} // namespace

void register_lowered()
{
    using Tensor = const at::Tensor &;
    using Scalar = const c10::Scalar &;
    using Dtype = std::optional<c10::ScalarType>;
    // The commonest. Each takes a while to compile.
    const std::unordered_map<std::string, void (*)(int, const c10::OperatorHandle &)> unboxed{
        {"Tensor", functional<>},
        {"Tensor Tensor", functional<Tensor>},
        {"Tensor Scalar", functional<Scalar>},
        {"Tensor Tensor Scalar", functional<Tensor, Scalar>},
        {"Tensor Scalar Scalar", functional<Scalar, Scalar>},
        {"Tensor Tensor Tensor", functional<Tensor, Tensor>},
        {"Tensor Tensor Tensor Scalar Scalar", functional<Tensor, Tensor, Scalar, Scalar>},
        {"Tensor int bool", functional<int64_t, bool>},
        {"Tensor ScalarType?", functional<Dtype>},
        {"Tensor int[]? bool ScalarType?", functional<c10::OptionalIntArrayRef, bool, Dtype>},
        {"Tensor MemoryFormat?", functional<std::optional<c10::MemoryFormat>>},
        {"Tensor!", in_place<>},
        {"Tensor! Tensor", in_place<Tensor>},
        {"Tensor! Scalar", in_place<Scalar>},
        {"Tensor! Tensor Scalar", in_place<Tensor, Scalar>},
        {"Tensor! Tensor Tensor Scalar", in_place<Tensor, Tensor, Scalar>},
    };
    for (int id = 0; id < ingot_op_count(); id++) {
        const auto op = find_op(ingot_op_name(id));
        // copy.cpp offers copies itself, after PyTorch has dealt with the special cases.
        if (!op || !can_override(*op, device_key) || name_of(*op) == "copy_")
            continue;
        if (const auto add = unboxed.find(signature_of(op->schema())); add != unboxed.end()) {
            add->second(id, *op);
            continue;
        }
        auto kernel = std::make_unique<LoweredKernel>(id, *op);
        add_kernel(*op, device_key, c10::KernelFunction::makeFromBoxedFunctor(std::move(kernel)));
    }
}

} // namespace ingot
