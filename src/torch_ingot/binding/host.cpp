// host.cpp: see host.h. All of this runs under libingot's lock, on whichever thread asked for a
// result, so it must not touch a device tensor, call Python or throw.
#include "host.h"
#include "fallback.h"
#include "host_lstm.h"
#include "host_memory.h"
#include "interrupt.h"
#include "numbers.h"
#include "storage.h"
#include "widened.h"

#include <ATen/Parallel.h>
#include <ATen/ops/bmm_cpu_dispatch.h>
#include <ATen/ops/mm_cpu_dispatch.h>
#include <torch/csrc/stable/c/shim.h>

#include <dlfcn.h>
#include <pthread.h>

namespace ingot
{
namespace
{

// at::parallel_for is inline, and would need an OpenMP compiler.
void parallel_for(int64_t count, void (*body)(void *, int64_t, int64_t), void *context)
{
    struct Loop {
        decltype(body) run;
        void *context;
    } loop{body, context};
    const auto run_range = [](int64_t begin, int64_t end, void *opaque) {
        const auto *loop = static_cast<Loop *>(opaque);
        loop->run(loop->context, begin, end);
    };
    torch_parallel_for(0, count, 1, run_range, &loop);
}

// Runs `work` out of sight of the calling thread's autograd, autocast, modes and profiler.
ingot_error *run_plainly(const char *name, c10::function_ref<void()> work)
{
    try {
        const internals::ForceDispatchKeyGuard keys(
            c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
            c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset);
        const c10::AutoGradMode no_grad(false);
        const at::DisableRecordFunctionGuard unobserved;
        const HostMemoryLimit reserved_already(false);
        work();
        return nullptr;
    } catch (const std::bad_alloc &) {
        return ingot_error_new(INGOT_ERROR_MEMORY, "ingot out of memory in %s", name);
    } catch (const c10::Error &error) {
        const bool memory = error.msg().find("DefaultCPUAllocator") != std::string::npos;
        return ingot_error_new(memory ? INGOT_ERROR_MEMORY : INGOT_ERROR_ENGINE, "%s: %s", name,
                               error.what_without_backtrace());
    } catch (const std::exception &error) {
        return ingot_error_new(INGOT_ERROR_ENGINE, "%s: %s", name, error.what());
    }
}

at::Tensor view_memory(void *data, ingot_dtype dtype, c10::IntArrayRef sizes,
                       c10::IntArrayRef strides, int64_t offset)
{
    const auto type = caffe2::TypeMeta::fromScalarType(scalar_types[dtype]);
    const size_t bytes = internals::computeStorageNbytes(sizes, strides, type.itemsize(), offset);
    c10::Storage storage(c10::Storage::use_byte_size_t(), bytes, c10::DataPtr(data, c10::kCPU));
    return make_view(std::move(storage), type, sizes, strides, offset);
}

at::Tensor view_memory(const ingot_tensor &tensor)
{
    return view_memory(tensor.buffer, tensor.dtype, c10::IntArrayRef(tensor.sizes, tensor.rank),
                       c10::IntArrayRef(tensor.strides, tensor.rank), tensor.offset);
}

ingot_error *gemm(const ingot_gemm *g)
{
    return run_plainly("matmul", [g] {
        const size_t skipped = g->batch == 1 ? 1 : 0;
        const auto view = [&](const ingot_matrices &matrices, int64_t rows, int64_t columns) {
            const std::array sizes{g->batch, rows, columns};
            return view_memory(matrices.data, g->dtype, c10::IntArrayRef(sizes).slice(skipped),
                               c10::IntArrayRef(matrices.strides).slice(skipped), 0);
        };
        at::Tensor out = view(g->out, g->m, g->n);
        const at::Tensor a = view(g->a, g->m, g->k);
        const at::Tensor b = view(g->b, g->k, g->n);
        if (is_better_widened(out.scalar_type()))
            multiply_widened(out, a, b);
        else
            (skipped ? at::cpu::mm_out : at::cpu::bmm_out)(out, a, b);
    });
}

c10::IValue number_value(const ingot_number &number, const c10::TypePtr &type)
{
    if (type->kind() != c10::TypeKind::TensorType)
        return to_scalar(number);
    at::Tensor tensor =
        internals::scalar_tensor_static(to_scalar(number), scalar_types[number.dtype], c10::kCPU);
    tensor.unsafeGetTensorImpl()->set_wrapped_number(!number.was_tensor);
    return tensor;
}

// The inverse of lowered.cpp's `describe`.
c10::IValue host_value(const ingot_arg &arg, c10::TypePtr type)
{
    if (arg.kind == INGOT_ARG_NONE && type->kind() == c10::TypeKind::TensorType)
        return at::Tensor();
    if (const auto optional = type->cast<c10::OptionalType>())
        type = optional->getElementType();
    switch (arg.kind) {
    case INGOT_ARG_NONE:
        return {};
    case INGOT_ARG_TENSOR:
        return view_memory(arg.tensor);
    case INGOT_ARG_NUMBER:
        return number_value(arg.number, type);
    case INGOT_ARG_DTYPE:
        return scalar_types[arg.dtype];
    case INGOT_ARG_DEVICE:
        return c10::Device(c10::kCPU);
    case INGOT_ARG_STRING:
        return arg.string;
    case INGOT_ARG_INTS:
    case INGOT_ARG_LIST:
        break;
    }
    const c10::TypePtr item = type->containedType(0);
    internals::GenericList list(item);
    for (int i = 0; i < arg.count; i++) {
        if (arg.kind == INGOT_ARG_LIST)
            list.push_back(host_value(arg.list[i], item));
        else if (item->kind() == c10::TypeKind::BoolType)
            list.push_back(arg.ints[i] != 0);
        else
            list.push_back(arg.ints[i]);
    }
    return list;
}

void fill_result(const ingot_tensor &result, const at::Tensor &target, const at::Tensor &value)
{
    if (value.use_count() == 1 && value.storage().use_count() == 1 &&
        value.dtype() == target.dtype() && value.sizes() == target.sizes() &&
        value.strides() == target.strides() && value.storage_offset() == 0) {
        auto owner = std::make_unique<c10::Storage>(value.storage());
        const auto release = [](void *storage) { delete static_cast<c10::Storage *>(storage); };
        if (ingot_give_result(result.buffer, owner->mutable_data(), owner->nbytes(), release,
                              owner.get())) {
            std::ignore = owner.release();
            return;
        }
    }
    target.copy_(value);
}

// The op's `out` form, unless that only copies the op's results.
std::optional<c10::OperatorHandle> find_out_form(const c10::OperatorHandle &op)
{
    const auto &given = op.schema().arguments();
    for (const char *overload : {"out", "grad_input", "values", "values_stable", "dim_values"}) {
        const auto form = c10::Dispatcher::singleton().findSchema({op.schema().name(), overload});
        if (!form || form->hasTag(at::Tag::generated))
            continue;
        const auto &taken = form->schema().arguments();
        if (taken.size() == given.size() + op.schema().returns().size() &&
            std::equal(given.begin(), given.end(), taken.begin(),
                       [](const auto &a, const auto &b) { return a.name() == b.name(); }))
            return form;
    }
    return std::nullopt;
}

// Computes straight into the results, which saves a copy. False if the op has no form for that.
bool call_out_form(const c10::OperatorHandle &op, Stack &stack,
                   std::span<const ingot_tensor> results, std::span<const at::Tensor> targets)
{
    auto &forms =
        immortal<std::unordered_map<c10::OperatorHandle, std::optional<c10::OperatorHandle>>>();
    const auto [entry, is_new] = forms.try_emplace(op);
    std::optional<c10::OperatorHandle> &form = entry->second;
    if (is_new)
        form = find_out_form(op);
    if (!form || !std::ranges::all_of(targets, &at::Tensor::defined))
        return false;
    stack.insert(stack.end(), targets.begin(), targets.end());
    form->callBoxed(stack);
    // A kernel may lay out its `out` afresh.
    for (size_t i = 0; i < results.size(); i++)
        if (targets[i].strides() != c10::IntArrayRef(results[i].strides, results[i].rank))
            view_memory(results[i]).copy_(targets[i].clone());
    return true;
}

ingot_error *run_op(int id, const ingot_arg *args, int count, const ingot_tensor *results,
                    int result_count)
{
    return run_plainly(ingot_op_name(id), [&] {
        const auto op = find_op(ingot_op_name(id));
        TORCH_CHECK(op, "this PyTorch has no such operator");
        c10::SmallVector<at::Tensor, 3> targets;
        for (int i = 0; i < result_count; i++)
            targets.push_back(results[i].buffer ? view_memory(results[i]) : at::Tensor());
        std::optional<ResultLoans> loans; // before the stack, which may hold what it lends
        Stack stack;
        for (int i = 0; i < count; i++)
            stack.push_back(host_value(args[i], op->schema().arguments()[i].type()));
        count_host_op(*op);
        if (call_widened(*op, stack, targets) ||
            call_out_form(*op, stack, std::span(results, result_count), targets))
            return;
        if (ingot_may_lend_results())
            loans.emplace(targets);
        op->callBoxed(stack);
        if (loans)
            loans->settle(stack);
        for (int i = 0; i < result_count; i++)
            if (results[i].buffer && !stack.at(i).toTensor().is_same(targets[i]))
                fill_result(results[i], targets[i], stack.at(i).toTensor());
    });
}

ingot_error *run_recurrence(const ingot_recurrence *layer, void **workspace)
{
    return run_plainly("lstm", [&] {
        RoleTensors values;
        RoleTensors gradients;
        for (int role = 0; role < INGOT_RNN_ROLES; role++) {
            if (layer->values[role].buffer)
                values[role] = view_memory(layer->values[role]);
            if (layer->gradients[role].buffer)
                gradients[role] = view_memory(layer->gradients[role]);
        }
        if (*workspace)
            run_host_lstm_backward(values, gradients, layer->is_reversed, *workspace);
        else
            *workspace = run_host_lstm(values, layer->is_reversed);
    });
}

unsigned libraries()
{
    for (const auto op : {at::Float32Op::MATMUL, at::Float32Op::CONV}) {
        const auto asked = at::globalContext().float32Precision(at::Float32Backend::MKLDNN, op);
        if (asked == at::Float32Precision::BF16)
            return 0;
    }
#ifdef __APPLE__
    const unsigned blas = INGOT_HOST_ACCELERATE;
#else
    const unsigned blas = at::hasMKL() ? INGOT_HOST_MKL : INGOT_HOST_OTHER_BLAS;
#endif
    const bool has_onednn = at::hasMKLDNN() && at::globalContext().userEnabledMkldnn();
    if (!has_onednn)
        return blas;
    return blas | INGOT_HOST_ONEDNN | (is_better_widened(c10::kHalf) ? 0 : INGOT_HOST_F16_UNITS) |
           (is_better_widened(c10::kBFloat16) ? 0 : INGOT_HOST_BF16_UNITS);
}

// A forked child would wait for ever for the threads of GNU OpenMP's pool, as soon as it ran work
// that its parent had left pending. Without a pool, parent and child each start a new one.
void end_thread_pool_before_forks()
{
    constexpr int soft_pause = 1;
    static auto *const pause =
        reinterpret_cast<int (*)(int)>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
    if (pause)
        pthread_atfork([] { pause(soft_pause); }, nullptr, nullptr);
}

} // namespace

ingot_host pytorch_host()
{
    end_thread_pool_before_forks();
    libraries(); // its first call runs ops, which a dispatch mode must not see under the lock
    return {
        .parallel_for = parallel_for,
        .thread_count = at::get_num_threads,
        .gemm = gemm,
        .default_dtype =
            [] { return dtype_of(c10::get_default_dtype_as_scalartype()).value_or(INGOT_F32); },
        .run_op = run_op,
        .warn = [](const char *message) { TORCH_WARN(message); },
        .interrupted = is_interrupted,
        .deterministic = [] { return at::globalContext().deterministicAlgorithms(); },
        .run_recurrence = run_recurrence,
        .free_workspace = free_lstm_workspace,
        .libraries = libraries,
    };
}

} // namespace ingot
