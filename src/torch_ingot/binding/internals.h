// internals.h: every name that the binding takes from PyTorch's private parts, which any release
// may change: the namespaces detail, impl, native, autocast and autograd, and members that start
// with an underscore. No other file of the binding names one.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/NestedTensorImpl.h>
#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/Resize.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/node.h>
#include <torch/csrc/jit/runtime/interpreter.h>

// From <ATen/autocast_mode.h>, which includes every operator's header.
namespace at::autocast
{
TORCH_API ScalarType get_autocast_dtype(DeviceType device_type);
TORCH_API void set_autocast_dtype(DeviceType device_type, ScalarType dtype);
TORCH_API Tensor cached_cast(ScalarType to_type, const Tensor &arg, DeviceType device_type);
} // namespace at::autocast

namespace ingot::internals
{

// The dispatcher

using c10::impl::CppSignature;
using c10::impl::ExcludeDispatchKeyGuard;
using c10::impl::ForceDispatchKeyGuard;
using c10::impl::GenericList;
using c10::impl::LocalDispatchKeySet;
using c10::impl::ScalarTypeToCPPTypeT;
using c10::impl::tls_local_dispatch_key_set;

// It outranks autocast and autograd, no composite kernel claims it, and PyTorch leaves it unused.
constexpr auto wrapper_key = c10::DispatchKey::TESTING_ONLY_GenericWrapper;

inline bool is_tracing()
{
    return c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer);
}

// As a dispatch mode or a transform of torch.func has.
inline bool has_keys_switched_on()
{
    return !c10::default_included_set.has_all(tls_local_dispatch_key_set().included_);
}

inline bool is_running_torchscript()
{
    return !torch::jit::currentCallstack().empty();
}

// Devices

using c10::impl::device_guard_impl_registry;
using c10::impl::DeviceGuardImplInterface;
using c10::impl::getDeviceGuardImpl;
using c10::impl::registerDeviceGuard;

// The bit is BACKEND_DEFAULT before PyTorch 2.16, and TIMING among other flags from then on.
inline bool is_timed(c10::EventFlag flag)
{
    return static_cast<unsigned>(flag) & 1;
}

// Tensors and storages

using at::detail::check_size_nonnegative;
using at::detail::computeStorageNbytes;
using at::detail::computeStorageNbytesContiguous;
using at::detail::empty_generic;
using at::detail::empty_strided_cpu;
using at::detail::empty_strided_generic;
using at::detail::make_tensor;
using at::detail::scalar_tensor_static;
using at::native::checkSetStorage;
using at::native::fill_empty_deterministic_;
using at::native::fill_resize_deterministic_;
using at::native::NestedTensorImpl;

inline bool is_zero_tensor(const at::TensorBase &tensor)
{
    return tensor._is_zerotensor();
}

inline int64_t stored_count(const at::Tensor &sparse)
{
    return sparse._nnz();
}

inline bool has_tangent(const at::TensorBase &tensor)
{
    return tensor._fw_grad(0).defined();
}

// Autograd does not take the result for a view.
inline at::Tensor untracked_view(const at::Tensor &tensor, c10::IntArrayRef sizes)
{
    return at::_unsafe_view(tensor, sizes);
}

inline void make_zero_tensor(const at::TensorBase &tensor)
{
    tensor._set_zero(true);
}

inline void copy_lazy_signs(const at::TensorBase &target, const at::TensorBase &source)
{
    target._set_conj(source.is_conj());
    target._set_neg(source.is_neg());
}

// Unlike mutable_data_ptr(), this does not call the storage's materializer.
inline c10::DataPtr &unchecked_data_ptr(c10::StorageImpl &storage)
{
    return storage._mutable_data_ptr_no_checks();
}

// Kernels that work on any device

using at::native::as_strided_tensorimpl;
using at::native::is_set_to;
using at::native::set_;
using at::native::set_tensor_;
using at::native::unfold;
using at::native::view;
using at::native::view_as_complex;
using at::native::view_as_real;
constexpr auto reshape_alias = at::native::_reshape_alias;
constexpr auto choose_attention_kernel = at::native::_fused_sdp_choice_cpp;

inline void choose_attention_kernels_with(at::native::fused_sdp_choice_fn choose)
{
    at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose);
}

// Random numbers

using at::detail::createCPUGenerator;
using at::detail::getDefaultCPUGenerator;

// Autocast and autograd

using at::autocast::cached_cast;
using at::autocast::get_autocast_dtype;
using at::autocast::set_autocast_dtype;
using torch::autograd::AnomalyMode;
using torch::autograd::AutogradContext;
using torch::autograd::Edge;
using torch::autograd::Engine;
using torch::autograd::Function;
using torch::autograd::FunctionPreHook;
using torch::autograd::get_current_node;
using torch::autograd::grad;
using torch::autograd::InputMetadata;
using torch::autograd::Node;
using torch::autograd::impl::gradient_edge;

} // namespace ingot::internals
