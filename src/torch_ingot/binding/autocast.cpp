// autocast.cpp: torch.autocast follows CUDA's policy, by running CUDA's own rules.
//
// Every build of PyTorch has those rules, and libraries add some for their own ops. A rule casts
// only tensors that say they are on its device, so it is given stand-ins that say so.
#include "kernels.h"
#include "layouts.h"
#include "registration.h"

#include <c10/util/ScopeExit.h>

namespace ingot
{
namespace
{

using c10::DispatchKey;

struct Policy {
    DispatchKey key;
    c10::DeviceType device;
};

constexpr Policy cuda_policy{DispatchKey::AutocastCUDA, c10::kCUDA};
constexpr Policy cpu_policy{DispatchKey::AutocastCPU, c10::kCPU};

// The context of one run of a rule.
struct RuleContext {
    c10::DeviceType device;
    internals::LocalDispatchKeySet keys; // for the ops that the rule calls
};

struct StandIn final : c10::TensorImpl {
    StandIn(const at::Tensor &tensor, RuleContext context)
        : TensorImpl(c10::DispatchKeySet(internals::wrapper_key), tensor.dtype(),
                     c10::Device(context.device, 0)),
          real(tensor), context(context)
    {
        if (is_plain(tensor) && !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides())
            set_sizes_and_strides(tensor.sizes(), tensor.strides());
    }

    at::Tensor real;
    RuleContext context;
};

void put_stand_ins(std::span<c10::IValue> values, RuleContext context)
{
    for (c10::IValue &value : values)
        convert_tensors(value, [&](const at::Tensor &tensor) {
            return tensor.is_privateuseone() ? internals::make_tensor<StandIn>(tensor, context)
                                             : tensor;
        });
}

// Returns the context of the stand-ins, if there were any.
RuleContext remove_stand_ins(std::span<c10::IValue> values)
{
    RuleContext context{c10::kCUDA, internals::tls_local_dispatch_key_set()};
    for (c10::IValue &value : values)
        convert_tensors(value, [&](const at::Tensor &tensor) {
            if (!tensor.key_set().has(internals::wrapper_key))
                return tensor;
            const auto &stand_in = *static_cast<StandIn *>(tensor.unsafeGetTensorImpl());
            context = stand_in.context;
            return stand_in.real;
        });
    return context;
}

// The kernel of every op that a rule calls with a stand-in.
void call_with_real_tensors(const c10::OperatorHandle &op, Stack *stack)
{
    static const auto cast = find_op("to.dtype");
    const std::span<c10::IValue> values = last(*stack, op.schema().arguments().size());
    const RuleContext context = remove_stand_ins(values);
    for (c10::IValue &value : values)
        if (value.isDevice() && value.toDevice() == c10::Device(context.device, 0))
            value = the_device();
    const internals::ForceDispatchKeyGuard keys(context.keys);
    if (op == cast && values[0].toTensor().scalar_type() == c10::kFloat && !values[3].toBool()) {
        // PyTorch casts a weight once for each autocast region, but knows only the real tensor.
        values[0] =
            internals::cached_cast(values[1].toScalarType(), values[0].toTensor(), device_type);
        stack->resize(stack->size() - values.size() + 1);
    } else {
        op.callBoxed(stack);
    }
    put_stand_ins(last(*stack, op.schema().returns().size()), context);
}

bool has_rule(const c10::OperatorHandle &op, Policy policy)
{
    return op.hasKernelForDispatchKey(policy.key) && !op.isKernelFallthroughKernel(policy.key);
}

void run_rule(const c10::OperatorHandle &op, Policy policy, Stack *stack)
{
    const internals::ExcludeDispatchKeyGuard once(autocast_key);
    put_stand_ins(last(*stack, op.schema().arguments().size()),
                  {policy.device, internals::tls_local_dispatch_key_set()});
    const c10::ScalarType own_dtype = internals::get_autocast_dtype(policy.device);
    const auto restore =
        c10::make_scope_exit([&] { internals::set_autocast_dtype(policy.device, own_dtype); });
    internals::set_autocast_dtype(policy.device, internals::get_autocast_dtype(device_type));
    // These keys come before the stand-ins' key, and would trace the stand-ins.
    const internals::ExcludeDispatchKeyGuard unseen(
        c10::DispatchKeySet({DispatchKey::PreDispatch, DispatchKey::PythonDispatcher}));
    op.callBoxedForDispatchKey(policy.key, *stack);
    remove_stand_ins(last(*stack, op.schema().returns().size()));
}

void run_as_cuda(const c10::OperatorHandle &op, c10::DispatchKeySet keys, Stack *stack)
{
    if (has_rule(op, cuda_policy))
        run_rule(op, cuda_policy, stack);
    else
        op.redispatchBoxed(keys.remove(autocast_key), stack);
}

// CUDA leaves some ops in a half type for which only CUDA has a kernel, as it does the FFTs, and
// it refuses binary_cross_entropy. The CPU's rule then gives stock's result.
void autocast(const c10::OperatorHandle &op, c10::DispatchKeySet keys, Stack *stack)
{
    if (!has_rule(op, cpu_policy)) {
        run_as_cuda(op, keys, stack);
        return;
    }
    if (!has_rule(op, cuda_policy) && !op.operator_name().name.starts_with("aten::")) {
        run_rule(op, cpu_policy, stack); // a library's rule for the kernel that will run
        return;
    }
    Stack arguments = *stack;
    try {
        run_as_cuda(op, keys, stack);
    } catch (const c10::OutOfMemoryError &) {
        throw;
    } catch (const c10::Error &) {
        *stack = std::move(arguments);
        run_rule(op, cpu_policy, stack);
    }
}

} // namespace

void register_autocast()
{
    add_default_kernel(internals::wrapper_key, boxed<call_with_real_tensors>());
    // A library may be loaded later, so its ops look for their rules when they are called.
    add_default_kernel(autocast_key, boxed<autocast>());
    c10::Dispatcher &dispatcher = c10::Dispatcher::singleton();
    for (const c10::OperatorName &name : dispatcher.getAllOpNames()) {
        const auto op =
            name.name.starts_with("aten::") ? dispatcher.findSchema(name) : std::nullopt;
        if (op && !has_rule(*op, cuda_policy) && !has_rule(*op, cpu_policy) &&
            !op->hasKernelForDispatchKey(autocast_key))
            add_kernel(*op, autocast_key, c10::KernelFunction::makeFallthrough());
    }
}

} // namespace ingot
