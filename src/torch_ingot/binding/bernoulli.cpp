// bernoulli.cpp: passes the CPU generator's state to libingot, and takes it back.
#include "bernoulli.h"
#include "observe.h"
#include "storage.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include <algorithm>

namespace ingot
{
namespace
{

constexpr int64_t fewest_draws = 512; // fewer would not repay copying the state

// False, with nothing drawn, for a state that the engine itself never reaches.
bool draw(at::CPUGeneratorImpl &generator, double p, bool *out, int64_t count)
{
    const std::lock_guard lock(generator.mutex_);
    at::mt19937 engine = generator.engine();
    at::mt19937_data_pod state = engine.data();
    ingot_twister twister{.words = {}, .used = INGOT_TWISTER_WORDS + 1 - state.left_};
    if (state.left_ != 1 && twister.used != static_cast<int>(state.next_))
        return false;
    std::ranges::copy(state.state_, twister.words);
    ingot_draw_bernoulli(&twister, p, out, count);
    std::ranges::copy(twister.words, state.state_.begin());
    state.next_ = twister.used;
    state.left_ = INGOT_TWISTER_WORDS + 1 - twister.used;
    engine.set_data(state);
    generator.set_engine(engine);
    return true;
}

// Some builds of PyTorch draw their masks from MKL instead.
bool agrees_with_stock()
{
    std::array generators{internals::createCPUGenerator(), internals::createCPUGenerator()};
    const at::Tensor stock = at::empty({fewest_draws}, c10::kBool).bernoulli_(0.5, generators[0]);
    const at::Tensor own = at::empty_like(stock);
    return draw(*generators[1].get<at::CPUGeneratorImpl>(), 0.5, own.data_ptr<bool>(),
                fewest_draws) &&
           own.equal(stock) && generators[0].get_state().equal(generators[1].get_state());
}

} // namespace

bool fill_with_mask(const at::Tensor &self, double p, const at::Generator &generator)
{
    const bool is_probability = p >= 0 && p <= 1;
    if (!is_probability || !self.is_privateuseone() || self.numel() < fewest_draws ||
        !self.is_non_overlapping_and_dense())
        return false;
    static const bool agrees = agrees_with_stock();
    const bool drawable = self.scalar_type() == c10::kBool || self.scalar_type() == c10::kFloat ||
                          self.scalar_type() == c10::kHalf || self.scalar_type() == c10::kBFloat16;
    if (!agrees || !drawable)
        return false;
    // Stock draws in memory order, and this has the same strides.
    const at::Tensor mask = at::empty_like(self, self.options().dtype(c10::kBool));
    const Mapping mapping = map_storage(storage_of(mask), INGOT_OVERWRITE);
    auto *out = reinterpret_cast<bool *>(mapping.bytes);
    const double start = ingot_fallback_begin();
    const bool drawn = draw(*generator.get<at::CPUGeneratorImpl>(), p, out, mask.numel());
    ingot_fallback_end(start ? ("bernoulli_.float " + describe_tensor(self)).c_str() : "", start);
    if (drawn)
        self.copy_(mask);
    return drawn;
}

} // namespace ingot
