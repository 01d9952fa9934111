// verify.cpp: see verify.h.
#include "verify.h"
#include "findings.h"
#include "host_memory.h"
#include "interrupt.h"
#include "layouts.h"
#include "table_mutex.h"

#include <c10/util/ScopeExit.h>

#include <cstdio>
#include <unistd.h>

namespace ingot
{
namespace
{

// Far more ops than one kernel fuses, and little memory.
constexpr size_t most_unchecked_calls = 512;
constexpr size_t most_unchecked_bytes = size_t{64} << 20;

// Under table_mutex().
struct Verifier {
    std::vector<Call> unchecked;
    size_t unchecked_bytes = 0;
    VerifiedCounts counts = {};
    std::string first_finding;
    pid_t finding_pid = 0; // so that a forked child does not fail for its parent's finding
};

// While it lives, this thread's ops are not verified, nor seen by autograd, autocast or any mode.
class VerifierScope
{
  public:
    VerifierScope() = default;
    VerifierScope(const VerifierScope &) = delete;
    VerifierScope &operator=(const VerifierScope &) = delete;
    ~VerifierScope()
    {
        inside_verifier = was_inside;
    }

  private:
    bool was_inside = std::exchange(inside_verifier, true);
    internals::ForceDispatchKeyGuard keys{c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
                                          c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                              c10::autocast_dispatch_keyset};
    c10::AutoGradMode no_grad{false};
    at::DisableRecordFunctionGuard unprofiled;
    HostMemoryLimit unlimited{false};
    InterruptScope uninterrupted{OnInterrupt::ignore}; // the verifier catches every exception
    // The program has had any warning from the op itself.
    struct Silence final : c10::WarningHandler {
        void process(const c10::Warning &) override
        {
        }
    } silence;
    c10::WarningUtils::WarningHandlerGuard silenced{&silence};
};

bool can_copy(std::span<const c10::IValue> values)
{
    bool can = true;
    for (const c10::IValue &value : values)
        visit_tensors(value, [&](const at::Tensor &tensor) {
            can &= is_plain(tensor) && dtype_of(tensor.scalar_type()) && !tensor.is_conj() &&
                   !tensor.is_neg() && !internals::is_zero_tensor(tensor) &&
                   (tensor.is_cpu() || tensor.is_privateuseone());
        });
    return can;
}

// Such an op returns, or only moves, memory that may never have been written.
bool has_no_values(const c10::OperatorHandle &op)
{
    return op.schema().name().find("empty") != std::string::npos ||
           op.schema().name().find("resize") != std::string::npos;
}

// Makes a call through `run`, which says if it did, and returns its snapshots if it can have any.
// The verifier's own failures, for want of memory say, must not become the program's.
std::optional<Call> capture(const c10::OperatorHandle &op, Stack &stack,
                            c10::function_ref<bool()> run)
{
    const c10::FunctionSchema &schema = op.schema();
    const std::span<c10::IValue> top = last(stack, schema.arguments().size());
    const Stack arguments(top.begin(), top.end());
    std::optional<Call> call;
    try {
        const VerifierScope scope;
        if (can_copy(arguments) && !has_no_values(op))
            call.emplace(op, stack);
    } catch (const std::exception &) {
        call.reset();
    }
    if (!run() || !call)
        return std::nullopt;
    const std::span<c10::IValue> results = last(stack, schema.returns().size());
    try {
        const VerifierScope scope;
        if (!can_copy(results))
            return std::nullopt;
        visit_outputs(schema, arguments, results,
                      [&](const at::Tensor &tensor) { call->outputs.emplace_back(tensor); });
    } catch (const std::exception &) {
        call.reset();
    }
    return call;
}

[[noreturn]] void stop_at(const std::string &finding)
{
    {
        const std::lock_guard lock(table_mutex());
        if (Verifier &verifier = immortal<Verifier>(); verifier.finding_pid != getpid()) {
            verifier.first_finding = finding;
            verifier.finding_pid = getpid();
        }
    }
    C10_THROW_ERROR(Error, finding);
}

// A NaN that came with the data may be meant, so it gets a warning and not an error.
std::string find_made_nan(const Call &call)
{
    static std::atomic_flag has_warned;
    std::string finding = find_nan(call);
    if (finding.empty() || !was_given_nan(call))
        return finding;
    if (!has_warned.test_and_set())
        std::fprintf(stderr, "ingot: %s\n  No op on the device made it, so the program goes on.\n",
                     finding.c_str());
    return "";
}

// Empty also if it cannot be checked: its value failed, which the program will get as an error, or
// stock has no kernel for it in that precision.
std::string examine(const Call &call)
{
    try {
        if (call.default_dtype != c10::get_default_dtype())
            return "";
        std::string finding = find_difference(call);
        if (finding.empty() && verify_mode == Verify::nan)
            finding = find_made_nan(call);
        const std::lock_guard lock(table_mutex());
        immortal<Verifier>().counts.checked++;
        return finding;
    } catch (const std::exception &) {
        return "";
    }
}

size_t bytes_of(const Call &call)
{
    size_t bytes = 0;
    for (const auto *snapshots : {&call.inputs, &call.outputs})
        for (const Snapshot &snapshot : *snapshots)
            bytes += snapshot.values.nbytes();
    return bytes;
}

// Returns whether it is time to check.
bool add_unchecked(Call call)
{
    const size_t most_bytes = std::min(most_unchecked_bytes, ingot_memory_limit() / 8);
    const size_t bytes = bytes_of(call);
    const std::lock_guard lock(table_mutex());
    Verifier &verifier = immortal<Verifier>();
    verifier.unchecked.push_back(std::move(call));
    verifier.unchecked_bytes += bytes;
    return verifier.unchecked.size() >= most_unchecked_calls ||
           verifier.unchecked_bytes >= most_bytes;
}

bool has_unchecked_calls()
{
    const std::lock_guard lock(table_mutex());
    return !immortal<Verifier>().unchecked.empty();
}

// Returns only an interruption. The program gets any other error when it reads the result.
ingot_error *synchronize_quietly()
{
    const VerifierScope scope;
    const InterruptScope interruptible(OnInterrupt::run_handlers);
    ingot_error *error = ingot_synchronize();
    if (error && ingot_error_get_kind(error) == INGOT_ERROR_INTERRUPTED)
        return error;
    ingot_error_free(error);
    return nullptr;
}

void exit_with_failure()
{
    if (immortal<Verifier>().finding_pid != getpid())
        return;
    std::fflush(nullptr);
    _exit(1);
}

} // namespace

bool record_for_checking(int id, Stack &stack, c10::function_ref<bool()> record)
{
    bool recorded = false;
    const auto run = [&] {
        inside_verifier = true;
        const auto leave = c10::make_scope_exit([] { inside_verifier = false; });
        return recorded = record();
    };
    const auto op = find_op(ingot_op_name(id));
    std::optional<Call> call;
    if (op && !op->hasTag(at::Tag::nondeterministic_seeded))
        call = capture(*op, stack, run);
    else
        run();
    if (recorded && !(op && has_no_values(*op))) {
        const std::lock_guard lock(table_mutex());
        immortal<Verifier>().counts.recorded++;
    }
    if (call && add_unchecked(std::move(*call)))
        check_recorded_ops();
    return recorded;
}

void check_recorded_ops()
{
    if (!has_unchecked_calls())
        return;
    // Reading the snapshots one by one would run the ops one by one, and nothing would fuse.
    run_to_completion(synchronize_quietly);
    std::vector<Call> calls;
    {
        const std::lock_guard lock(table_mutex());
        calls.swap(immortal<Verifier>().unchecked);
        immortal<Verifier>().unchecked_bytes = 0;
    }
    const VerifierScope scope;
    for (const Call &call : calls)
        if (const std::string finding = examine(call); !finding.empty())
            stop_at(finding);
}

void call_watching_for_nan(const c10::OperatorHandle &op, Stack &stack,
                           c10::function_ref<void()> call)
{
    if (verify_mode != Verify::nan)
        return call();
    check_recorded_ops();
    const std::optional<Call> made = capture(op, stack, [&] { return call(), true; });
    const VerifierScope scope;
    if (const std::string finding = made ? find_made_nan(*made) : ""; !finding.empty())
        stop_at(finding);
}

const std::string &finish_verifying()
{
    try {
        const InterruptScope uninterrupted(OnInterrupt::ignore);
        check_recorded_ops();
    } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): first_finding has it
    }
    verify_mode = Verify::off;
    Verifier &verifier = immortal<Verifier>();
    if (verifier.finding_pid == getpid())
        std::atexit(exit_with_failure);
    else
        verifier.first_finding.clear();
    return verifier.first_finding;
}

VerifiedCounts verified_counts()
{
    const std::lock_guard lock(table_mutex());
    return immortal<Verifier>().counts;
}

void forget_verified()
{
    std::vector<Call> inherited; // freed without the lock
    const std::lock_guard lock(table_mutex());
    Verifier &verifier = immortal<Verifier>();
    inherited.swap(verifier.unchecked);
    verifier.unchecked_bytes = 0;
    verifier.counts = {};
}

} // namespace ingot
