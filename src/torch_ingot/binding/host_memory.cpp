// host_memory.cpp: see host_memory.h.
#include "host_memory.h"
#include "core.h"

#include <c10/core/CPUAllocator.h>

#include <utility>

namespace ingot
{
namespace
{

constexpr size_t smallest_checked_bytes = 1 << 20;
constexpr size_t smallest_noted_bytes = 32 << 10;

thread_local bool limit_enforced = false;

// The memory itself still comes from the allocator that was there before.
struct LimitedAllocator final : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override
    {
        if (bytes >= smallest_checked_bytes && limit_enforced)
            check(ingot_expect_allocation(bytes));
        else if (bytes >= smallest_noted_bytes)
            ingot_expect_host_copy(bytes);
        return inner->allocate(bytes);
    }

    bool is_simple_data_ptr(const c10::DataPtr &data) const override
    {
        return inner->is_simple_data_ptr(data);
    }

    c10::DeleterFnPtr raw_deleter() const override
    {
        return inner->raw_deleter();
    }

    void copy_data(void *to, const void *from, size_t bytes) const override
    {
        inner->copy_data(to, from, bytes);
    }

    c10::Allocator *inner = c10::GetCPUAllocator();
};

} // namespace

HostMemoryLimit::HostMemoryLimit(bool enforced)
    : was_enforced(std::exchange(limit_enforced, enforced))
{
}

HostMemoryLimit::~HostMemoryLimit()
{
    limit_enforced = was_enforced;
}

void register_host_memory()
{
    c10::SetCPUAllocator(&immortal<LimitedAllocator>());
}

} // namespace ingot
