// addresses.cpp: see addresses.h.
#include "addresses.h"
#include "interrupt.h"
#include "table_mutex.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <bit>
#include <deque>
#include <map>
#include <vector>

namespace ingot
{
namespace
{

// No process can map an address with bit 55 set: it is not canonical on x86-64, and belongs to the
// kernel on ARM64, which ignores only the byte above it. So these ranges cost no address space.
// Bits 49 to 54 hold the size class, and the bits below them the slot and the offset.
constexpr uintptr_t unmappable = uintptr_t{1} << 55;
constexpr int class_shift = 49;
constexpr int smallest_class = 6; // PyTorch expects 64-byte alignment
constexpr uintptr_t class_span = uintptr_t{1} << class_shift;

struct SizeClass {
    std::deque<Range> slots;
    std::vector<Range *> vacant;
};

struct Ranges {
    std::array<SizeClass, class_shift> classes;
    std::map<const char *, Range *> exposed;
};

size_t class_of(const void *address)
{
    return (reinterpret_cast<uintptr_t>(address) ^ unmappable) >> class_shift;
}

Range *vacant_range(size_t bytes)
{
    // Strictly larger than `bytes`, so that the end of one range is not the start of the next.
    const int shift = std::max<int>(std::bit_width(bytes), smallest_class);
    if (shift >= class_shift)
        return nullptr;
    SizeClass &sizes = immortal<Ranges>().classes[shift];
    if (!sizes.vacant.empty()) {
        Range *range = sizes.vacant.back();
        sizes.vacant.pop_back();
        return range;
    }
    const uintptr_t offset = sizes.slots.size() << shift;
    if (offset >= class_span)
        return nullptr;
    auto *start = std::bit_cast<char *>(unmappable + shift * class_span + offset);
    return &sizes.slots.emplace_back(Range{nullptr, start, nullptr, {}});
}

} // namespace

Range *open_range(ingot_buffer *buffer)
{
    const size_t bytes = ingot_buffer_size(buffer);
    {
        const std::lock_guard lock(table_mutex());
        if (Range *range = vacant_range(bytes)) {
            range->buffer = buffer;
            return range;
        }
    }
    ingot_buffer_release(buffer);
    throw_error(
        ingot_error_new(INGOT_ERROR_MEMORY, "ingot out of memory: cannot hold %zu bytes", bytes));
}

void close_range(void *opaque)
{
    auto *range = static_cast<Range *>(opaque);
    ingot_buffer *buffer = range->buffer;
    const c10::Storage owner = std::exchange(range->owner, {});
    {
        const std::lock_guard lock(table_mutex());
        Ranges &ranges = immortal<Ranges>();
        if (range->real)
            ranges.exposed.erase(range->real);
        range->buffer = nullptr;
        range->real = nullptr;
        ranges.classes[class_of(range->start)].vacant.push_back(range);
    }
    ingot_buffer_release(buffer);
}

void *expose_range(Range *range)
{
    void *data = nullptr;
    run_on_buffer(range->buffer, range->start,
                  [&] { return ingot_buffer_expose(range->buffer, &data); });
    const std::lock_guard lock(table_mutex());
    immortal<Ranges>().exposed.erase(range->real); // it may have moved
    range->real = static_cast<char *>(data);
    immortal<Ranges>().exposed[range->real] = range;
    return data;
}

Place find_address(const void *address)
{
    const auto *byte = static_cast<const char *>(address);
    const std::lock_guard lock(table_mutex());
    Ranges &ranges = immortal<Ranges>();
    if (const size_t shift = class_of(address); shift < ranges.classes.size()) {
        const std::deque<Range> &slots = ranges.classes[shift].slots;
        const size_t slot = (reinterpret_cast<uintptr_t>(address) % class_span) >> shift;
        if (slot >= slots.size())
            return {};
        return {slots[slot].buffer, static_cast<size_t>(byte - slots[slot].start)};
    }
    const auto next = ranges.exposed.upper_bound(byte);
    if (next == ranges.exposed.begin())
        return {};
    const Range *range = std::prev(next)->second;
    const auto offset = static_cast<size_t>(byte - range->real);
    return offset <= ingot_buffer_size(range->buffer) ? Place{range->buffer, offset} : Place{};
}

void run_on_buffer(ingot_buffer *buffer, const void *address,
                   c10::function_ref<ingot_error *()> call)
{
    for (forget_interrupt(); was_interrupted(call()); forget_interrupt()) {
        ingot_buffer_retain(buffer); // so that no new buffer can be mistaken for it
        const auto release = c10::make_scope_exit([&] { ingot_buffer_release(buffer); });
        run_signal_handlers();
        TORCH_CHECK(find_address(address).buffer == buffer,
                    "a signal handler freed the storage of a tensor that was being read");
    }
}

} // namespace ingot
