// loan.cpp: see loan.h.
#include "loan.h"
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
    }
    return buffer.release();
}

// Leaves `host` without memory. Any deleter but the CPU allocator's might need Python's lock, which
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
    char *bytes = map_storage(storage, access);
    ingot_buffer *buffer = find_storage(storage).buffer;
    if (buffer)
        ingot_buffer_retain(buffer);
    return {c10::Storage::use_byte_size_t(), storage.nbytes(),
            c10::DataPtr(bytes, buffer, release_borrowed, c10::kCPU), c10::GetCPUAllocator(),
            storage.resizable()};
}

at::Tensor Loan::lend_strided(const at::Tensor &tensor, ingot_access access)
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
    at::Tensor twin = make_view(host, tensor);
    if (internals::is_zero_tensor(tensor))
        internals::make_zero_tensor(twin);
    return twin;
}

at::Tensor Loan::lend(const at::Tensor &tensor, ingot_access access)
{
    const bool written = access != INGOT_READ;
    const auto known = twin_numbers.find(tensor.unsafeGetTensorImpl());
    if (known != twin_numbers.end() && (!written || twins[known->second].written))
        return twins[known->second].host;

    const auto lend_member = [&](const at::Tensor &member) { return lend(member, access); };
    const size_t number = known == twin_numbers.end() ? SIZE_MAX : known->second;
    at::Tensor host =
        is_plain(tensor) ? lend_strided(tensor, access) : rebuild_from_members(tensor, lend_member);
    if (number != SIZE_MAX) { // lent before for reading, and now mapped for writing too
        twins[number].written = true;
        return twins[number].host;
    }
    twin_numbers[tensor.unsafeGetTensorImpl()] = twins.size();
    twin_numbers[host.unsafeGetTensorImpl()] = twins.size();
    twins.push_back({tensor, host, written});
    return host;
}

c10::Storage Loan::device_storage(const at::Tensor &host)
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

void Loan::settle_strided(const Twin &twin)
{
    c10::StorageImpl &storage = storage_of(twin.host);
    c10::TensorImpl &impl = *twin.device.unsafeGetTensorImpl();
    const c10::Storage device = device_storage(twin.host);
    if (!device.is_alias_of(twin.device.storage())) {
        impl.set_storage_keep_dtype(device);
    } else if (storage.data_ptr().get_deleter() != release_borrowed) { // the kernel grew it
        replace_buffer(*device.unsafeGetStorageImpl(), move_to_buffer(storage));
        const c10::Storage borrowed = borrow_storage(*device.unsafeGetStorageImpl(), INGOT_READ);
        storage.set_data_ptr_noswap(std::move(borrowed.mutable_data_ptr()));
    }
    if (twin.host.sizes() != impl.sizes() || twin.host.strides() != impl.strides() ||
        twin.host.storage_offset() != impl.storage_offset())
        impl.set_sizes_and_strides(twin.host.sizes(), twin.host.strides(),
                                   twin.host.storage_offset());
    internals::copy_lazy_signs(twin.device, twin.host);
}

void Loan::settle()
{
    // A sparse tensor comes after its members.
    for (const Twin &twin : twins) {
        if (twin.written && is_plain(twin.device))
            settle_strided(twin);
        else if (twin.written)
            copy_members(twin.device, twin.host, [&](const at::Tensor &t) { return take(t); });
    }
}

at::Tensor Loan::take(const at::Tensor &result)
{
    if (!result.is_cpu())
        return result;
    if (const auto known = twin_numbers.find(result.unsafeGetTensorImpl());
        known != twin_numbers.end())
        return twins[known->second].device;
    if (!is_plain(result))
        return rebuild_from_members(result, [&](const at::Tensor &member) { return take(member); });
    if (internals::is_zero_tensor(result))
        return result.new_zeros(result.sizes(), result.options().device(the_device()));
    return make_view(device_storage(result), result);
}

} // namespace ingot
