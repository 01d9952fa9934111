// storage.h: PyTorch storages that are backed by libingot's lazy buffers.
#pragma once

#include "addresses.h"

#include <ATen/core/Tensor.h>

namespace ingot
{

// Both take over the caller's reference to `buffer`.
c10::Storage make_storage(ingot_buffer *buffer);
void replace_buffer(c10::StorageImpl &storage, ingot_buffer *buffer);

ingot_buffer *create_buffer(size_t bytes);

// Moves `storage` onto the memory of `host`, which another process may read or write at any time.
// It takes its contents along. An empty one gets the size and contents of `host`.
void share_storage(c10::StorageImpl &storage, c10::Storage host);

// Keeps as much of the contents as fits.
void resize_storage(c10::StorageImpl &storage, size_t bytes);

inline Place find_storage(const c10::StorageImpl &storage)
{
    const c10::DataPtr &data = storage.data_ptr();
    if (data.get_deleter() == close_range)
        return {static_cast<Range *>(data.get_context())->buffer, 0};
    return find_address(data.get());
}

// Some bytes of a buffer, which stay where they are for as long as this lives.
struct Mapping {
    std::unique_ptr<ingot_buffer, void (*)(ingot_buffer *)> buffer{nullptr, ingot_buffer_unmap};
    char *bytes = nullptr;
};

// From the storage's first byte, as ingot_buffer_map gives it. Both are NULL if it is empty.
Mapping map_storage(const c10::StorageImpl &storage, ingot_access access);

inline c10::StorageImpl &storage_of(const at::TensorBase &tensor)
{
    return *tensor.storage().unsafeGetStorageImpl();
}

// A strided tensor on the device that `storage` is on.
at::Tensor make_view(c10::Storage storage, caffe2::TypeMeta dtype, c10::IntArrayRef sizes,
                     c10::IntArrayRef strides, int64_t offset);

// As above, with the geometry and the lazy conjugation and negation of `model`.
at::Tensor make_view(c10::Storage storage, const at::Tensor &model);

c10::Allocator *device_allocator();

// Gives `storage` its real address. From now on, ops on its buffer run at once.
void expose_storage(c10::StorageImpl *storage);

// From now on, asking `storage` for a writable address exposes its buffer.
void expose_on_demand(c10::StorageImpl &storage);

} // namespace ingot
