// host_views.cpp: see host_views.h.
#include "host_views.h"
#include "interrupt.h"
#include "layouts.h"

#include <c10/core/CPUAllocator.h>

#include <cstring>

namespace ingot
{
namespace
{

void release_borrowed(void *buffer)
{
    if (buffer)
        ingot_buffer_unmap(static_cast<ingot_buffer *>(buffer));
    ingot_buffer_release(static_cast<ingot_buffer *>(buffer));
}

ingot_buffer *copy_to_buffer(const c10::StorageImpl &host)
{
    std::unique_ptr<ingot_buffer, void (*)(ingot_buffer *)> buffer(create_buffer(host.nbytes()),
                                                                   ingot_buffer_release);
    if (host.nbytes()) {
        void *data = nullptr;
        run_to_completion([&] { return ingot_buffer_map(buffer.get(), INGOT_OVERWRITE, &data); });
        std::memcpy(data, host.data(), host.nbytes());
        ingot_buffer_unmap(buffer.get());
    }
    return buffer.release();
}

// Leaves `host` without memory. Any deleter but the CPU allocator's might need the GIL, which
// libingot must not wait for, so other memory is copied.
ingot_buffer *move_to_buffer(c10::StorageImpl &host)
{
    const bool plain = host.data_ptr().get_deleter() == c10::GetCPUAllocator()->raw_deleter();
    if (!plain || host.nbytes() == 0)
        return copy_to_buffer(host);
    c10::DataPtr &data = host.mutable_data_ptr();
    ingot_buffer *buffer = nullptr;
    run_to_completion([&] {
        return ingot_buffer_adopt(data.get(), host.nbytes(), data.get_deleter(), data.get_context(),
                                  &buffer);
    });
    data.release_context();
    return buffer;
}

} // namespace

c10::Storage borrow_storage(const c10::StorageImpl &storage, ingot_access access)
{
    Mapping mapping = map_storage(storage, access);
    ingot_buffer *buffer = mapping.buffer.release();
    if (buffer)
        ingot_buffer_retain(buffer);
    return {c10::Storage::use_byte_size_t(), storage.nbytes(),
            c10::DataPtr(mapping.bytes, buffer, release_borrowed, c10::kCPU),
            c10::GetCPUAllocator(), storage.resizable()};
}

at::Tensor HostViews::view_strided(const at::Tensor &tensor, ingot_access access)
{
    const size_t reach = internals::computeStorageNbytes(
        tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
    TORCH_CHECK(reach <= tensor.storage().nbytes(), "a tensor of sizes ", tensor.sizes(), " needs ",
                reach, " bytes, but its storage has been resized to ", tensor.storage().nbytes());
    c10::Storage &host = counterparts[&storage_of(tensor)];
    if (!host) {
        host = borrow_storage(storage_of(tensor), access);
        counterparts[host.unsafeGetStorageImpl()] = tensor.storage();
    } else if (access != INGOT_READ) {
        map_storage(storage_of(tensor), access);
    }
    at::Tensor view = make_view(host, tensor);
    if (internals::is_zero_tensor(tensor))
        internals::make_zero_tensor(view);
    return view;
}

at::Tensor HostViews::to_host(const at::Tensor &tensor, ingot_access access)
{
    const bool written = access != INGOT_READ;
    const auto known = pair_numbers.find(tensor.unsafeGetTensorImpl());
    if (known != pair_numbers.end() && (!written || pairs[known->second].written))
        return pairs[known->second].host;

    const auto view_member = [&](const at::Tensor &member) { return to_host(member, access); };
    const size_t number = known == pair_numbers.end() ? SIZE_MAX : known->second;
    at::Tensor host =
        is_plain(tensor) ? view_strided(tensor, access) : rebuild_from_members(tensor, view_member);
    if (number != SIZE_MAX) { // viewed before for reading, and now mapped for writing too
        pairs[number].written = true;
        return pairs[number].host;
    }
    pair_numbers[tensor.unsafeGetTensorImpl()] = pairs.size();
    pair_numbers[host.unsafeGetTensorImpl()] = pairs.size();
    pairs.push_back({tensor, host, written});
    return host;
}

c10::Storage HostViews::device_storage(const at::Tensor &host)
{
    c10::Storage &device = counterparts[&storage_of(host)];
    if (!device) {
        const bool unshared = host.use_count() == 1 && host.storage().use_count() == 1;
        c10::StorageImpl &storage = storage_of(host);
        device = make_storage(unshared ? move_to_buffer(storage) : copy_to_buffer(storage));
        // This keeps the key alive, so that no later storage gets its address.
        counterparts[device.unsafeGetStorageImpl()] = host.storage();
    }
    return device;
}

void HostViews::write_back_strided(const Pair &pair)
{
    c10::StorageImpl &storage = storage_of(pair.host);
    c10::TensorImpl &impl = *pair.device.unsafeGetTensorImpl();
    const c10::Storage device = device_storage(pair.host);
    if (!device.is_alias_of(pair.device.storage())) {
        impl.set_storage_keep_dtype(device);
    } else if (storage.data_ptr().get_deleter() != release_borrowed) { // the kernel grew it
        replace_buffer(*device.unsafeGetStorageImpl(), move_to_buffer(storage));
        const c10::Storage borrowed = borrow_storage(*device.unsafeGetStorageImpl(), INGOT_READ);
        storage.set_data_ptr_noswap(std::move(borrowed.mutable_data_ptr()));
    }
    if (pair.host.sizes() != impl.sizes() || pair.host.strides() != impl.strides() ||
        pair.host.storage_offset() != impl.storage_offset())
        impl.set_sizes_and_strides(pair.host.sizes(), pair.host.strides(),
                                   pair.host.storage_offset());
    internals::copy_lazy_signs(pair.device, pair.host);
}

void HostViews::write_back()
{
    // A sparse tensor comes after its members.
    for (const Pair &pair : pairs) {
        if (pair.written && is_plain(pair.device))
            write_back_strided(pair);
        else if (pair.written)
            copy_members(pair.device, pair.host, [&](const at::Tensor &t) { return to_device(t); });
    }
}

at::Tensor HostViews::to_device(const at::Tensor &result)
{
    if (!result.is_cpu())
        return result;
    if (const auto known = pair_numbers.find(result.unsafeGetTensorImpl());
        known != pair_numbers.end())
        return pairs[known->second].device;
    if (!is_plain(result))
        return rebuild_from_members(result,
                                    [&](const at::Tensor &member) { return to_device(member); });
    if (internals::is_zero_tensor(result))
        return result.new_zeros(result.sizes(), result.options().device(the_device()));
    return make_view(device_storage(result), result);
}

} // namespace ingot
