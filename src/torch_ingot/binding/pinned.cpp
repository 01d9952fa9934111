// pinned.cpp: see pinned.h.
#include "pinned.h"
#include "core.h"
#include "table_mutex.h"

#include <map>

namespace ingot
{
namespace
{

struct PinnedAllocator final : c10::Allocator {
    static void release(void *data)
    {
        {
            const std::lock_guard lock(table_mutex());
            immortal<PinnedAllocator>().ends.erase(data);
        }
        c10::free_cpu(data);
    }

    c10::DataPtr allocate(size_t bytes) override
    {
        void *data = c10::alloc_cpu(bytes);
        c10::DataPtr block(data, data, release, c10::kCPU);
        const std::lock_guard lock(table_mutex());
        if (data)
            ends[data] = static_cast<char *>(data) + bytes;
        return block;
    }

    void copy_data(void *to, const void *from, size_t bytes) const override
    {
        default_copy_data(to, from, bytes);
    }

    std::map<const void *, const void *> ends; // of the live blocks, by their starts
};

} // namespace

c10::Allocator *pinned_allocator()
{
    return &immortal<PinnedAllocator>();
}

bool is_pinned(const void *address)
{
    const std::lock_guard lock(table_mutex());
    const auto &ends = immortal<PinnedAllocator>().ends;
    const auto next = ends.upper_bound(address);
    return next != ends.begin() && address < std::prev(next)->second;
}

} // namespace ingot
