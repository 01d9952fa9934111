// fallback.cpp: see fallback.h.
#include "fallback.h"
#include "generator.h"
#include "gpu_only.h"
#include "host_memory.h"
#include "host_views.h"
#include "layouts.h"
#include "observe.h"
#include "redirect.h"
#include "registration.h"
#include "table_mutex.h"

#include <algorithm>

namespace ingot
{
namespace
{

using c10::DispatchKey;
// By name, since a handle dies with the library that defined its op.
using Counts = std::unordered_map<c10::OperatorName, int64_t>;

bool is_among(std::string_view name, std::initializer_list<std::string_view> names)
{
    return std::ranges::find(names, name) != names.end();
}

// Whether a GPU would take this CPU tensor beside its own.
bool may_stay_on_host(const at::Tensor &tensor, const c10::FunctionSchema &schema,
                      const c10::Argument &argument)
{
    if (!schema.name().starts_with("aten::"))
        return true;
    if (!tensor.is_cpu() || is_written(argument))
        return false;
    return tensor.dim() == 0 || is_index_list(argument) || argument.name().ends_with("lengths") ||
           schema.name().starts_with("aten::_nested") ||
           is_among(argument.name(), {"p", "lr", "state_steps"});
}

// What one call's arguments have shown so far.
struct Placement {
    bool on_device = false;
    c10::Device wrong_device = the_device(); // of a tensor that should be on the device
    const c10::Argument *misplaced_argument = nullptr;
    bool results_elsewhere = false;
};

void view_argument(c10::IValue &value, const c10::FunctionSchema &schema,
                   const c10::Argument &argument, HostViews &views, Placement &placement)
{
    if (value.isGenerator()) {
        value = host_generator(value.toGenerator());
    } else if (value.isDevice() && value.toDevice().is_privateuseone()) {
        check_device(value.toDevice());
        placement.on_device = true;
        value = c10::Device(c10::kCPU);
    } else if (value.isDevice()) {
        placement.results_elsewhere = true;
    }
    convert_tensors(value, [&](const at::Tensor &tensor) {
        if (tensor.is_privateuseone()) {
            placement.on_device = true;
            at::Tensor view =
                views.to_host(tensor, is_updated(argument) ? INGOT_UPDATE : INGOT_READ);
            // Some kernels save what their backward pass needs only when they see this.
            if (tensor.requires_grad() && !view.is_inference() && !is_updated(argument))
                view.set_requires_grad(true);
            return view;
        }
        if (!may_stay_on_host(tensor, schema, argument)) {
            placement.wrong_device = tensor.device();
            placement.misplaced_argument = &argument;
            placement.results_elsewhere |= is_written(argument);
        }
        return tensor;
    });
}

// For sparse and nested tensors: ops whose CPU kernel only rearranges members, on any device.
bool is_structural(const c10::OperatorHandle &op)
{
    const auto &results = op.schema().returns();
    const bool is_view = !results.empty() && results[0].alias_info() && !is_written(results[0]);
    return is_view || is_among(name_of(op), {"empty.memory_format",
                                             "empty_like",
                                             "clone",
                                             "_to_copy",
                                             "copy_",
                                             "copy_sparse_to_sparse_",
                                             "_sparse_coo_tensor_with_dims",
                                             "_sparse_coo_tensor_with_dims_and_tensors",
                                             "resize_",
                                             "resize_as_sparse_",
                                             "sparse_resize_",
                                             "sparse_resize_and_clear_",
                                             "zero_",
                                             "sparse_dim",
                                             "dense_dim",
                                             "_dimI",
                                             "_dimV",
                                             "_nnz",
                                             "is_coalesced",
                                             "_coalesced_",
                                             "is_same_size",
                                             "is_pinned",
                                             "_nested_tensor_size",
                                             "_nested_tensor_strides",
                                             "_nested_tensor_storage_offsets",
                                             "_nested_view_from_buffer"});
}

template <DispatchKey host_key> void run_unwrapped(const c10::OperatorHandle &op, Stack *stack)
{
    op.redispatchBoxed(c10::DispatchKeySet(host_key), stack);
}

void run_without_lowering(const c10::OperatorHandle &op, Stack *stack)
{
    if (!call_gpu_kernel(op, stack))
        run_on_host(op, stack);
}

// A composite kernel outranks the default one, and may round differently from the CPU's own kernel.
// So each op that has a kernel for `host_key` gets one by name.
template <DispatchKey host_key> void mirror_kernels(DispatchKey key)
{
    add_default_kernel(key, boxed<run_without_lowering>());
    for (const c10::OperatorHandle &op : ops_with_kernel(host_key)) {
        if (!can_override(op, key))
            continue;
        const bool unwrapped = host_key == DispatchKey::CPU
                                   ? is_among(name_of(op), {"_nested_view_from_buffer", "roll"})
                                   : is_structural(op);
        add_kernel(op, key, unwrapped ? boxed<run_unwrapped<host_key>>() : boxed<run_on_host>());
    }
}

// Composites that pick a kernel by device and have none for this one, and addr_, which tells its
// arguments apart by their C++ addresses.
constexpr std::array host_composites = {
    "convolution", "_convolution", "convolution_backward", "conj_physical_", "mode.values", "addr_",
};

} // namespace

void run_on_host(const c10::OperatorHandle &op, Stack *stack)
{
    const c10::FunctionSchema &schema = op.schema();
    const internals::ExcludeDispatchKeyGuard done_already(
        c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset);
    HostViews views;
    Placement placement;
    const std::span<c10::IValue> values = last(*stack, schema.arguments().size());
    for (size_t i = 0; i < values.size(); i++)
        view_argument(values[i], schema, schema.arguments()[i], views, placement);
    if (placement.on_device && placement.misplaced_argument)
        check_on_device(placement.wrong_device, op, *placement.misplaced_argument);

    const HostMemoryLimit limit(true);
    const DeviceDraws draws(op, stack);
    call_fallback_in_any_precision(op, stack);

    views.write_back();
    if (placement.on_device && !placement.results_elsewhere)
        for (c10::IValue &result : last(*stack, schema.returns().size()))
            convert_tensors(result,
                            [&](const at::Tensor &tensor) { return views.to_device(tensor); });
}

bool is_updated(const c10::Argument &argument)
{
    return is_written(argument) || is_among(argument.name(), {"running_mean", "running_var"});
}

void check_on_device(c10::Device device, const c10::OperatorHandle &op,
                     const c10::Argument &argument)
{
    TORCH_CHECK(device.is_privateuseone() || (device.is_cpu() && admit_cpu_tensor()),
                "Expected all tensors to be on the same device, but found at least two devices, ",
                the_device(), " and ", device, "! (argument ", argument.name(), " of ",
                op.operator_name(), ")");
}

bool needs_host_kernel(const c10::OperatorHandle &op)
{
    return op.hasKernelForDispatchKey(DispatchKey::CPU) ||
           !op.hasComputedKernelForDispatchKey(DispatchKey::CPU) ||
           std::ranges::find(host_composites, name_of(op)) != host_composites.end();
}

bool can_override(const c10::OperatorHandle &op, DispatchKey key)
{
    // A device kernel would hide the decomposition through which such an op is differentiated.
    const bool differentiated_in_parts =
        op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
        !op.hasKernelForDispatchKey(DispatchKey::Autograd);
    return !op.hasKernelForDispatchKey(key) && !differentiated_in_parts;
}

void count_host_op(const c10::OperatorHandle &op)
{
    const std::lock_guard lock(table_mutex());
    immortal<Counts>()[op.operator_name()]++;
}

std::vector<std::pair<std::string, int64_t>> host_op_counts()
{
    const std::lock_guard lock(table_mutex());
    std::vector<std::pair<std::string, int64_t>> counts;
    for (const auto &[name, count] : immortal<Counts>())
        counts.emplace_back(c10::toString(name), count);
    return counts;
}

void register_fallback()
{
    mirror_kernels<DispatchKey::CPU>(device_key);
    mirror_kernels<DispatchKey::SparseCPU>(DispatchKey::SparsePrivateUse1);
    mirror_kernels<DispatchKey::SparseCsrCPU>(DispatchKey::SparseCsrPrivateUse1);
    mirror_kernels<DispatchKey::NestedTensorCPU>(DispatchKey::NestedTensorPrivateUse1);
    for (const char *name : host_composites)
        if (const auto op = find_op(name); op && can_override(*op, device_key))
            add_kernel(*op, device_key, boxed<run_on_host>());
    // It calls a kernel that only PyTorch's own devices have, and has no result to differentiate.
    add_kernel("_validate_sparse_coo_tensor_args", device_key, boxed<run_on_host>());
}

} // namespace ingot
