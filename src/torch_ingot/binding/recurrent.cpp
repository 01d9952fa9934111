// recurrent.cpp: LSTM and GRU. Off the CPU, PyTorch expects fused cells that the CPU does not have.
#include "fallback.h"
#include "generator.h"
#include "observe.h"
#include "registration.h"

namespace ingot
{
namespace
{

using OptionalTensor = std::optional<at::Tensor>;

at::Tensor with_bias(const at::Tensor &gates, const OptionalTensor &bias)
{
    return bias && bias->defined() ? gates.add(*bias) : gates;
}

// The last result of each cell is a workspace for a backward kernel. These need none.

std::tuple<at::Tensor, at::Tensor, at::Tensor>
lstm_cell(const at::Tensor &from_input, const at::Tensor &from_hidden, const at::Tensor &cell,
          const OptionalTensor &input_bias, const OptionalTensor &hidden_bias)
{
    const auto gates =
        with_bias(from_hidden, hidden_bias).add(with_bias(from_input, input_bias)).chunk(4, 1);
    const at::Tensor kept = gates[1].sigmoid().mul(cell);
    const at::Tensor next_cell = kept.add(gates[0].sigmoid().mul(gates[2].tanh()));
    return {gates[3].sigmoid().mul(next_cell.tanh()), next_cell, cell.new_empty({0})};
}

std::tuple<at::Tensor, at::Tensor> gru_cell(const at::Tensor &from_input,
                                            const at::Tensor &from_hidden, const at::Tensor &hidden,
                                            const OptionalTensor &input_bias,
                                            const OptionalTensor &hidden_bias)
{
    const auto x = with_bias(from_input, input_bias).chunk(3, 1);
    const auto h = with_bias(from_hidden, hidden_bias).chunk(3, 1);
    const at::Tensor reset = h[0].add(x[0]).sigmoid();
    const at::Tensor update = h[1].add(x[1]).sigmoid();
    const at::Tensor candidate = x[2].add(h[2].mul(reset)).tanh();
    return {hidden.sub(candidate).mul(update).add(candidate), hidden.new_empty({0})};
}

// Whole sequences go to the CPU's tuned kernels, through copies that autograd sees.
void run_sequence_on_host(const c10::OperatorHandle &op, Stack *stack)
{
    const auto &arguments = op.schema().arguments();
    const std::span<c10::IValue> values = last(*stack, arguments.size());
    for (size_t i = 0; i < values.size(); i++) {
        if (arguments[i].name() == "batch_sizes")
            continue;
        convert_tensors(values[i], [&](const at::Tensor &tensor) {
            check_on_device(tensor.device(), op, arguments[i]);
            return tensor.cpu();
        });
    }
    const internals::ExcludeDispatchKeyGuard not_ours(c10::DispatchKey::AutocastCPU);
    const DeviceDraws draws(op, stack);
    call_fallback(op, stack);
    for (c10::IValue &result : last(*stack, op.schema().returns().size()))
        convert_tensors(result, [](const at::Tensor &tensor) { return tensor.to(the_device()); });
}

void cast_all(std::span<c10::IValue> values, c10::ScalarType type)
{
    for (c10::IValue &value : values)
        convert_tensors(value, [type](const at::Tensor &tensor) {
            return internals::cached_cast(type, tensor, device_type);
        });
}

// Autocast cannot reach into a layer that goes to the host whole. It runs in float32, and with
// `narrows` its results get the dtype that they have on CUDA.
template <bool narrows> void autocast_layer(const c10::OperatorHandle &op, Stack *stack)
{
    const internals::ExcludeDispatchKeyGuard once(autocast_key);
    cast_all(last(*stack, op.schema().arguments().size()), c10::kFloat);
    op.callBoxed(stack);
    if (narrows)
        cast_all(last(*stack, op.schema().returns().size()),
                 internals::get_autocast_dtype(device_type));
}

} // namespace

void register_recurrent()
{
    constexpr auto autograd_key = c10::DispatchKey::AutogradPrivateUse1;
    for (const auto key : {device_key, autograd_key}) {
        add_function<lstm_cell>("_thnn_fused_lstm_cell", key);
        add_function<gru_cell>("_thnn_fused_gru_cell", key);
    }
    for (const std::string layer : {"lstm", "gru", "rnn_tanh", "rnn_relu"}) {
        for (const char *overload : {".input", ".data"}) {
            for (const auto key : {device_key, autograd_key})
                add_kernel(layer + overload, key, boxed<run_sequence_on_host>());
            add_kernel(layer + overload, autocast_key, boxed<autocast_layer<true>>());
        }
    }
    add_kernel("_native_multi_head_attention", autocast_key, boxed<autocast_layer<true>>());
    add_kernel("_transformer_encoder_layer_fwd", autocast_key, boxed<autocast_layer<false>>());
}

} // namespace ingot
