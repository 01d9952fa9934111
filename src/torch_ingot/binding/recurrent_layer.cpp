// recurrent_layer.cpp: see recurrent_layer.h.
#include "recurrent_layer.h"
#include "fallback.h"
#include "generator.h"
#include "host_lstm.h"
#include "interrupt.h"
#include "lowered.h"
#include "observe.h"
#include "verify.h"

#include <ATen/ops/empty.h>

#include <algorithm>

namespace ingot
{
namespace
{

using Tensors = std::vector<at::Tensor>;

// The defined ones, from one role up to another.
Tensors listed(const RoleTensors &tensors, int first, int end)
{
    Tensors list;
    std::copy_if(tensors.begin() + first, tensors.begin() + end, std::back_inserter(list),
                 [](const at::Tensor &tensor) { return tensor.defined(); });
    return list;
}

bool describe_roles(const RoleTensors &tensors, ingot_tensor *out)
{
    for (int role = 0; role < INGOT_RNN_ROLES; role++) {
        if (!tensors[role].defined())
            continue;
        const auto described = as_operand(tensors[role]);
        if (!described)
            return false;
        out[role] = *described;
    }
    return true;
}

void take_new_tensors(RoleTensors &tensors, const ingot_tensor *described)
{
    for (int role = 0; role < INGOT_RNN_ROLES; role++)
        if (described[role].buffer && !tensors[role].defined())
            tensors[role] = take_tensor(described[role]);
}

// One call of libingot, which adds its results to the values or to the gradients.
struct LayerCall {
    Recurrence recurrence;
    bool has_host_kernel = false;
    RoleTensors values, gradients;

    bool record(c10::function_ref<ingot_error *(ingot_recurrence *, bool *)> offer)
    {
        const auto &counts = recurrence.batch_sizes;
        ingot_recurrence layer;
        bool recorded = false;
        run_to_completion([&] { // described again, since a handler may have changed the tensors
            layer = {recurrence.cell,
                     recurrence.is_reversed,
                     has_host_kernel,
                     recurrence.steps,
                     counts.empty() ? nullptr : counts.data(),
                     {},
                     {}};
            const bool described =
                describe_roles(values, layer.values) && describe_roles(gradients, layer.gradients);
            return described ? offer(&layer, &recorded) : nullptr;
        });
        if (recorded) {
            take_new_tensors(values, layer.values);
            take_new_tensors(gradients, layer.gradients);
        }
        return recorded;
    }
};

// Turns each sequence round within its own length.
at::Tensor reversed(const Recurrence &recurrence, const at::Tensor &rows)
{
    const auto &counts = recurrence.batch_sizes;
    if (counts.empty())
        return rows.unflatten(0, {recurrence.steps, -1}).flip(0).flatten(0, 1);
    std::vector<int64_t> starts{0};
    std::vector<int64_t> lengths(counts[0]);
    for (const int64_t count : counts) {
        std::fill_n(lengths.begin(), count, starts.size());
        starts.push_back(starts.back() + count);
    }
    const at::Tensor order = at::empty({rows.size(0)}, c10::kLong);
    auto *next = order.mutable_data_ptr<int64_t>();
    for (int64_t step = 0; step < recurrence.steps; step++)
        for (int64_t sequence = 0; sequence < counts[step]; sequence++)
            *next++ = starts[lengths[sequence] - 1 - step] + sequence;
    return rows.index_select(0, order.to(the_device()));
}

// The layer's results once more, through ops that autograd and PyTorch's modes see.
Tensors run_layer_on_host(const Recurrence &recurrence, const RoleTensors &values)
{
    const auto in_order = [&](const at::Tensor &rows) {
        return recurrence.is_reversed ? reversed(recurrence, rows) : rows;
    };
    const bool is_packed = !recurrence.batch_sizes.empty();
    const at::Tensor input = in_order(values[INGOT_RNN_INPUT]);
    Stack stack{is_packed ? input : input.unflatten(0, {recurrence.steps, -1})};
    if (is_packed) {
        const at::Tensor counts = at::empty({recurrence.steps}, c10::kLong);
        std::ranges::copy(recurrence.batch_sizes, counts.mutable_data_ptr<int64_t>());
        stack.emplace_back(counts);
    }
    const at::Tensor hidden = values[INGOT_RNN_FIRST_HIDDEN].unsqueeze(0);
    if (recurrence.cell == INGOT_CELL_LSTM)
        stack.emplace_back(Tensors{hidden, values[INGOT_RNN_FIRST_CELL].unsqueeze(0)});
    else
        stack.emplace_back(hidden);
    stack.insert(stack.end(), {listed(values, INGOT_RNN_INPUT_WEIGHT, INGOT_RNN_OUTPUT),
                               values[INGOT_RNN_INPUT_BIAS].defined(), /*num_layers=*/1,
                               /*dropout=*/0.0, /*train=*/true, /*bidirectional=*/false});
    if (!is_packed)
        stack.emplace_back(/*batch_first=*/false);
    const auto op =
        find_op(std::string(layer_ops[recurrence.cell]) + (is_packed ? ".data" : ".input"));
    TORCH_CHECK(op, "this PyTorch has no operator ", layer_ops[recurrence.cell]);
    run_layers_on_host(*op, &stack);
    Tensors results;
    for (const c10::IValue &result : stack)
        results.push_back(result.toTensor().flatten(0, -2));
    results[0] = in_order(results[0]);
    return results;
}

// For gradients that are to be differentiated themselves, or that libingot cannot take.
void differentiate_on_host(LayerCall &call, unsigned wanted)
{
    const bool keeps_graph = c10::GradMode::is_enabled();
    const c10::AutoGradMode with_graph(true);
    const internals::ExcludeDispatchKeyGuard cast_already(autocast_key);
    Tensors arguments;
    for (int role = 0; role < INGOT_RNN_OUTPUT; role++) {
        // An alias, since one argument may have been made from another.
        if (wanted >> role & 1)
            arguments.push_back(call.values[role] = call.values[role].alias());
    }
    const Tensors results = run_layer_on_host(call.recurrence, call.values);
    Tensors used;
    for (size_t r = 0; r < results.size(); r++)
        if (call.gradients[INGOT_RNN_OUTPUT + r].defined())
            used.push_back(results[r]);
    const Tensors found =
        internals::grad(used, arguments, listed(call.gradients, INGOT_RNN_OUTPUT, INGOT_RNN_SAVED),
                        keeps_graph, keeps_graph, /*allow_unused=*/true);
    for (int role = 0, next = 0; role < INGOT_RNN_OUTPUT; role++)
        if (wanted >> role & 1)
            call.gradients[role] = found[next++];
}

struct Declined : std::exception {};

} // namespace

// Autograd follows the list, which holds the call's arguments.
struct RecurrentLayer : internals::Function<RecurrentLayer> {
    static Tensors forward(internals::AutogradContext *context, at::TensorList, LayerCall call,
                           bool saves)
    {
        if (!call.record([&](ingot_recurrence *layer, bool *recorded) {
                return ingot_record_recurrence(layer, saves, recorded);
            }))
            throw Declined();
        Tensors results = listed(call.values, INGOT_RNN_OUTPUT, INGOT_RNN_SAVED);
        const Recurrence &recurrence = call.recurrence;
        context->saved_data["layer"] =
            std::vector<int64_t>{recurrence.cell, recurrence.is_reversed, recurrence.steps};
        context->saved_data["batch_sizes"] = recurrence.batch_sizes;
        call.values[INGOT_RNN_LAST_HIDDEN] = call.values[INGOT_RNN_LAST_CELL] = at::Tensor();
        if (!call.has_host_kernel)
            call.values[INGOT_RNN_OUTPUT] = at::Tensor();
        context->save_for_backward({call.values.begin(), call.values.end()});
        context->set_materialize_grads(false);
        return results;
    }

    static Tensors backward(internals::AutogradContext *context, const Tensors &of_results)
    {
        const auto layer = context->saved_data["layer"].toIntVector();
        LayerCall call{.recurrence = {static_cast<ingot_cell>(layer[0]), layer[1] != 0, layer[2],
                                      context->saved_data["batch_sizes"].toIntVector()},
                       .values = {},
                       .gradients = {}};
        std::ranges::copy(context->get_saved_variables(), call.values.begin());
        std::ranges::copy(of_results, call.gradients.begin() + INGOT_RNN_OUTPUT);
        call.has_host_kernel = call.values[INGOT_RNN_OUTPUT].defined();
        unsigned wanted = 0;
        for (int role = 0, edge = 0; role < INGOT_RNN_OUTPUT; role++)
            if (call.values[role].defined())
                wanted |= static_cast<unsigned>(context->needs_input_grad(edge++)) << role;
        const auto offer = [&](ingot_recurrence *layer, bool *recorded) {
            return ingot_record_recurrence_backward(layer, wanted, recorded);
        };
        const Tensors given = listed(call.gradients, INGOT_RNN_OUTPUT, INGOT_RNN_SAVED);
        if (wanted && !given.empty() &&
            (c10::GradMode::is_enabled() || !can_record(given) || !call.record(offer)))
            differentiate_on_host(call, wanted);
        Tensors of_arguments;
        for (int role = 0; role < INGOT_RNN_OUTPUT; role++)
            if (call.values[role].defined())
                of_arguments.push_back(call.gradients[role]);
        of_arguments.resize(of_arguments.size() + 2); // for the two that are no tensors
        return of_arguments;
    }
};

bool can_record(at::TensorList tensors)
{
    constexpr c10::DispatchKeySet usual{device_key, c10::DispatchKey::AutogradPrivateUse1,
                                        c10::DispatchKey::ADInplaceOrView, autocast_key};
    return !internals::has_keys_switched_on() && !is_verifying() &&
           std::ranges::all_of(tensors, [&](const at::Tensor &tensor) {
               return tensor.defined() && usual.has_all(tensor.key_set()) && as_operand(tensor) &&
                      !internals::has_tangent(tensor);
           });
}

bool needs_gradient(at::TensorList tensors)
{
    return c10::GradMode::is_enabled() && std::ranges::any_of(tensors, &at::Tensor::requires_grad);
}

Tensors record_layer(const Recurrence &recurrence, const RoleTensors &arguments,
                     bool is_output_shown)
{
    const Tensors list = listed(arguments, INGOT_RNN_INPUT, INGOT_RNN_OUTPUT);
    const bool saves = needs_gradient(list);
    const bool has_host_kernel = recurrence.cell == INGOT_CELL_LSTM &&
                                 recurrence.batch_sizes.empty() && has_host_lstm(arguments, saves);
    try {
        Tensors results = RecurrentLayer::apply(
            at::TensorList(list), LayerCall{recurrence, has_host_kernel, arguments, {}}, saves);
        // The program may change it in place, and the host's kernel needs it as it is.
        if (is_output_shown && has_host_kernel && saves)
            results[0] = results[0].clone();
        return results;
    } catch (const Declined &) {
        return {};
    }
}

void run_layers_on_host(const c10::OperatorHandle &op, Stack *stack)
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

} // namespace ingot
