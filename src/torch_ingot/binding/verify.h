// verify.h: `ingot run --verify`, which checks each recorded op against stock PyTorch.
//
// An op is recorded between lazy copies of its arguments and of its results, so kernels still fuse.
// Later, stock runs that one op on the copied arguments. No error is carried from op to op, so the
// first that differs is the one at fault.
#pragma once

#include "kernels.h"

#include <atomic>

namespace ingot
{

enum class Verify : uint8_t { off, values, nan };

inline std::atomic<Verify> verify_mode;
inline thread_local bool inside_verifier;

inline bool is_verifying()
{
    return verify_mode.load(std::memory_order_relaxed) != Verify::off && !inside_verifier;
}

// All three throw at a finding.

// Calls `record`, which offers libingot's op `id` the top of the stack, and says if it took it.
bool record_for_checking(int id, Stack &stack, c10::function_ref<bool()> record);

// Runs all pending work, and checks every op that has been recorded.
void check_recorded_ops();

// For an op that stock's own kernel runs, through `call`.
void call_watching_for_nan(const c10::OperatorHandle &op, Stack &stack,
                           c10::function_ref<void()> call);

// Checks the rest and stops verifying. Returns the first finding of this process, or "". If there
// is one the process will exit with status 1, even though the program has caught the exception.
const std::string &finish_verifying();

struct VerifiedCounts {
    int64_t recorded, checked;
};

VerifiedCounts verified_counts();

// For a forked child, which answers only for its own ops.
void forget_verified();

} // namespace ingot
