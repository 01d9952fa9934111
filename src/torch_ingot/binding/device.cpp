// device.cpp: the device guard and the accelerator hooks. There is one device, and all its streams
// are the same ordered tape.
#include "generator.h"
#include "interrupt.h"
#include "pinned.h"
#include "registration.h"
#include "storage.h"

#include <chrono>

namespace ingot
{
namespace
{

using Clock = std::chrono::steady_clock;

struct Guard final : internals::DeviceGuardImplInterface {
    c10::DeviceType type() const override
    {
        return device_type;
    }

    c10::DeviceIndex deviceCount() const noexcept override
    {
        return 1;
    }

    c10::Device getDevice() const override
    {
        return the_device();
    }

    c10::Device exchangeDevice(c10::Device device) const override
    {
        check_device(device);
        return the_device();
    }

    void setDevice(c10::Device device) const override
    {
        check_device(device);
    }

    void uncheckedSetDevice(c10::Device) const noexcept override
    {
    }

    c10::DeviceCapability getDeviceCapability(c10::Device) const override
    {
        return {}; // every dtype
    }

    c10::Stream getStream(c10::Device) const override
    {
        return c10::Stream(c10::Stream::DEFAULT, the_device());
    }

    c10::Stream getDefaultStream(c10::Device device) const override
    {
        return getStream(device);
    }

    c10::Stream getNewStream(c10::Device device, int) const override
    {
        return getStream(device);
    }

    c10::Stream getStreamFromGlobalPool(c10::Device device, bool) const override
    {
        return getStream(device);
    }

    c10::Stream exchangeStream(c10::Stream stream) const override
    {
        return getStream(stream.device());
    }

    void synchronizeDevice(c10::DeviceIndex) const override
    {
        ingot_set_timing(true); // a program that waits for the device may be about to read a clock
        run_to_completion(ingot_synchronize);
    }

    void synchronizeStream(const c10::Stream &) const override
    {
        synchronizeDevice(0);
    }

    void synchronizeEvent(void *) const override
    {
        synchronizeDevice(0);
    }

    // Work that nobody waits for never starts, so a caller that polls must be the one to run it.
    bool queryStream(const c10::Stream &) const override
    {
        synchronizeDevice(0);
        return true;
    }

    bool queryEvent(void *) const override
    {
        synchronizeDevice(0);
        return true;
    }

    void record(void **event, const c10::Stream &, c10::DeviceIndex,
                c10::EventFlag flag) const override
    {
        if (internals::is_timed(flag))
            synchronizeDevice(0);
        if (!*event)
            *event = new Clock::time_point;
        *static_cast<Clock::time_point *>(*event) = Clock::now();
    }

    void block(void *, const c10::Stream &) const override
    {
    }

    // It overrides a method from PyTorch 2.16 on.
    void waitStream(const c10::Stream &, const c10::Stream &) const // NOLINT(*-use-override)
    {
    }

    double elapsedTime(void *start, void *end, c10::DeviceIndex) const override
    {
        const auto elapsed =
            *static_cast<Clock::time_point *>(end) - *static_cast<Clock::time_point *>(start);
        return std::chrono::duration<double, std::milli>(elapsed).count();
    }

    void destroyEvent(void *event, c10::DeviceIndex) const noexcept override
    {
        delete static_cast<Clock::time_point *>(event);
    }
};

struct Hooks final : at::PrivateUse1HooksInterface {
    bool isBuilt() const override
    {
        return true;
    }

    bool isAvailable() const override
    {
        return true;
    }

    bool hasPrimaryContext(c10::DeviceIndex) const override
    {
        return true;
    }

    c10::DeviceIndex deviceCount() const override
    {
        return 1;
    }

    c10::DeviceIndex getCurrentDevice() const override
    {
        return 0;
    }

    c10::Device getDeviceFromPtr(void *) const override
    {
        return the_device();
    }

    const at::Generator &getDefaultGenerator(c10::DeviceIndex) const override
    {
        return default_generator();
    }

    at::Generator getNewGenerator(c10::DeviceIndex) const override
    {
        return new_generator();
    }

    c10::Allocator *getPinnedMemoryAllocator() const override
    {
        return pinned_allocator();
    }

    bool isPinnedPtr(const void *address) const override
    {
        return is_pinned(address);
    }

    void resizePrivateUse1Bytes(const c10::Storage &storage, size_t bytes) const override
    {
        resize_storage(*storage.unsafeGetStorageImpl(), bytes);
    }
};

} // namespace

void register_device()
{
    internals::registerDeviceGuard(device_type, &immortal<Guard>());
    at::RegisterPrivateUse1HooksInterface(&immortal<Hooks>());
}

} // namespace ingot
