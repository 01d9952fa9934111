// copy.cpp: moving values onto the device, off it, and within it.
#include "fallback.h"
#include "host_views.h"
#include "layouts.h"
#include "lowered.h"
#include "numbers.h"
#include "observe.h"
#include "registration.h"

#include <ATen/ops/imag.h>

#include <cstring>

namespace ingot
{
namespace
{

// Whether the copy is sure to succeed, and to replace every byte of the target's buffer.
bool replaces_buffer(const at::Tensor &target, const at::Tensor &source)
{
    const ingot_buffer *buffer = find_storage(storage_of(target)).buffer;
    return buffer && target.nbytes() == ingot_buffer_size(buffer) &&
           target.is_non_overlapping_and_dense() && target.sizes() == source.sizes() &&
           dtype_of(target.scalar_type()) && dtype_of(source.scalar_type());
}

const c10::OperatorHandle &copy_op()
{
    static const c10::OperatorHandle op =
        c10::Dispatcher::singleton().findSchemaOrThrow("aten::copy_", "");
    return op;
}

bool record_copy(const at::Tensor &target, const at::Tensor &source)
{
    static const int id = ingot_op_find("copy_");
    static const Lowering &lowering = *new Lowering(id, copy_op().schema());
    ingot_outcome outcome;
    if (const Answer answer = lowering.record(outcome, target, source, false);
        answer != Answer::unasked)
        return answer == Answer::recorded;
    Stack stack{target, source, false};
    return lowering.record(stack);
}

at::Tensor stored_values(const at::Tensor &tensor)
{
    return make_view(tensor.storage(), tensor.dtype(), tensor.sizes(), tensor.strides(),
                     tensor.storage_offset());
}

// libingot knows nothing of lazy conjugates and negations, so they are applied after the copy.
bool record_signed_copy(const at::Tensor &target, const at::Tensor &source)
{
    const bool conjugate = target.is_conj() != source.is_conj();
    const bool negate = target.is_neg() != source.is_neg();
    if (target.dtype() != source.dtype())
        return false;
    const at::Tensor stored = stored_values(target);
    if (!record_copy(stored, stored_values(source)))
        return false;
    if (conjugate)
        at::imag(stored).neg_();
    if (negate)
        stored.neg_();
    return true;
}

bool is_run_of_bytes(const at::Tensor &tensor)
{
    return is_plain(tensor) && (tensor.is_cpu() || tensor.is_privateuseone()) &&
           tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg() &&
           !internals::is_zero_tensor(tensor) &&
           tensor.storage_offset() * tensor.itemsize() + tensor.nbytes() <=
               tensor.storage().nbytes();
}

// For a small transfer, host views and PyTorch's copy cost far more than moving the bytes.
bool transfer_bytes(const at::Tensor &target, const at::Tensor &source, ingot_access access)
{
    constexpr size_t most_bytes = 64 << 10;
    if (target.device() == source.device() || target.dtype() != source.dtype() ||
        !is_run_of_bytes(target) || !is_run_of_bytes(source) || target.sizes() != source.sizes() ||
        target.nbytes() == 0 || target.nbytes() > most_bytes)
        return false;
    const at::Tensor &on_device = source.is_cpu() ? target : source;
    const Mapping mapping =
        map_storage(storage_of(on_device), source.is_cpu() ? access : INGOT_READ);
    char *mapped = mapping.bytes + on_device.storage_offset() * on_device.itemsize();
    const void *from = source.is_cpu() ? source.const_data_ptr() : mapped;
    void *to = target.is_cpu() ? target.mutable_data_ptr() : mapped;
    std::memmove(to, from, target.nbytes());
    return true;
}

void copy_on_host(const at::Tensor &target, const at::Tensor &source, ingot_access access)
{
    if (transfer_bytes(target, source, access))
        return;
    HostViews views;
    const at::Tensor from = source.is_privateuseone() ? views.to_host(source, INGOT_READ) : source;
    const at::Tensor to = target.is_privateuseone() ? views.to_host(target, access) : target;
    const internals::ExcludeDispatchKeyGuard done_already(
        c10::autograd_dispatch_keyset_with_ADInplaceOrView);
    to.copy_(from);
}

at::Tensor copy_from(const at::Tensor &source, const at::Tensor &target, bool)
{
    if (!target.is_privateuseone()) {
        if (source.numel() == 1)
            note_element_read();
        copy_on_host(target, source, INGOT_UPDATE);
    } else if (source.is_privateuseone()) {
        if (!record_copy(target, source) && !record_signed_copy(target, source)) {
            count_host_op(copy_op());
            copy_on_host(target, source, INGOT_UPDATE);
        }
    } else if (replaces_buffer(target, source)) {
        copy_on_host(target, source, INGOT_OVERWRITE);
    } else if (!record_copy(target, source)) { // a single number need not wait for the target
        copy_on_host(target, source, INGOT_UPDATE);
    }
    return target;
}

c10::Scalar read_scalar(const at::Tensor &self)
{
    note_element_read();
    const auto dtype = dtype_of(self.scalar_type());
    const size_t offset = self.storage_offset() * self.itemsize();
    const bool is_there = self.numel() > 0 && offset + self.itemsize() <= self.storage().nbytes();
    const Mapping mapping =
        dtype && is_there ? map_storage(storage_of(self), INGOT_READ) : Mapping{};
    if (!dtype || !mapping.bytes)
        return HostViews().to_host(self, INGOT_READ).item();
    return load_scalar(mapping.bytes + offset, *dtype);
}

} // namespace

void register_copies()
{
    add_function<copy_from>("_copy_from");
    // Otherwise PyTorch resolves these bits first, by a copy, which recurses for ever.
    for (const auto key : {c10::DispatchKey::Conjugate, c10::DispatchKey::Negative})
        add_kernel("_copy_from", key, c10::KernelFunction::makeFallthrough());
    add_function<read_scalar>("_local_scalar_dense");
}

} // namespace ingot
