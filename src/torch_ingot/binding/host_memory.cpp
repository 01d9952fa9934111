// host_memory.cpp: see host_memory.h.
#include "host_memory.h"
#include "core.h"

#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <memory>
#include <sys/mman.h>
#include <utility>

namespace ingot
{
namespace
{

constexpr size_t smallest_checked_bytes = 1 << 20;
constexpr size_t smallest_noted_bytes = 32 << 10;
constexpr size_t smallest_fresh_bytes = 16 << 20; // malloc seldom keeps the pages of such a block

thread_local bool limit_enforced = false;
thread_local ResultLoans *lender = nullptr;

// As ingot's own pool does, since most of such a kernel's time would go into page faults.
void ask_for_huge_pages([[maybe_unused]] void *data, [[maybe_unused]] size_t bytes)
{
#ifdef MADV_HUGEPAGE
    constexpr size_t huge_page = 2 << 20;
    if (std::align(huge_page, huge_page, data, bytes))
        madvise(data, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

// The memory itself still comes from the allocator that was there before.
struct LimitedAllocator final : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override
    {
        if (c10::DataPtr lent = lender ? lender->lend(bytes) : c10::DataPtr())
            return lent;
        if (bytes >= smallest_checked_bytes && limit_enforced)
            check(ingot_expect_allocation(bytes));
        else if (bytes >= smallest_noted_bytes)
            ingot_expect_host_copy(bytes);
        c10::DataPtr data = inner->allocate(bytes);
        if (bytes >= smallest_fresh_bytes && limit_enforced)
            ask_for_huge_pages(data.get(), bytes);
        return data;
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

ResultLoans::ResultLoans(std::span<const at::Tensor> targets)
{
    for (const at::Tensor &target : targets)
        loans.push_back({.target = target});
    lender = this;
}

ResultLoans::~ResultLoans()
{
    lender = nullptr;
}

c10::DataPtr ResultLoans::lend(size_t bytes)
{
    for (Loan &loan : loans) {
        if (loan.is_out || !bytes || !loan.target.defined() ||
            loan.target.storage().nbytes() != bytes)
            continue;
        loan.is_out = true;
        const auto give_back = [](void *lent) { static_cast<Loan *>(lent)->is_out = false; };
        return {loan.target.storage().mutable_data(), &loan, give_back, c10::kCPU};
    }
    return {};
}

void ResultLoans::settle(std::span<c10::IValue> results)
{
    lender = nullptr;
    for (size_t i = 0; i < loans.size() && i < results.size(); i++) {
        const at::Tensor &target = loans[i].target;
        if (!target.defined())
            continue;
        const at::Tensor value = results[i].toTensor();
        const auto holds_value = [&](const Loan &loan) {
            return value.storage().data_ptr().get_context() == &loan;
        };
        if (holds_value(loans[i]) && value.storage_offset() == 0 &&
            value.dtype() == target.dtype() && value.sizes() == target.sizes() &&
            value.strides() == target.strides())
            results[i] = target;
        else if (std::ranges::any_of(loans, holds_value))
            results[i] = value.clone();
    }
}

void register_host_memory()
{
    c10::SetCPUAllocator(&immortal<LimitedAllocator>());
}

} // namespace ingot
