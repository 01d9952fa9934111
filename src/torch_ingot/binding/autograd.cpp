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

const internals::InputMetadata &metadata_of(const internals::Edge &edge)
{
    return edge.function->input_metadata(edge.input_nr);
}

// Takes a gradient on either device, and moves it to the one that `edge` expects.
struct Crossing final : Node {
    explicit Crossing(const internals::Edge &edge) : Node(UINT64_MAX, {edge})
    {
        const internals::InputMetadata &target = metadata_of(edge);
        constexpr bool is_subclass = true; // of which the engine checks no device
        add_input_metadata(target.options().device(the_device()), target.shape_as_dim_vector(),
                           is_subclass, false, target.grad_dtype());
    }

    std::vector<at::Tensor> apply(std::vector<at::Tensor> &&gradients) override
    {
        if (gradients[0].defined())
            gradients[0] = gradients[0].to(metadata_of(next_edge(0)).device());
        return std::move(gradients);
    }
};

// A node on the CPU may have saved a tensor of the device's, and so give a gradient on either.
bool may_need_crossing(const internals::InputMetadata &target, bool from_cpu)
{
    return !target.is_tensor_subclass() && !target.is_nested_tensor() &&
           (target.device().is_cpu() || (from_cpu && target.device().is_privateuseone()));
}

void visit_graph(std::span<c10::TensorImpl *const> roots, c10::function_ref<void(Node &)> visit)
{
    std::vector<Node *> waiting;
    std::unordered_set<Node *> seen;
    const auto reach = [&](Node *node) {
        if (node && seen.insert(node).second)
            waiting.push_back(node);
    };
    for (c10::TensorImpl *root : roots) {
        const at::Tensor tensor(
            c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(root));
        if (tensor.requires_grad())
            reach(internals::gradient_edge(tensor).function.get());
    }
    while (!waiting.empty()) {
        Node &node = *waiting.back();
        waiting.pop_back();
        visit(node);
        for (const auto &edge : node.next_edges())
            reach(edge.function.get());
    }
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
    bool found = false;
    visit_graph(roots, [&](Node &node) {
        if (is_on_other_accelerator(node)) {
            give_stream(node);
            found = true;
        }
    });
    return found;
}

void carry_gradients_across(std::span<c10::TensorImpl *const> roots)
{
    visit_graph(roots, [](Node &node) {
        const std::lock_guard lock(table_mutex()); // graphs on several threads may share nodes
        if (node.num_inputs() == 0 || dynamic_cast<Crossing *>(&node))
            return;
        const bool is_on_cpu = node.input_metadata(0).device().is_cpu();
        for (internals::Edge &edge : node.next_edges())
            if (edge.is_valid() && may_need_crossing(metadata_of(edge), is_on_cpu))
                edge = {c10::make_intrusive<Crossing>(edge), 0};
    });
}

} // namespace ingot
