// host_views.h: CPU tensors on the memory of device tensors, so that a CPU kernel needs no copy.
#pragma once

#include "storage.h"

#include <unordered_map>

namespace ingot
{

// A CPU storage on the bytes of a device storage, as ingot_buffer_map gives them.
c10::Storage borrow_storage(const c10::StorageImpl &storage, ingot_access access);

// The tensors of one call. Aliasing and identity are kept between the device and the CPU,
// so that the kernel's overlap checks work.
class HostViews
{
  public:
    // A CPU view of a device tensor, of any layout.
    at::Tensor to_host(const at::Tensor &tensor, ingot_access access);

    // Carries over what the kernel did to the views that it could write: new sizes or storage.
    void write_back();

    // The device tensor for a result. Memory that only `result` holds is taken from it.
    at::Tensor to_device(const at::Tensor &result);

  private:
    struct Pair {
        at::Tensor device, host;
        bool written;
    };

    at::Tensor view_strided(const at::Tensor &tensor, ingot_access access);
    c10::Storage device_storage(const at::Tensor &host);
    void write_back_strided(const Pair &pair);

    std::vector<Pair> pairs;
    // Both maps have a key for the device side and one for the host side.
    std::unordered_map<const c10::TensorImpl *, size_t> pair_numbers;
    std::unordered_map<const c10::StorageImpl *, c10::Storage> counterparts;
};

} // namespace ingot
