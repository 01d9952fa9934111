// generator.cpp: see generator.h.
#include "generator.h"
#include "core.h"

#include <cstring>

namespace ingot
{
namespace
{

std::atomic<bool> streams_are_joined = true;

c10::intrusive_ptr<c10::TensorImpl> state_of(at::Generator host)
{
    const std::lock_guard lock(host.mutex());
    return host.unsafeGetGeneratorImpl()->get_state();
}

// The state of a GPU's generator: a seed, and an offset into that seed's stream.
struct Position {
    uint64_t seed, offset;
};

// CUDA's and MPS's states end in a position. Both are far shorter than the CPU's.
std::optional<Position> read_gpu_state(const c10::TensorImpl &state)
{
    constexpr int64_t cuda = 16;
    constexpr int64_t padded_cuda = 816; // before PyTorch 2.1
    constexpr int64_t mps = 44;
    const int64_t bytes = state.numel();
    if (!state.is_cpu() || !state.dtype().isScalarType(c10::kByte) || !state.is_contiguous() ||
        (bytes != cuda && bytes != padded_cuda && bytes != mps))
        return std::nullopt;
    Position position{};
    std::memcpy(&position, static_cast<const char *>(state.data()) + bytes - sizeof position,
                sizeof position);
    return position;
}

// The GPU's numbers cannot be reproduced, so each position starts a stream of its own. A resumed
// run then is reproducible, and does not repeat the draws of its first steps.
void move_to(at::CPUGeneratorImpl &host, Position position)
{
    constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15; // the twister takes only 32 bits
    host.set_current_seed(position.seed ^ (position.offset * golden_ratio) >> 32);
    at::mt19937 engine = host.engine();
    at::mt19937_data_pod data = engine.data();
    data.seed_ = position.seed;
    engine.set_data(data);
    host.set_engine(engine);
}

struct DeviceGenerator final : c10::GeneratorImpl {
    DeviceGenerator(at::Generator generator, bool is_default)
        : GeneratorImpl(the_device(), c10::DispatchKeySet(device_key)), own(std::move(generator)),
          is_default(is_default)
    {
    }

    at::Generator host() const
    {
        return is_default && streams_are_joined ? internals::getDefaultCPUGenerator() : own;
    }

    // The CPU's stream is never changed from here.
    void change(c10::function_ref<void(at::CPUGeneratorImpl &)> apply)
    {
        {
            const std::lock_guard lock(own.mutex());
            apply(*own.get<at::CPUGeneratorImpl>());
        }
        if (is_default) {
            streams_are_joined = false;
            join_random_streams(false);
        }
    }

    void set_current_seed(uint64_t seed) override
    {
        change([&](at::CPUGeneratorImpl &host) { host.set_current_seed(seed); });
    }

    uint64_t current_seed() const override
    {
        return host().current_seed();
    }

    uint64_t seed() override
    {
        change([](at::CPUGeneratorImpl &host) { host.seed(); });
        return current_seed();
    }

    void set_offset(uint64_t offset) override
    {
        const Position position{current_seed(), offset};
        change([&](at::CPUGeneratorImpl &host) { move_to(host, position); });
    }

    uint64_t get_offset() const override
    {
        TORCH_CHECK(false, "ingot's generators, like the CPU's, do not count their draws: use "
                           "get_state() and set_state() to come back to a place in the stream");
    }

    void set_state(const c10::TensorImpl &state) override
    {
        change([&](at::CPUGeneratorImpl &host) {
            if (const auto position = read_gpu_state(state))
                move_to(host, *position);
            else
                host.set_state(state);
        });
    }

    c10::intrusive_ptr<c10::TensorImpl> get_state() const override
    {
        return state_of(host());
    }

    GeneratorImpl *clone_impl() const override
    {
        return new DeviceGenerator(host().clone(), false);
    }

    at::Generator own;
    bool is_default;
};

const at::Generator &default_stream()
{
    return default_generator().get<DeviceGenerator>()->own;
}

void swap_with_the_cpu()
{
    at::Generator own = default_stream();
    at::Generator cpu = internals::getDefaultCPUGenerator();
    const std::scoped_lock lock(own.mutex(), cpu.mutex());
    const at::Tensor state = own.get_state();
    own.set_state(cpu.get_state());
    cpu.set_state(state);
}

} // namespace

DeviceDraws::DeviceDraws(const c10::OperatorHandle &op, Stack *stack)
{
    if (streams_are_joined)
        return;
    const auto &arguments = op.schema().arguments();
    const std::span<c10::IValue> values = last(*stack, arguments.size());
    for (size_t i = 0; i < values.size(); i++) {
        if (arguments[i].name() != "generator")
            continue;
        if (values[i].isNone())
            values[i] = default_stream();
        return;
    }
    // A recurrent layer's dropout, for one, can draw only from the CPU's default generator.
    has_swapped = op.hasTag(at::Tag::nondeterministic_seeded);
    if (has_swapped)
        swap_with_the_cpu();
}

DeviceDraws::~DeviceDraws() // NOLINT(bugprone-exception-escape): both states are valid
{
    if (has_swapped)
        swap_with_the_cpu();
}

const at::Generator &default_generator()
{
    static const auto *generator = new at::Generator(
        at::make_generator<DeviceGenerator>(internals::createCPUGenerator(), true));
    return *generator;
}

void join_random_streams(bool always)
{
    const auto are_equal = [] {
        const auto own = state_of(default_stream());
        const auto cpu = state_of(internals::getDefaultCPUGenerator());
        return std::memcmp(own->data(), cpu->data(), own->numel()) == 0;
    };
    if (!streams_are_joined && (always || are_equal()))
        streams_are_joined = true;
}

at::Generator new_generator()
{
    return at::make_generator<DeviceGenerator>(internals::createCPUGenerator(), false);
}

void make_default(c10::GeneratorImpl &generator)
{
    auto &ours = static_cast<DeviceGenerator &>(generator);
    ours.own = default_stream();
    ours.is_default = true;
}

at::Generator host_generator(const at::Generator &generator)
{
    const bool ours = generator.defined() && generator.device().is_privateuseone();
    return ours ? generator.get<DeviceGenerator>()->host() : generator;
}

} // namespace ingot
