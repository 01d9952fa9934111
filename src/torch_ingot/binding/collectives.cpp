// collectives.cpp: torch.distributed on device tensors. Gloo works on their memory, on its own
// threads, while the program goes on.
#include "host_views.h"
#include "layouts.h"
#include "registration.h"

#ifdef INGOT_WITHOUT_DISTRIBUTED

void ingot::register_collectives()
{
}

#else

#include "kernels.h"

#include <torch/csrc/distributed/c10d/Work.hpp>

namespace ingot
{
namespace
{

using c10::ivalue::Future;

// Applies `convert` to the tensors in `value`, which may be lists of lists.
void convert_nested(c10::IValue &value, c10::function_ref<at::Tensor(const at::Tensor &)> convert)
{
    if (!value.isList() || value.isTensorList()) {
        convert_tensors(value, convert);
        return;
    }
    const internals::GenericList converted(value.toList().elementType());
    for (c10::IValue item : value.toListRef()) {
        convert_nested(item, convert);
        converted.push_back(std::move(item));
    }
    value = converted;
}

void move_to_device(c10::IValue &value, HostViews &views)
{
    convert_nested(value, [&](const at::Tensor &tensor) { return views.to_device(tensor); });
}

// Gloo's work, with results that are on the device.
class DeviceWork final : public c10d::Work
{
  public:
    DeviceWork(c10::intrusive_ptr<Work> work, std::shared_ptr<HostViews> views)
        : Work(-1, work->retrieveOpType()), work(std::move(work)), views(std::move(views))
    {
    }

    bool wait(std::chrono::milliseconds timeout) override
    {
        return work->wait(timeout);
    }

    bool isCompleted() override
    {
        return work->isCompleted();
    }

    bool isSuccess() const override
    {
        return work->isSuccess();
    }

    std::exception_ptr exception() const override
    {
        return work->exception();
    }

    int sourceRank() const override
    {
        return work->sourceRank();
    }

    void abort() override
    {
        work->abort();
    }

    uint64_t getSequencenumber() const override
    {
        return work->getSequencenumber();
    }

    std::vector<at::Tensor> result() override
    {
        c10::IValue tensors = work->result();
        move_to_device(tensors, *views);
        return tensors.toTensorVector();
    }

    c10::intrusive_ptr<Future> getFuture() override
    {
        const c10::intrusive_ptr<Future> future = work->getFuture();
        const auto on_device = [views = views](Future &done) {
            c10::IValue value = done.value();
            move_to_device(value, *views);
            return value;
        };
        return future->then(on_device, future->elementType());
    }

  private:
    c10::intrusive_ptr<Work> work;
    std::shared_ptr<HostViews> views;
};

void run_collective(const c10::OperatorHandle &op, Stack *stack)
{
    const auto views = std::make_shared<HostViews>();
    const std::span<c10::IValue> values = last(*stack, op.schema().arguments().size());
    // A collective writes only to its first argument.
    ingot_access access = op.schema().name() == "c10d::send" ? INGOT_READ : INGOT_UPDATE;
    bool has_sparse = false;
    for (c10::IValue &value : values) {
        convert_nested(value, [&](const at::Tensor &tensor) {
            if (!tensor.is_privateuseone())
                return tensor;
            has_sparse |= !is_plain(tensor);
            // Ops may use the rest of the storage meanwhile, so no GPU may keep a copy of it.
            if (access == INGOT_UPDATE && is_plain(tensor) &&
                tensor.nbytes() < tensor.storage().nbytes())
                expose_storage(&storage_of(tensor));
            return views->to_host(tensor, access);
        });
        access = INGOT_READ;
    }
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);

    const std::span<c10::IValue> results = last(*stack, op.schema().returns().size());
    if (results.empty())
        return;
    auto work = results.back().toCustomClass<c10d::Work>();
    if (work && has_sparse) { // its members are replaced, not updated
        work->wait();
        views->write_back();
    }
    for (c10::IValue &result : results.first(results.size() - 1))
        move_to_device(result, *views);
    if (work)
        results.back() =
            c10::intrusive_ptr<c10d::Work>(c10::make_intrusive<DeviceWork>(work, views));
}

struct Silence final : c10::WarningHandler {
    void process(const c10::Warning &) override
    {
    }
};

} // namespace

void register_collectives()
{
    Silence silence; // that these replace kernels, which gloo would refuse
    const c10::WarningUtils::WarningHandlerGuard guard(&silence);
    for (const c10::OperatorHandle &op : ops_with_kernel(c10::DispatchKey::CPU)) {
        const auto &results = op.schema().returns();
        const bool gives_work =
            results.empty() || results.back().type()->kind() == c10::TypeKind::ClassType;
        if (!op.schema().name().starts_with("c10d::") || !gives_work)
            continue;
        for (const auto key : {device_key, c10::DispatchKey::SparsePrivateUse1})
            add_kernel(op, key, boxed<run_collective>());
    }
}

} // namespace ingot

#endif
