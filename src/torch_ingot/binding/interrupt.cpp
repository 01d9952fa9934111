// interrupt.cpp: see interrupt.h.
#include "interrupt.h"
#include "kernels.h"
#include "python_api.h"

#include <csignal>
#include <dlfcn.h>

namespace ingot
{
namespace
{

using SignalHandler = void (*)(int);

std::atomic<pthread_t> python_main_thread;
std::atomic<SignalHandler> python_handler;
thread_local OnInterrupt on_interrupt = OnInterrupt::run_handlers;

void note_interrupt(int signal)
{
    interrupt_seen = true;
    python_handler.load()(signal);
}

template <class Function> const void *library_of(Function *function)
{
    Dl_info found = {};
    dladdr(reinterpret_cast<void *>(function), &found);
    return found.dli_fbase;
}

// Any other handler may pass the signal on to note_interrupt, which must not call it back. The one
// such handler inside the interpreter is faulthandler's, which then has SA_NODEFER.
bool is_pythons(const struct sigaction &action)
{
    static SignalHandler last_foreign; // dladdr is slow
    const SignalHandler handler = action.sa_handler;
    if (action.sa_flags & (SA_SIGINFO | SA_NODEFER) || handler == SIG_DFL || handler == SIG_IGN ||
        handler == note_interrupt || handler == last_foreign)
        return false;
    if (library_of(handler) == library_of(PyGILState_Ensure))
        return true;
    last_foreign = handler;
    return false;
}

void install_handler()
{
    struct sigaction action = {};
    if (sigaction(SIGINT, nullptr, &action) != 0 || !is_pythons(action))
        return;
    python_handler = action.sa_handler;
    action.sa_handler = note_interrupt;
    sigaction(SIGINT, &action, nullptr);
}

// A kernel runs with autograd switched off, which is not what a handler expects.
internals::LocalDispatchKeySet keys_outside_kernels()
{
    internals::LocalDispatchKeySet keys = internals::tls_local_dispatch_key_set();
    if (!c10::InferenceMode::is_enabled())
        keys.excluded_ = keys.excluded_ - c10::autograd_dispatch_keyset_with_ADInplaceOrView;
    return keys;
}

} // namespace

void watch_interrupts(pthread_t main_thread)
{
    python_main_thread = main_thread;
    pthread_atfork(nullptr, nullptr, [] { python_main_thread = pthread_self(); });
    install_handler();
}

bool is_main_thread()
{
    return pthread_equal(pthread_self(), python_main_thread) != 0;
}

bool is_interrupted()
{
    if (!is_main_thread())
        return false;
    install_handler(); // every signal.signal(SIGINT, ...) removes it
    // TorchScript would turn the handler's exception into a RuntimeError.
    return interrupt_seen && on_interrupt != OnInterrupt::ignore &&
           !internals::is_running_torchscript();
}

// The binding has no Python headers to throw Python's exception with. The dispatcher does that for
// an op whose kernel is in Python, so _binding.py registers one. It is gone once Python is exiting.
void run_signal_handlers()
{
    if (on_interrupt == OnInterrupt::unwind)
        throw Interrupted(); // NOLINT(*-exception-baseclass): only entry.cpp is to catch it
    if (on_interrupt == OnInterrupt::ignore)
        return;
    const auto op = c10::Dispatcher::singleton().findOp({"torch_ingot::run_signal_handlers", ""});
    const internals::ForceDispatchKeyGuard keys(keys_outside_kernels());
    Stack stack;
    if (op)
        op->redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
}

InterruptScope::InterruptScope(OnInterrupt action) : outer(std::exchange(on_interrupt, action))
{
}

InterruptScope::~InterruptScope()
{
    on_interrupt = outer;
}

} // namespace ingot
