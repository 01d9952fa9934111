// random.cpp: the ops that libingot can draw for, under either INGOT_RANDOM.
//
// A recorded draw takes its key from the op's generator. So the state of a generator is that of a
// CPU generator under both settings, and whatever saves or restores one needs to know no more.
#include "bernoulli.h"
#include "fallback.h"
#include "generator.h"
#include "lowered.h"
#include "registration.h"
#include "storage.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/empty_strided.h>

#include <utility>

namespace ingot
{
namespace
{

int64_t next_key(at::Generator generator)
{
    const std::lock_guard lock(generator.mutex());
    return static_cast<int64_t>(generator.get<at::CPUGeneratorImpl>()->random64());
}

// Whether to draw into new memory and record a copy, rather than wait until a GPU is done with it.
bool is_better_replaced(const at::Tensor &self)
{
    constexpr size_t most_bytes = 64 << 20; // a larger update must need no copy
    if (!self.is_privateuseone() || !self.is_non_overlapping_and_dense() ||
        self.nbytes() > most_bytes)
        return false;
    ingot_buffer *buffer = find_storage(storage_of(self)).buffer;
    return buffer && ingot_buffer_is_busy(buffer);
}

class DrawKernel final : public c10::OperatorKernel
{
  public:
    DrawKernel(int id, const c10::OperatorHandle &op, int generator_index)
        : lowering(id, op.schema()), generator_index(generator_index),
          is_in_place(is_written(op.schema().arguments()[0])),
          is_mask(name_of(op) == "bernoulli_.float"), takes_noise(name_of(op) == "multinomial")
    {
    }

    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet, Stack *stack) const
    {
        const std::span<c10::IValue> values = last(*stack, op.schema().arguments().size());
        c10::IValue &generator = values[generator_index];
        const at::Generator source =
            host_generator(generator.isNone() ? default_generator() : generator.toGenerator());
        if (!source.defined() || !source.device().is_cpu())
            return run_on_host(op, stack);
        if (records) {
            c10::IValue given = std::exchange(generator, next_key(source));
            if (lowering.record(*stack))
                return;
            generator = std::move(given);
        }
        const internals::ExcludeDispatchKeyGuard done_already(
            c10::autograd_dispatch_keyset_with_ADInplaceOrView);
        if (takes_noise && !records && record_with_noise(*stack, values, source))
            return;
        if (is_mask && fill_with_mask(values[0].toTensor(), values[1].toDouble(), source))
            stack->resize(stack->size() - 2);
        else if (is_in_place && is_better_replaced(values[0].toTensor()))
            draw_and_copy(op, stack, values[0]);
        else
            run_on_host(op, stack);
    }

  private:
    // If it is declined, the generator is as it was.
    bool record_with_noise(Stack &stack, std::span<c10::IValue> values, at::Generator source) const
    {
        const at::Tensor weights = values[0].toTensor();
        const int64_t count = values[1].toInt();
        if (!weights.is_privateuseone() || weights.dim() == 0 || weights.dim() > 2 || count < 1 ||
            !weights.is_floating_point() || weights.element_size() == 1)
            return false;
        const at::Tensor state = (std::lock_guard(source.mutex()), source.get_state());
        at::DimVector samples(weights.sizes());
        samples.back() = count;
        const at::Tensor noise =
            values[2].toBool() && count > 1
                ? weights.new_empty(samples, c10::kDouble).uniform_(0, 1, source)
                : at::empty_like(weights).exponential_(1, source);
        c10::IValue given = std::exchange(values[generator_index], noise);
        if (lowering.record(stack))
            return true;
        values[generator_index] = std::move(given);
        const std::lock_guard lock(source.mutex());
        source.set_state(state);
        return false;
    }

    // The order of the CPU's draws depends on the strides alone.
    static void draw_and_copy(const c10::OperatorHandle &op, Stack *stack, c10::IValue &target)
    {
        const at::Tensor self = target.toTensor();
        target = at::empty_strided(self.sizes(), self.strides(), self.options());
        run_on_host(op, stack);
        stack->back() = self.copy_(stack->back().toTensor());
    }

    Lowering lowering;
    int generator_index;
    bool is_in_place, is_mask, takes_noise;
    bool records = ingot_records_draws();
};

} // namespace

void register_random()
{
    for (int id = 0; id < ingot_op_count(); id++) {
        const auto op = find_op(ingot_op_name(id));
        const auto generator = op ? op->schema().argumentIndexWithName("generator") : std::nullopt;
        if (generator)
            add_kernel(*op, device_key,
                       c10::KernelFunction::makeFromBoxedFunctor(
                           std::make_unique<DrawKernel>(id, *op, *generator)));
    }
}

} // namespace ingot
