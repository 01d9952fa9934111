// widened.cpp: see widened.h.
#include "widened.h"

#include <ATen/ops/bmm_cpu_dispatch.h>
#include <ATen/ops/mm_cpu_dispatch.h>

namespace ingot
{
namespace
{

constexpr int64_t elements_in_a_part = 8 << 20;

bool host_says(const char *question)
{
    const auto op = c10::Dispatcher::singleton().findOp({question, ""});
    Stack answer;
    if (op)
        op->callBoxed(answer);
    return op && answer.at(0).toBool();
}

// A call of a convolution or of attention, whose samples can be computed apart. Any other op counts
// as one sample.
class BatchedCall
{
  public:
    BatchedCall(const c10::OperatorHandle &op, const Stack &arguments,
                c10::ArrayRef<at::Tensor> results)
        : op(op), arguments(arguments), results(results), weight(position_of("weight")),
          samples(weight || position_of("query") ? arguments[0].toTensor().size(0) : 1),
          totals(results.size())
    {
    }

    // As many as make a part, or none if even one is too large.
    [[nodiscard]] int64_t samples_in_a_part() const
    {
        int64_t by_sample = 0;
        int64_t shared = 0;
        const auto count = [&](const at::Tensor &tensor, bool is_batched) {
            if (tensor.defined())
                (is_batched ? by_sample : shared) += tensor.numel() / (is_batched ? samples : 1);
        };
        for (size_t a = 0; a < arguments.size(); a++)
            if (arguments[a].isTensor())
                count(arguments[a].toTensor(), is_batched_argument(a));
        for (size_t r = 0; r < results.size(); r++)
            count(results[r], is_batched_result(r));
        if (shared + by_sample > 2 * elements_in_a_part)
            return 0;
        return std::clamp<int64_t>(elements_in_a_part / std::max<int64_t>(by_sample, 1), 1,
                                   samples);
    }

    void run(int64_t part)
    {
        for (int64_t first = 0; first < samples; first += part)
            run_part(first, std::min(part, samples - first));
        for (size_t r = 0; r < results.size(); r++)
            if (totals[r].defined())
                results[r].copy_(totals[r]);
    }

  private:
    [[nodiscard]] std::optional<int> position_of(const char *name) const
    {
        return op.schema().argumentIndexWithName(name);
    }

    // A bias has one dimension, and a mask that the samples share has two, or one sample.
    [[nodiscard]] bool is_batched_argument(size_t index) const
    {
        const at::Tensor &tensor = arguments[index].toTensor();
        return samples > 1 && weight != static_cast<int>(index) && tensor.defined() &&
               tensor.dim() > 2 && tensor.size(0) == samples;
    }

    // The gradients of a weight and a bias are sums over the samples.
    [[nodiscard]] bool is_batched_result(size_t index) const
    {
        return samples > 1 && (!weight || index == 0);
    }

    void run_part(int64_t first, int64_t count)
    {
        Stack stack = arguments;
        for (size_t a = 0; a < stack.size(); a++) {
            if (!stack[a].isTensor() || !stack[a].toTensor().defined())
                continue;
            const at::Tensor &whole = arguments[a].toTensor();
            const at::Tensor part = is_batched_argument(a) ? whole.narrow(0, first, count) : whole;
            stack[a] = at::isReducedFloatingType(part.scalar_type()) ? part.to(c10::kFloat) : part;
        }
        op.callBoxed(stack);
        for (size_t r = 0; r < results.size(); r++) {
            if (!results[r].defined())
                continue;
            const at::Tensor &value = stack.at(r).toTensor();
            if (is_batched_result(r))
                results[r].narrow(0, first, count).copy_(value);
            else
                totals[r] = first ? totals[r].add_(value) : value;
        }
    }

    const c10::OperatorHandle &op;
    const Stack &arguments;
    c10::ArrayRef<at::Tensor> results;
    std::optional<int> weight;
    int64_t samples;
    std::vector<at::Tensor> totals; // by result
};

} // namespace

bool is_better_widened(c10::ScalarType type)
{
    static const bool has_f16 = host_says("mkldnn::_is_mkldnn_fp16_supported");
    static const bool has_bf16 = host_says("mkldnn::_is_mkldnn_bf16_supported");
    return (type == c10::kHalf && !has_f16) || (type == c10::kBFloat16 && !has_bf16);
}

void multiply_widened(const at::Tensor &out, const at::Tensor &a, const at::Tensor &b)
{
    constexpr int64_t fewest_vectors = 64;
    const bool batched = out.dim() == 3 && out.size(0) > 1;
    const int64_t dim = batched ? -3 : out.size(-2) >= out.size(-1) ? -2 : -1;
    if (out.numel() + a.numel() + b.numel() <= elements_in_a_part ||
        (!batched && out.size(dim) <= fewest_vectors)) {
        const auto multiply = out.dim() == 2 ? at::cpu::mm : at::cpu::bmm;
        out.copy_(multiply(a.to(c10::kFloat), b.to(c10::kFloat)));
        return;
    }
    for (int half = 0; half < 2; half++) {
        const auto part = [&](const at::Tensor &whole) { return whole.chunk(2, dim)[half]; };
        multiply_widened(part(out), dim == -1 ? a : part(a), dim == -2 ? b : part(b));
    }
}

bool call_widened(const c10::OperatorHandle &op, const Stack &arguments,
                  c10::ArrayRef<at::Tensor> results)
{
    // A small call keeps stock's own roundings.
    constexpr int64_t fewest_elements = 1 << 14;
    const auto gains = [](const c10::IValue &value) {
        return value.isTensor() && value.toTensor().numel() >= fewest_elements &&
               is_better_widened(value.toTensor().scalar_type());
    };
    if (std::none_of(arguments.begin(), arguments.end(), gains))
        return false;
    BatchedCall call(op, arguments, results);
    const int64_t part = call.samples_in_a_part();
    if (part)
        call.run(part);
    return part > 0;
}

} // namespace ingot
