// recurrent.cpp: ATen's recurrent ops. A stack of layers is recorded layer by layer. For a single
// step off the CPU, PyTorch expects fused cells that the CPU does not have.
#include "recurrent_layer.h"
#include "registration.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/stack.h>

#include <algorithm>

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

// A call of one of the ops for a stack of layers, such as lstm.input.
class StackedCall
{
  public:
    StackedCall(const c10::OperatorHandle &op, Stack &stack, ingot_cell cell)
        : schema(op.schema()), arguments(last(stack, schema.arguments().size())), cell(cell),
          is_packed(schema.overload_name() == "data"), input(arguments[0].toTensor()),
          weights(get("params").toTensorVector()), layers(get("num_layers").toInt()),
          directions(get("bidirectional").toBool() ? 2 : 1),
          is_batch_first(!is_packed && get("batch_first").toBool()),
          states(cell == INGOT_CELL_LSTM ? get("hx").toTensorVector()
                                         : std::vector{get("hx").toTensor()})
    {
    }

    // The op's results, or none if the call is invalid or cannot be recorded.
    [[nodiscard]] std::vector<at::Tensor> record() const
    {
        if (!can_be_taken_apart())
            return {};
        const at::Tensor by_step = is_batch_first ? input.transpose(0, 1) : input;
        Recurrence recurrence{cell, false, by_step.size(0), {}};
        if (is_packed) {
            const at::Tensor counts = get("batch_sizes").toTensor().contiguous();
            recurrence.steps = counts.numel();
            recurrence.batch_sizes.assign(counts.const_data_ptr<int64_t>(),
                                          counts.const_data_ptr<int64_t>() + counts.numel());
        }
        at::Tensor rows = own(with_stock_gradient_layout(by_step)).flatten(0, -2);
        std::vector<std::vector<at::Tensor>> last_states(states.size());
        for (int64_t layer = 0; layer < layers; layer++) {
            std::vector<at::Tensor> outputs;
            for (int64_t direction = 0; direction < directions; direction++) {
                recurrence.is_reversed = direction;
                const auto results =
                    record_layer(recurrence, arguments_of(layer * directions + direction, rows),
                                 /*is_output_shown=*/directions == 1 && layer == layers - 1);
                if (results.empty())
                    return {};
                outputs.push_back(results[0]);
                for (size_t s = 0; s < states.size(); s++)
                    last_states[s].push_back(results[1 + s]);
            }
            rows = directions == 1 ? outputs[0] : at::cat(outputs, 1);
            if (layer < layers - 1 && get("train").toBool())
                rows = at::dropout(rows, get("dropout").toDouble(), true);
        }
        if (!is_packed)
            rows = internals::untracked_view(rows, {by_step.size(0), by_step.size(1), -1});
        std::vector results{is_batch_first ? rows.transpose_(0, 1) : rows};
        for (const auto &by_layer : last_states)
            results.push_back(at::stack(by_layer));
        return results;
    }

  private:
    [[nodiscard]] const c10::IValue &get(const char *name) const
    {
        return arguments[schema.argumentIndexWithName(name).value_or(0)];
    }

    // Stock does not always save an argument, and then the program may change it in place.
    [[nodiscard]] at::Tensor own(const at::Tensor &tensor) const
    {
        const bool is_saved =
            needs_gradient(input) || needs_gradient(states) || needs_gradient(weights);
        return is_saved ? tensor.clone(c10::MemoryFormat::Contiguous) : tensor;
    }

    // Stock multiplies the input as one matrix, unless oneDNN runs the layer. If that is stored by
    // columns, so is its gradient, which as_strided's derivative also gives.
    [[nodiscard]] at::Tensor with_stock_gradient_layout(const at::Tensor &by_step) const
    {
        const bool is_by_columns =
            !by_step.is_contiguous() && by_step.movedim(-1, 0).is_contiguous();
        if (!is_by_columns || !needs_gradient(by_step) ||
            (cell == INGOT_CELL_LSTM && !is_packed &&
             has_host_lstm(arguments_of(0, by_step.flatten(0, -2)), true)))
            return by_step;
        return by_step.as_strided(by_step.sizes(), by_step.strides());
    }

    [[nodiscard]] std::vector<ingot_rnn_role> weight_roles() const
    {
        std::vector roles{INGOT_RNN_INPUT_WEIGHT, INGOT_RNN_HIDDEN_WEIGHT};
        if (get("has_biases").toBool())
            roles.insert(roles.end(), {INGOT_RNN_INPUT_BIAS, INGOT_RNN_HIDDEN_BIAS});
        if (states.front().size(2) != states.back().size(2))
            roles.push_back(INGOT_RNN_PROJECTION);
        return roles;
    }

    [[nodiscard]] bool can_be_taken_apart() const
    {
        const auto is_state = [&](const at::Tensor &state) {
            return state.dim() == 3 && state.size(0) == layers * directions &&
                   (is_packed || state.size(1) == input.size(is_batch_first ? 0 : 1));
        };
        const auto is_counts = [](const at::Tensor &counts) {
            return counts.is_cpu() && counts.scalar_type() == c10::kLong && counts.dim() == 1;
        };
        return can_record(input) && can_record(states) && can_record(weights) && layers > 0 &&
               input.dim() == (is_packed ? 2 : 3) &&
               states.size() == (cell == INGOT_CELL_LSTM ? 2 : 1) &&
               std::ranges::all_of(states, is_state) &&
               weights.size() == layers * directions * weight_roles().size() &&
               (!is_packed || is_counts(get("batch_sizes").toTensor()));
    }

    [[nodiscard]] RoleTensors arguments_of(int64_t index, const at::Tensor &rows) const
    {
        RoleTensors tensors{rows};
        for (size_t s = 0; s < states.size(); s++)
            tensors[INGOT_RNN_FIRST_HIDDEN + s] = own(states[s].select(0, index));
        const auto roles = weight_roles();
        for (size_t r = 0; r < roles.size(); r++)
            tensors[roles[r]] = weights[index * roles.size() + r];
        return tensors;
    }

    const c10::FunctionSchema &schema;
    std::span<c10::IValue> arguments;
    ingot_cell cell;
    bool is_packed;
    at::Tensor input;
    std::vector<at::Tensor> weights;
    int64_t layers, directions;
    bool is_batch_first;
    std::vector<at::Tensor> states;
};

template <ingot_cell cell> void run_layers(const c10::OperatorHandle &op, Stack *stack)
{
    const std::vector<at::Tensor> results = StackedCall(op, *stack, cell).record();
    if (results.empty()) {
        run_layers_on_host(op, stack);
        return;
    }
    stack->resize(stack->size() - op.schema().arguments().size());
    stack->insert(stack->end(), results.begin(), results.end());
}

void cast_all(std::span<c10::IValue> values, c10::ScalarType type)
{
    for (c10::IValue &value : values)
        convert_tensors(value, [type](const at::Tensor &tensor) {
            return internals::cached_cast(type, tensor, device_type);
        });
}

// Autocast cannot reach into a layer that runs whole. It runs in float32, and with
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

constexpr auto autograd_key = c10::DispatchKey::AutogradPrivateUse1;

template <ingot_cell cell> void register_layers()
{
    for (const char *overload : {".input", ".data"}) {
        const std::string name = std::string(layer_ops[cell]) + overload;
        for (const auto key : {device_key, autograd_key})
            add_kernel(name, key, boxed<run_layers<cell>>());
        add_kernel(name, autocast_key, boxed<autocast_layer<true>>());
    }
}

} // namespace

void register_recurrent()
{
    for (const auto key : {device_key, autograd_key}) {
        add_function<lstm_cell>("_thnn_fused_lstm_cell", key);
        add_function<gru_cell>("_thnn_fused_gru_cell", key);
    }
    register_layers<INGOT_CELL_LSTM>();
    register_layers<INGOT_CELL_GRU>();
    register_layers<INGOT_CELL_TANH>();
    register_layers<INGOT_CELL_RELU>();
    add_kernel("_native_multi_head_attention", autocast_key, boxed<autocast_layer<true>>());
    add_kernel("_transformer_encoder_layer_fwd", autocast_key, boxed<autocast_layer<false>>());
}

} // namespace ingot
