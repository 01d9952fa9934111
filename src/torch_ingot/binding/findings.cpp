// findings.cpp: see findings.h. The tolerances are libingot's.
#include "findings.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/view_as_real.h>

#include <cmath>
#include <iomanip>
#include <sstream>

namespace ingot
{
namespace
{

bool is_inexact(const at::Tensor &tensor)
{
    return tensor.is_floating_point() || tensor.is_complex();
}

at::Tensor real_view(const at::Tensor &tensor)
{
    return tensor.is_complex() ? at::view_as_real(tensor) : tensor;
}

// Dense, with a last dimension for the parts of complex numbers.
at::Tensor as_doubles(const at::Tensor &tensor)
{
    return real_view(tensor).to(c10::kDouble).contiguous();
}

std::span<const double> elements(const at::Tensor &doubles)
{
    return {static_cast<const double *>(doubles.const_data_ptr()), size_t(doubles.numel())};
}

ingot_dtype part_dtype(const at::Tensor &tensor)
{
    return dtype_of(c10::toRealValueType(tensor.scalar_type())).value_or(INGOT_F32);
}

std::string value_at(const at::Tensor &tensor, int64_t index)
{
    const c10::Scalar value = tensor.reshape({-1}).select(0, index).item();
    std::ostringstream text;
    text << std::setprecision(part_dtype(tensor) == INGOT_F64 ? 17 : 9);
    if (value.isComplex())
        text << value.toComplexDouble();
    else if (value.isFloatingPoint() && std::isnan(value.toDouble()))
        text << "NaN";
    else if (value.isFloatingPoint())
        text << value.toDouble();
    else
        text << value.toLong();
    return text.str();
}

// Lines on the elements of `got` that `marks` picks out. `stock` may be undefined.
std::string describe_elements(const Call &call, const at::Tensor &marks, const at::Tensor &got,
                              const at::Tensor &stock)
{
    const int64_t first = marks.reshape({-1}).to(c10::kByte).argmax().item().toLong();
    c10::DimVector index(got.sizes());
    for (int64_t d = got.dim() - 1, rest = first; d >= 0; rest /= got.size(d), d--)
        index[d] = rest % got.size(d);
    std::string text =
        c10::str("\n  ", marks.sum().item().toLong(), " of ", got.numel(), " elements, first at ",
                 c10::IntArrayRef(index), ": ingot has ", value_at(got, first));
    if (stock.defined())
        text += ", stock has " + value_at(stock, first);
    if (call.op.hasTag(at::Tag::pointwise)) {
        const char *before = ", from ";
        for (const Snapshot &input : call.inputs)
            if (at::is_expandable_to(input.sizes, got.sizes()))
                text += std::exchange(before, " and ") +
                        value_at(input.restore().expand(got.sizes()), first);
    }
    return text;
}

std::string describe_finding(const Call &call, const char *what, size_t output,
                             const std::string &details)
{
    const std::string number = call.outputs.size() > 1 ? c10::str(" ", output) : "";
    return c10::str("--verify: ", call.op.operator_name(), " ", what, call.describe(), "\n  result",
                    number, ": ", call.outputs[output].describe(), details);
}

// Stock's result in double precision, and how much the rounding of the arguments can change it.
struct Reference {
    at::Tensor exact, sensitivity;
};

std::optional<Reference> compute_reference(const Call &call, size_t output, ingot_dtype dtype)
try {
    constexpr int trials = 4;
    uint64_t seed = 0;
    const auto jitter = [&](const at::Tensor &argument) {
        if (!is_inexact(argument))
            return;
        const at::Tensor moved = as_doubles(argument).clone();
        ingot_jitter(static_cast<double *>(moved.data_ptr()), moved.numel(), dtype, ++seed);
        real_view(argument).copy_(moved);
    };
    Reference reference{as_doubles(call.replay(true, {}).at(output)), {}};
    reference.sensitivity = reference.exact.new_zeros(reference.exact.sizes());
    for (int trial = 0; trial < trials; trial++) {
        const at::Tensor moved = as_doubles(call.replay(true, jitter).at(output));
        reference.sensitivity = reference.sensitivity.fmax(moved.sub(reference.exact).abs());
    }
    return reference;
} catch (const std::exception &) { // stock has no such kernel, or refuses the perturbed arguments
    return std::nullopt;
}

void measure_arguments(const Call &call, ingot_comparison &comparison)
{
    for (const Snapshot &input : call.inputs) {
        const at::Tensor doubles = as_doubles(input.restore());
        for (const double value : elements(doubles)) {
            if (std::isfinite(value))
                comparison.largest_argument =
                    std::max(comparison.largest_argument, std::abs(value));
            else
                comparison.has_infinite_argument = true;
        }
    }
}

// A mask, or an undefined tensor if all is well. Each comparison is slower than the last,
// and accepts more rounding error.
at::Tensor wrong_elements(const Call &call, size_t output, const at::Tensor &got,
                          const at::Tensor &stock)
{
    if (got.equal(stock))
        return {};
    if (!is_inexact(got))
        return got.ne(stock);
    const at::Tensor ours = as_doubles(got);
    const at::Tensor theirs = as_doubles(stock);
    const at::Tensor marks = ours.new_empty(ours.sizes(), c10::kBool);
    ingot_comparison comparison = {};
    comparison.dtype = part_dtype(got);
    comparison.count = ours.numel();
    comparison.got = elements(ours).data();
    comparison.stock = elements(theirs).data();
    const auto agrees = [&] {
        return ingot_compare(&comparison, static_cast<bool *>(marks.data_ptr())) == 0;
    };
    if (agrees())
        return {};
    measure_arguments(call, comparison);
    if (agrees())
        return {};
    if (const auto reference = compute_reference(call, output, comparison.dtype)) {
        comparison.exact = elements(reference->exact).data();
        comparison.sensitivity = elements(reference->sensitivity).data();
        if (reference->exact.sizes() == ours.sizes() && agrees())
            return {};
    }
    return got.is_complex() ? marks.any(-1) : marks;
}

bool has_nan(const at::Tensor &tensor)
{
    return is_inexact(tensor) && tensor.isnan().any().item().toBool();
}

bool is_nan(const c10::IValue &value)
{
    if (value.isList())
        return std::ranges::any_of(value.toListRef(), is_nan);
    return value.isDouble() && std::isnan(value.toDouble());
}

} // namespace

std::string find_difference(const Call &call)
{
    const char *what = "differs from stock PyTorch";
    const std::vector<at::Tensor> stocks = call.replay(false, {});
    TORCH_CHECK(stocks.size() == call.outputs.size(), "stock returned unwanted gradients too");
    for (size_t i = 0; i < stocks.size(); i++) {
        const at::Tensor got = call.outputs[i].restore();
        const at::Tensor &stock = stocks[i];
        if (got.dtype() != stock.dtype() || got.sizes() != stock.sizes())
            return describe_finding(call, what, i, "\n  stock's: " + Snapshot(stock).describe());
        if (const at::Tensor marks = wrong_elements(call, i, got, stock); marks.defined())
            return describe_finding(call, what, i, describe_elements(call, marks, got, stock));
    }
    return "";
}

std::string find_nan(const Call &call)
{
    for (size_t i = 0; i < call.outputs.size(); i++)
        if (const at::Tensor got = call.outputs[i].restore(); has_nan(got))
            return describe_finding(call, was_given_nan(call) ? "was given NaN" : "made a NaN", i,
                                    describe_elements(call, got.isnan(), got, {}));
    return "";
}

bool was_given_nan(const Call &call)
{
    bool found = false;
    auto input = call.inputs.begin();
    for (size_t i = 0; i < call.arguments.size(); i++) {
        const bool is_read = !call.op.schema().arguments()[i].is_out();
        found |= is_nan(call.arguments[i]);
        visit_tensors(call.arguments[i], [&](const at::Tensor &) {
            found |= is_read && has_nan(input->restore());
            ++input;
        });
    }
    return found;
}

} // namespace ingot
