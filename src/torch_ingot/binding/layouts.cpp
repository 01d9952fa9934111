// layouts.cpp: see layouts.h.
#include "layouts.h"
#include "storage.h"

#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>

namespace ingot
{
namespace
{

template <class Impl> Impl &impl_of(const at::Tensor &tensor)
{
    return *static_cast<Impl *>(tensor.unsafeGetTensorImpl());
}

bool is_compressed(const at::Tensor &tensor)
{
    return tensor.key_set().has(c10::DispatchKey::SparseCsr);
}

at::Tensor rebuild_nested(const at::Tensor &source, Mover move)
{
    const auto &nested = impl_of<internals::NestedTensorImpl>(source);
    const auto length = static_cast<int64_t>(source.storage().nbytes() / source.itemsize());
    return internals::make_tensor<internals::NestedTensorImpl>(
        move(make_view(source.storage(), source.dtype(), {length}, {1}, 0)),
        nested.get_nested_sizes(), nested.get_nested_strides(), nested.get_storage_offsets());
}

} // namespace

void copy_members(const at::Tensor &target, const at::Tensor &source, Mover move)
{
    if (source.is_sparse()) {
        const auto &from = impl_of<at::SparseTensorImpl>(source);
        auto &to = impl_of<at::SparseTensorImpl>(target);
        to.raw_resize_(from.sparse_dim(), from.dense_dim(), from.sizes());
        to.set_indices_and_values_unsafe(move(from.indices()), move(from.values()));
        to.set_coalesced(from.coalesced());
    } else if (is_compressed(source)) {
        const auto &from = impl_of<at::SparseCsrTensorImpl>(source);
        auto &to = impl_of<at::SparseCsrTensorImpl>(target);
        to.set_layout(source.layout());
        to.set_member_tensors(move(from.compressed_indices()), move(from.plain_indices()),
                              move(from.values()), from.sizes());
    }
}

at::Tensor rebuild_from_members(const at::Tensor &source, Mover move)
{
    using c10::DispatchKey;
    if (source.is_nested())
        return rebuild_nested(source, move);
    TORCH_CHECK_NOT_IMPLEMENTED(source.is_sparse() || is_compressed(source),
                                "the ingot device holds no quantized or MKL-DNN tensors; "
                                "move the input to the CPU first");
    const c10::Device device = source.is_cpu() ? the_device() : c10::kCPU;
    const c10::DispatchKeySet keys(source.options().device(device).computeDispatchKey());
    at::Tensor target = source.is_sparse()
                            ? internals::make_tensor<at::SparseTensorImpl>(keys, source.dtype())
                            : internals::make_tensor<at::SparseCsrTensorImpl>(
                                  keys, device, source.layout(), source.dtype());
    copy_members(target, source, move);
    return target;
}

} // namespace ingot
