// host_lstm.cpp: see host_lstm.h.
#include "host_lstm.h"
#include "fallback.h"
#include "widened.h"

#include <ATen/ops/mkldnn_rnn_layer.h>
#include <ATen/ops/mkldnn_rnn_layer_backward.h>

namespace ingot
{
namespace
{

constexpr int64_t lstm_mode = 2; // as oneDNN's bridge numbers the cells

struct LstmWorkspace {
    at::Tensor last_hidden, last_cell, bytes;
};

// The arguments, laid out as the kernel assumes.
struct LstmArguments {
    explicit LstmArguments(const RoleTensors &values)
        : batch(values[INGOT_RNN_FIRST_HIDDEN].size(0)),
          units(values[INGOT_RNN_FIRST_HIDDEN].size(1)),
          has_biases(values[INGOT_RNN_INPUT_BIAS].defined()),
          input(by_step(values[INGOT_RNN_INPUT])),
          hidden(values[INGOT_RNN_FIRST_HIDDEN].contiguous()),
          cell(values[INGOT_RNN_FIRST_CELL].contiguous())
    {
        // It wants tensors for biases that it does not read.
        for (size_t w = 0; w < weights.size(); w++)
            weights[w] = values[INGOT_RNN_INPUT_WEIGHT + (has_biases ? w : w % 2)].contiguous();
    }

    [[nodiscard]] at::Tensor by_step(const at::Tensor &rows) const
    {
        return rows.defined() ? rows.contiguous().unflatten(0, {-1, batch}) : rows;
    }

    int64_t batch, units;
    bool has_biases;
    at::Tensor input, hidden, cell;
    std::array<at::Tensor, 4> weights;
};

void count_lstm_op(const char *name)
{
    if (const auto op = find_op(name))
        count_host_op(*op);
}

void fill_wanted(const at::Tensor &target, const at::Tensor &value)
{
    if (target.defined())
        target.copy_(value.view(target.sizes()));
}

} // namespace

bool has_host_lstm(const RoleTensors &arguments, bool saves)
{
    const c10::ScalarType type = arguments[INGOT_RNN_INPUT].scalar_type();
    return at::hasMKLDNN() && at::globalContext().userEnabledMkldnn() &&
           !arguments[INGOT_RNN_PROJECTION].defined() && !is_better_widened(type) &&
           (type == c10::kFloat || type == c10::kBFloat16 || (type == c10::kHalf && !saves));
}

void *run_host_lstm(const RoleTensors &values, bool is_reversed)
{
    const LstmArguments a(values);
    const bool saves = values[INGOT_RNN_SAVED].defined();
    count_lstm_op("mkldnn_rnn_layer");
    const c10::AutoGradMode makes_workspace(saves);
    const auto [output, last_hidden, last_cell, bytes] = at::mkldnn_rnn_layer(
        a.input, a.weights[0], a.weights[1], a.weights[2], a.weights[3], a.hidden, a.cell,
        is_reversed, {}, lstm_mode, a.units, 1, a.has_biases, false, false, saves);
    fill_wanted(values[INGOT_RNN_OUTPUT], output);
    fill_wanted(values[INGOT_RNN_LAST_HIDDEN], last_hidden);
    fill_wanted(values[INGOT_RNN_LAST_CELL], last_cell);
    return saves ? new LstmWorkspace{last_hidden, last_cell, bytes} : nullptr;
}

void run_host_lstm_backward(const RoleTensors &values, const RoleTensors &gradients,
                            bool is_reversed, const void *workspace)
{
    const LstmArguments a(values);
    const auto &kept = *static_cast<const LstmWorkspace *>(workspace);
    const at::Tensor output = a.by_step(values[INGOT_RNN_OUTPUT]);
    count_lstm_op("mkldnn_rnn_layer_backward");
    RoleTensors found;
    std::tie(found[INGOT_RNN_INPUT], found[INGOT_RNN_INPUT_WEIGHT], found[INGOT_RNN_HIDDEN_WEIGHT],
             found[INGOT_RNN_INPUT_BIAS], found[INGOT_RNN_HIDDEN_BIAS],
             found[INGOT_RNN_FIRST_HIDDEN], found[INGOT_RNN_FIRST_CELL]) =
        at::mkldnn_rnn_layer_backward(
            a.input, a.weights[0], a.weights[1], a.weights[2], a.weights[3], a.hidden, a.cell,
            output, kept.last_hidden, kept.last_cell, a.by_step(gradients[INGOT_RNN_OUTPUT]),
            gradients[INGOT_RNN_LAST_HIDDEN], gradients[INGOT_RNN_LAST_CELL], is_reversed,
            lstm_mode, a.units, 1, a.has_biases, true, false, {}, false, kept.bytes);
    for (int role = 0; role < INGOT_RNN_OUTPUT; role++)
        fill_wanted(gradients[role], found[role]);
}

void free_lstm_workspace(void *workspace)
{
    delete static_cast<LstmWorkspace *>(workspace);
}

} // namespace ingot
