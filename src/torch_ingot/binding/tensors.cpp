// tensors.cpp: the ops that touch only metadata: making, viewing, resizing and repointing tensors.
#include "kernels.h"
#include "registration.h"
#include "storage.h"

namespace ingot
{
namespace
{

void check_options(std::optional<c10::Device> device, std::optional<bool> pin_memory)
{
    check_device(device.value_or(the_device()));
    TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
}

bool fills_new_memory()
{
    const at::Context &context = at::globalContext();
    return context.deterministicAlgorithms() && context.deterministicFillUninitializedMemory();
}

at::Tensor finish_empty(at::Tensor tensor)
{
    expose_on_demand(storage_of(tensor));
    if (fills_new_memory())
        internals::fill_empty_deterministic_(tensor);
    return tensor;
}

at::Tensor empty(c10::IntArrayRef sizes, std::optional<c10::ScalarType> dtype,
                 std::optional<c10::Layout>, std::optional<c10::Device> device,
                 std::optional<bool> pin_memory, std::optional<c10::MemoryFormat> format)
{
    check_options(device, pin_memory);
    return finish_empty(internals::empty_generic(sizes, device_allocator(),
                                                 c10::DispatchKeySet(device_key),
                                                 c10::dtype_or_default(dtype), format));
}

at::Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                         std::optional<c10::ScalarType> dtype, std::optional<c10::Layout>,
                         std::optional<c10::Device> device, std::optional<bool> pin_memory)
{
    check_options(device, pin_memory);
    return finish_empty(internals::empty_strided_generic(sizes, strides, device_allocator(),
                                                         c10::DispatchKeySet(device_key),
                                                         c10::dtype_or_default(dtype)));
}

// Its buffer is never read, so it never gets memory.
at::Tensor zero_tensor(c10::IntArrayRef sizes, std::optional<c10::ScalarType> dtype,
                       std::optional<c10::Layout>, std::optional<c10::Device> device,
                       std::optional<bool> pin_memory)
{
    check_options(device, pin_memory);
    const c10::DispatchKeySet keys{device_key, c10::DispatchKey::ZeroTensor};
    return internals::empty_generic(sizes, device_allocator(), keys, c10::dtype_or_default(dtype),
                                    std::nullopt);
}

// Gives `self` a new geometry, and grows its storage first, since that may fail.
// Without `strides` it becomes contiguous, unless it has these sizes already.
void reshape_in_place(const at::Tensor &self, c10::IntArrayRef sizes, c10::IntArrayRef strides)
{
    const bool strided = strides.data() != nullptr;
    if (self.sizes() == sizes && (!strided || self.strides() == strides))
        return;
    internals::check_size_nonnegative(sizes);
    const size_t item = self.itemsize();
    const size_t offset = self.storage_offset();
    const size_t bytes = strided ? internals::computeStorageNbytes(sizes, strides, item, offset)
                                 : internals::computeStorageNbytesContiguous(sizes, item, offset);
    if (c10::multiply_integers(sizes) != 0 && bytes > self.storage().nbytes())
        resize_storage(storage_of(self), bytes);
    if (strided)
        self.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
    else
        self.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
}

const at::Tensor &resize(const at::Tensor &self, c10::IntArrayRef sizes,
                         std::optional<c10::MemoryFormat> format)
{
    TORCH_CHECK(format != c10::MemoryFormat::Preserve, "Unsupported memory format", *format);
    const auto old_bytes = static_cast<int64_t>(self.storage().nbytes());
    reshape_in_place(self, sizes, {});
    if (fills_new_memory())
        internals::fill_resize_deterministic_(self, old_bytes);
    if (format)
        self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
    return self; // NOLINT(bugprone-return-const-ref-from-parameter): ATen's signature
}

at::Tensor &set_storage(at::Tensor &self, c10::Storage storage, int64_t offset,
                        c10::IntArrayRef sizes, c10::IntArrayRef strides)
{
    if (strides.empty())
        strides = {};
    internals::checkSetStorage(self, std::move(storage), offset, sizes, strides);
    self.unsafeGetTensorImpl()->set_storage_offset(offset);
    reshape_in_place(self, sizes, strides);
    return self;
}

at::Tensor &set_whole_storage(at::Tensor &self, c10::Storage storage)
{
    return internals::set_(self, std::move(storage));
}

at::Tensor &set_empty(at::Tensor &self)
{
    return set_storage(self, make_storage(create_buffer(0)), 0, {0}, {});
}

// Copy-on-write needs memory with a plain deleter. A clone is lazy here anyway.
at::Tensor lazy_clone(const at::Tensor &self)
{
    return self.clone();
}

// Without this, Module.to replaces its parameters, which unties shared weights.
bool can_swap_data(const at::Tensor &self, const at::Tensor &from)
{
    const auto as_host = [](const at::Tensor &tensor) {
        const c10::DispatchKeySet keys = tensor.key_set();
        return keys.remove_backend(c10::BackendComponent::PrivateUse1Bit) |
               c10::DispatchKeySet(c10::BackendComponent::CPUBit);
    };
    const auto kinds = c10::DispatchKeySet{c10::DispatchKey::Dense, c10::DispatchKey::Sparse,
                                           c10::DispatchKey::SparseCsr, c10::DispatchKey::Python,
                                           c10::DispatchKey::NestedTensor} |
                       c10::DispatchKeySet(c10::DispatchKeySet::RAW, c10::full_backend_mask);
    return (as_host(self) & kinds) == (as_host(from) & kinds);
}

void record_stream(at::Tensor &, c10::Stream)
{
}

} // namespace

void register_tensors()
{
    add_function<empty>("empty.memory_format");
    add_function<empty_strided>("empty_strided");
    add_function<zero_tensor>("_efficientzerotensor");
    add_function<lazy_clone>("_lazy_clone");

    add_function<internals::as_strided_tensorimpl>("as_strided");
    add_function<internals::view>("view");
    add_function<internals::reshape_alias>("_reshape_alias");
    add_function<internals::unfold>("unfold");
    add_function<internals::view_as_real>("view_as_real");
    add_function<internals::view_as_complex>("view_as_complex");

    add_function<resize>("resize_");
    add_function<set_empty>("set_");
    add_function<set_whole_storage>("set_.source_Storage");
    add_function<set_storage>("set_.source_Storage_storage_offset");
    add_function<internals::set_tensor_>("set_.source_Tensor");
    add_function<internals::is_set_to>("is_set_to");
    add_function<record_stream>("record_stream");

    for (const auto key :
         {device_key, c10::DispatchKey::SparsePrivateUse1, c10::DispatchKey::SparseCsrPrivateUse1})
        add_function<can_swap_data>("_has_compatible_shallow_copy_type", key);
}

} // namespace ingot
