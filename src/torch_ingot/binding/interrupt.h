// interrupt.h: Ctrl-C during a long call of libingot.
//
// A C handler in front of Python's notes the signal, and libingot stops with its work pending.
// Python's handlers then run. An exception that one raises leaves the PyTorch call unchanged;
// otherwise libingot is called again.
#pragma once

#include "core.h"

#include <atomic>
#include <pthread.h>
#include <utility>

namespace ingot
{

// Only `main_thread`, where Python runs its handlers, is ever interrupted.
void watch_interrupts(pthread_t main_thread);

// For ingot_host.
bool is_interrupted();

inline std::atomic<bool> interrupt_seen;
bool is_main_thread();

// Called before libingot may wait, since Python has dealt with any earlier Ctrl-C.
inline void forget_interrupt()
{
    if (interrupt_seen.load(std::memory_order_relaxed) && is_main_thread()) [[unlikely]]
        interrupt_seen = false;
}

// Frees `error`, and throws it if it is of any other kind.
inline bool was_interrupted(ingot_error *error)
{
    if (error && ingot_error_get_kind(error) != INGOT_ERROR_INTERRUPTED)
        throw_error(error);
    if (error)
        ingot_error_free(error);
    return error != nullptr;
}

// Throws what a handler raises. It waits for the GIL, so libingot's lock must not be held.
void run_signal_handlers();

// Repeats `call`, which returns libingot's error, until it is not interrupted.
template <class Call> void run_to_completion(const Call &call)
{
    for (forget_interrupt(); was_interrupted(call()); forget_interrupt())
        run_signal_handlers();
}

enum class OnInterrupt : uint8_t {
    run_handlers,
    unwind, // throw Interrupted instead: for ctypes, which cannot pass Python's exception on
    ignore, // for code that would swallow it
};

struct Interrupted {};

// Sets what this thread does at Ctrl-C, while it lives.
class InterruptScope
{
  public:
    explicit InterruptScope(OnInterrupt action);
    InterruptScope(const InterruptScope &) = delete;
    InterruptScope &operator=(const InterruptScope &) = delete;
    ~InterruptScope();

  private:
    OnInterrupt outer;
};

} // namespace ingot
