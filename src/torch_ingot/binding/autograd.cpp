// autograd.cpp: see autograd.h.
#include "autograd.h"
#include "storage.h"
#include "table_mutex.h"

#include <unordered_set>

namespace ingot
{
namespace
{

using internals::Node;

// The engine insists that a node with gradients on an accelerator has a stream. It looks for one
// only among the node's inputs on the process's one accelerator, which is now ingot. So the node
// gets one more input, on ingot, and this hook takes that away again before the node runs.
struct ExtraInput final : internals::FunctionPreHook {
    std::vector<at::Tensor> operator()(const std::vector<at::Tensor> &gradients) override
    {
        return {gradients.begin(), gradients.end() - 1};
    }
};

// The engine will not switch streams for such a node, so it must be on the current one.
bool is_on_other_accelerator(const Node &node)
{
    bool found = false;
    for (uint32_t i = 0; i < node.num_inputs(); i++) {
        const c10::Stream stream = node.input_metadata(i).stream();
        const c10::Device device = stream.device();
        if (device.is_privateuseone() || !at::accelerator::isAccelerator(device.type()))
            continue;
        TORCH_CHECK(stream == internals::getDeviceGuardImpl(device.type())->getStream(device),
                    "PyTorch tracks the streams of one accelerator, which is ingot once "
                    "torch_ingot is imported. Call backward() on the ",
                    device, " stream that the forward pass used, or do not import torch_ingot");
        found = true;
    }
    return found;
}

void give_stream(Node &node)
{
    static const auto *input = new at::Tensor(
        make_view(make_storage(create_buffer(0)), caffe2::TypeMeta::Make<float>(), {0}, {1}, 0));
    const std::lock_guard lock(table_mutex()); // graphs on several threads may share a leaf
    if (node.stream())
        return;
    node.add_input_metadata(*input);
    node.pre_hooks().insert(node.pre_hooks().begin(), std::make_unique<ExtraInput>());
}

} // namespace

void start_autograd_without_threads()
{
    auto &guards = internals::device_guard_impl_registry;
    std::vector<const internals::DeviceGuardImplInterface *> hidden;
    hidden.reserve(std::size(guards));
    for (auto &guard : guards)
        hidden.push_back(&guard == &guards[0] ? guard.load() : guard.exchange(nullptr));
    try {
        internals::Engine::get_default_engine().initialize_device_threads_pool();
    } catch (const c10::Error &) { // NOLINT(bugprone-empty-catch): backward() will raise it again
        // This is the child of a process that had started the threads.
    }
    for (size_t type = 0; type < hidden.size(); type++)
        guards[type] = hidden[type];
}

bool admit_other_accelerators(std::span<c10::TensorImpl *const> roots)
{
    std::vector<Node *> waiting;
    std::unordered_set<Node *> seen;
    const auto visit = [&](Node *node) {
        if (node && seen.insert(node).second)
            waiting.push_back(node);
    };
    for (c10::TensorImpl *root : roots) {
        const at::Tensor tensor(
            c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(root));
        if (tensor.requires_grad())
            visit(internals::gradient_edge(tensor).function.get());
    }
    bool found = false;
    while (!waiting.empty()) {
        Node &node = *waiting.back();
        waiting.pop_back();
        if (is_on_other_accelerator(node)) {
            give_stream(node);
            found = true;
        }
        for (const auto &edge : node.next_edges())
            visit(edge.function.get());
    }
    return found;
}

} // namespace ingot
