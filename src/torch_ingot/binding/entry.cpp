// entry.cpp: the functions that _binding.py calls.
#include "autograd.h"
#include "fallback.h"
#include "generator.h"
#include "gpu_only.h"
#include "host.h"
#include "host_memory.h"
#include "host_views.h"
#include "interrupt.h"
#include "observe.h"
#include "program_line.h"
#include "redirect.h"
#include "registration.h"
#include "storage.h"
#include "verify.h"

namespace
{

// What a function that can fail returns. _binding.py has the same list.
enum class Status : uint8_t { done, failed, out_of_memory, interrupted, bad_index };

thread_local std::string last_failure;

Status attempt(c10::function_ref<void()> work)
{
    try {
        const ingot::InterruptScope scope(ingot::OnInterrupt::unwind);
        work();
        return Status::done;
    } catch (const ingot::Interrupted &) {
        return Status::interrupted;
    } catch (const c10::OutOfMemoryError &error) {
        last_failure = error.what_without_backtrace();
        return Status::out_of_memory;
    } catch (const c10::IndexError &error) {
        last_failure = error.what_without_backtrace();
        return Status::bad_index;
    } catch (const c10::Error &error) {
        last_failure = error.what_without_backtrace();
    } catch (const std::exception &error) {
        last_failure = error.what();
    }
    return Status::failed;
}

} // namespace

extern "C" {

INGOT_API const char *ingot_torch_last_failure()
{
    return last_failure.c_str();
}

INGOT_API Status ingot_torch_start_runtime()
{
    return attempt([] {
        const ingot_host host = ingot::pytorch_host();
        ingot::check(ingot_init(&host));
    });
}

INGOT_API Status ingot_torch_register()
{
    return attempt([] {
        ingot::start_autograd_without_threads();
        ingot::register_storage();
        ingot::register_host_memory();
        ingot::register_device();
        ingot::register_tensors();
        ingot::register_copies();
        ingot::register_random();
        ingot::register_dropout();
        ingot::register_recurrent();
        ingot::register_attention();
        ingot::register_collectives();
        ingot::register_autocast();
        ingot::register_lowered();
        ingot::register_fallback();
    });
}

INGOT_API void ingot_torch_watch_interrupts(pthread_t main_thread)
{
    ingot::watch_interrupts(main_thread);
}

INGOT_API Status ingot_torch_run_pending_work()
{
    return attempt([] { ingot::run_to_completion(ingot_synchronize); });
}

INGOT_API Status ingot_torch_set_memory_fraction(double fraction)
{
    return attempt(
        [&] { ingot::run_to_completion([&] { return ingot_set_memory_fraction(fraction); }); });
}

INGOT_API Status ingot_torch_admit_other_accelerators(c10::TensorImpl *const *roots, size_t count,
                                                      bool *found)
{
    return attempt([&] { *found = ingot::admit_other_accelerators({roots, count}); });
}

INGOT_API void ingot_torch_start_redirect()
{
    ingot::is_redirected = true;
}

INGOT_API void ingot_torch_admit_gpu_kernel(const char *op, bool is_for_mps)
{
    ingot::admit_gpu_kernel(op, is_for_mps ? c10::DispatchKey::MPS : c10::DispatchKey::CUDA);
}

INGOT_API bool ingot_torch_devices_have_mixed()
{
    return ingot::devices_have_mixed;
}

INGOT_API Status ingot_torch_carry_gradients_across(c10::TensorImpl *const *roots, size_t count)
{
    return attempt([&] { ingot::carry_gradients_across({roots, count}); });
}

INGOT_API void ingot_torch_make_default_generator(c10::GeneratorImpl *generator)
{
    ingot::make_default(*generator);
}

INGOT_API void ingot_torch_join_random_streams(bool always)
{
    ingot::join_random_streams(always);
}

INGOT_API void ingot_torch_visit_host_ops(void (*visit)(const char *name, int64_t count))
{
    for (const auto &[name, count] : ingot::host_op_counts())
        visit(name.c_str(), count);
}

INGOT_API void ingot_torch_find_lines_outside(const char *const *folders, int count)
{
    ingot::find_lines_outside({folders, folders + count});
}

INGOT_API void ingot_torch_locate_line(ingot_line *out)
{
    ingot::locate_line(out);
}

INGOT_API void ingot_torch_start_observing(const char *trace, const char *title)
{
    ingot_observe_start(ingot::locate_line, trace, title);
    ingot::observing = true;
}

INGOT_API void ingot_torch_stop_observing()
{
    ingot::observing = false;
    ingot_observe_stop();
}

INGOT_API void ingot_torch_mark_profile(bool is_on)
{
    ingot::profiling = is_on;
}

INGOT_API void ingot_torch_start_verifying(bool stops_at_nan)
{
    ingot::verify_mode = stops_at_nan ? ingot::Verify::nan : ingot::Verify::values;
}

INGOT_API const char *ingot_torch_finish_verifying(ingot::VerifiedCounts *counts)
{
    const char *finding = ingot::finish_verifying().c_str();
    *counts = ingot::verified_counts();
    return finding;
}

INGOT_API void ingot_torch_forget_verified()
{
    ingot::forget_verified();
}

// Computes the storage, and gives what data_ptr() would, without exposing the buffer.
INGOT_API Status ingot_torch_storage_address(const c10::StorageImpl *storage, const void **address)
{
    return attempt([&] { *address = ingot::map_storage(*storage, INGOT_READ).bytes; });
}

// Puts the empty CPU storage `host` on the bytes of `storage`. Neither can be resized afterwards.
INGOT_API Status ingot_torch_lend_storage(c10::StorageImpl *storage, c10::StorageImpl *host)
{
    return attempt([&] {
        ingot::expose_storage(storage);
        const c10::Storage borrowed = ingot::borrow_storage(*storage, INGOT_UPDATE);
        host->set_data_ptr_noswap(std::move(borrowed.mutable_data_ptr()));
        host->set_nbytes(storage->nbytes());
        host->set_resizable(false);
        storage->set_resizable(false);
    });
}

INGOT_API Status ingot_torch_share_storage(c10::StorageImpl *storage, c10::StorageImpl *host)
{
    return attempt([&] {
        ingot::share_storage(*storage, c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(host));
    });
}
}
