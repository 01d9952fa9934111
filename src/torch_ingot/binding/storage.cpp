// storage.cpp: see storage.h.
#include "storage.h"
#include "interrupt.h"
#include "registration.h"
#include "verify.h"

#include <c10/core/CachingDeviceAllocator.h>

#include <cstring>

namespace ingot
{
namespace
{

c10::DataPtr make_data_ptr(ingot_buffer *buffer)
{
    Range *range = open_range(buffer);
    return {ingot_buffer_size(buffer) ? range->start : nullptr, range, close_range, the_device()};
}

// `place` is what `address` stands for.
Mapping map_place(Place place, const void *address, ingot_access access)
{
    TORCH_CHECK(place.buffer, "this ingot tensor points to memory that ingot does not own");
    void *data = nullptr;
    if (is_verifying() && access == INGOT_READ) [[unlikely]]
        check_recorded_ops();
    run_on_buffer(place.buffer, address,
                  [&] { return ingot_buffer_map(place.buffer, access, &data); });
    return {{place.buffer, ingot_buffer_unmap}, static_cast<char *>(data) + place.offset};
}

using c10::CachingAllocator::Stat;

// `start` is the same statistic as it was when the totals were last reset.
Stat byte_statistic(int64_t current, int64_t peak, int64_t ever, const Stat &start)
{
    return {current, peak, ever - start.allocated, ever - current - start.freed};
}

struct LazyAllocator final : c10::DeviceAllocator {
    c10::DataPtr allocate(size_t bytes) override
    {
        return make_data_ptr(create_buffer(bytes));
    }

    void copy_data(void *to, const void *from, size_t bytes) const override
    {
        if (bytes == 0)
            return;
        const Mapping source = map_place(find_address(from), from, INGOT_READ);
        std::memcpy(map_place(find_address(to), to, INGOT_UPDATE).bytes, source.bytes, bytes);
    }

    bool initialized() override
    {
        return true;
    }

    void emptyCache(c10::MempoolId_t) override
    {
        run_to_completion(ingot_empty_cache);
    }

    void recordStream(const c10::DataPtr &, c10::Stream) override
    {
    }

    c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex) override
    {
        ingot_stats now;
        ingot_get_stats(&now);
        ingot_memory_info info;
        ingot_get_memory_info(&info);
        c10::CachingDeviceAllocator::DeviceStats stats;
        stats.allocation[all].current = now.live_buffers;
        stats.allocated_bytes[all] = byte_statistic(now.bytes_allocated, now.peak_bytes_allocated,
                                                    info.ever_allocated, allocated_at_reset);
        stats.reserved_bytes[all] = byte_statistic(now.bytes_reserved, now.peak_bytes_reserved,
                                                   info.ever_reserved, reserved_at_reset);
        stats.active_bytes = stats.requested_bytes = stats.allocated_bytes;
        stats.num_ooms = out_of_memory_count;
        return stats;
    }

    std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex) override
    {
        ingot_stats now;
        ingot_get_stats(&now);
        const size_t limit = ingot_memory_limit();
        return {limit - std::min<size_t>(now.bytes_allocated, limit), limit};
    }

    void resetAccumulatedStats(c10::DeviceIndex device) override
    {
        out_of_memory_count = 0;
        allocated_at_reset = reserved_at_reset = {};
        const auto totals = getDeviceStats(device);
        allocated_at_reset = totals.allocated_bytes[all];
        reserved_at_reset = totals.reserved_bytes[all];
    }

    void resetPeakStats(c10::DeviceIndex) override
    {
        ingot_reset_peaks();
    }

    static constexpr auto all = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    Stat allocated_at_reset, reserved_at_reset;
};

c10::intrusive_ptr<c10::StorageImpl> create_storage(c10::StorageImpl::use_byte_size_t in_bytes,
                                                    c10::SymInt bytes, c10::DataPtr data,
                                                    c10::Allocator *allocator, bool resizable)
{
    if (!data && !data.get_context())
        data = allocator->allocate(bytes.expect_int());
    auto storage = c10::make_intrusive<c10::StorageImpl>(in_bytes, std::move(bytes),
                                                         std::move(data), allocator, resizable);
    expose_on_demand(*storage);
    return storage;
}

} // namespace

c10::Allocator *device_allocator()
{
    return &immortal<LazyAllocator>();
}

void expose_storage(c10::StorageImpl *storage)
{
    c10::DataPtr &data = internals::unchecked_data_ptr(*storage);
    if (data.get_deleter() != close_range || !data.get())
        return;
    void *real = expose_range(static_cast<Range *>(data.get_context()));
    data = {real, data.release_context(), close_range, the_device()};
}

void expose_on_demand(c10::StorageImpl &storage)
{
    if (!storage.has_materializer())
        storage.set_materializer(expose_storage);
}

ingot_buffer *create_buffer(size_t bytes)
{
    ingot_buffer *buffer = nullptr;
    check(ingot_buffer_create(bytes, &buffer));
    return buffer;
}

c10::Storage make_storage(ingot_buffer *buffer)
{
    const auto bytes = static_cast<int64_t>(ingot_buffer_size(buffer));
    return create_storage({}, bytes, make_data_ptr(buffer), device_allocator(), true);
}

void replace_buffer(c10::StorageImpl &storage, ingot_buffer *buffer)
{
    storage.set_data_ptr_noswap(make_data_ptr(buffer));
    storage.set_nbytes(ingot_buffer_size(buffer));
    expose_on_demand(storage);
}

void share_storage(c10::StorageImpl &storage, c10::Storage host)
{
    const auto range = [&] { return static_cast<Range *>(storage.data_ptr().get_context()); };
    const bool owns_buffer = storage.data_ptr().get_deleter() == close_range &&
                             ingot_buffer_size(range()->buffer) == host.nbytes();
    if (owns_buffer) {
        run_to_completion([&] { return ingot_buffer_move(range()->buffer, host.mutable_data()); });
    } else { // it is empty, or a view of part of another storage
        if (storage.nbytes())
            std::memcpy(host.mutable_data(), map_storage(storage, INGOT_READ).bytes, host.nbytes());
        ingot_buffer *buffer = nullptr;
        run_to_completion([&] {
            return ingot_buffer_adopt(host.mutable_data(), host.nbytes(), nullptr, nullptr,
                                      &buffer);
        });
        replace_buffer(storage, buffer);
    }
    range()->owner = std::move(host);
    // Otherwise its pointer stays as it is, since another thread may be reading that.
    if (!owns_buffer || range()->real)
        expose_storage(&storage);
}

void resize_storage(c10::StorageImpl &storage, size_t bytes)
{
    TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
    c10::DataPtr data = device_allocator()->allocate(bytes);
    device_allocator()->copy_data(data.get(), storage.data(), std::min(bytes, storage.nbytes()));
    storage.set_data_ptr_noswap(std::move(data));
    storage.set_nbytes(bytes);
    expose_on_demand(storage);
}

Mapping map_storage(const c10::StorageImpl &storage, ingot_access access)
{
    return storage.nbytes() ? map_place(find_storage(storage), storage.data(), access) : Mapping{};
}

at::Tensor make_view(c10::Storage storage, caffe2::TypeMeta dtype, c10::IntArrayRef sizes,
                     c10::IntArrayRef strides, int64_t offset)
{
    const c10::DispatchKeySet keys(storage.device().is_cpu() ? c10::DispatchKey::CPU : device_key);
    auto tensor = internals::make_tensor<c10::TensorImpl>(std::move(storage), keys, dtype);
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
    return tensor;
}

at::Tensor make_view(c10::Storage storage, const at::Tensor &model)
{
    at::Tensor tensor = make_view(std::move(storage), model.dtype(), model.sizes(), model.strides(),
                                  model.storage_offset());
    internals::copy_lazy_signs(tensor, model);
    return tensor;
}

void register_storage()
{
    c10::SetAllocator(device_type, device_allocator());
    c10::SetStorageImplCreate(device_type, create_storage);
}

} // namespace ingot
