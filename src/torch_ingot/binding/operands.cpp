// operands.cpp: see operands.h.
#include "operands.h"
#include "fallback.h"
#include "layouts.h"
#include "redirect.h"

#include <algorithm>

namespace ingot
{
namespace
{

bool is_defined(const c10::IValue &index)
{
    return index.isTensor() && index.toTensor().defined();
}

bool is_mask(const c10::IValue &index)
{
    return is_defined(index) && index.toTensor().scalar_type() == c10::kBool;
}

bool is_on_device(const c10::IValue &value)
{
    return value.isTensor() && value.toTensor().is_privateuseone();
}

bool is_cpu_array(const c10::IValue &value)
{
    return is_defined(value) && value.toTensor().is_cpu() && is_plain(value.toTensor()) &&
           value.toTensor().dim() > 0;
}

// Only the masks are computed, so `self` stays pending. One that does not fit is left for the host
// to refuse.
bool expand_masks(const at::Tensor &self, c10::IValue &indices)
{
    if (!self.is_privateuseone() || std::ranges::none_of(indices.toListRef(), is_mask))
        return false;
    internals::GenericList expanded(indices.toList().elementType());
    for (const c10::IValue &index : indices.toListRef()) {
        if (!is_mask(index)) {
            expanded.push_back(index);
            continue;
        }
        const at::Tensor &mask = index.toTensor();
        if (mask.dim() == 0 || expanded.size() + mask.dim() > self.sizes().size() ||
            self.sizes().slice(expanded.size(), mask.dim()) != mask.sizes())
            return false;
        const at::Tensor positions = mask.contiguous().nonzero();
        for (int64_t d = 0; d < mask.dim(); d++)
            expanded.push_back(positions.select(1, d));
    }
    indices = expanded;
    return true;
}

} // namespace

void upload_indices(c10::IValue &indices)
{
    const auto on_host = [](const c10::IValue &index) {
        return is_defined(index) && index.toTensor().is_cpu();
    };
    if (std::ranges::any_of(indices.toListRef(), on_host))
        convert_tensors(indices, [](const at::Tensor &index) { return index.to(the_device()); });
}

bool simplify_operands(const c10::FunctionSchema &schema, Stack &stack)
{
    const std::span<c10::IValue> values = last(stack, schema.arguments().size());
    bool changed = false;
    for (size_t i = 0; i < values.size(); i++) {
        const c10::Argument &argument = schema.arguments()[i];
        if (values[i].isList() && is_index_list(argument)) {
            changed |= expand_masks(values[0].toTensor(), values[i]);
        } else if (values[i].isTensor() && values[i].toTensor().is_conj() &&
                   !is_written(argument)) {
            values[i] = values[i].toTensor().resolve_conj(); // as matrix products get them
            changed = true;
        } else if (is_cpu_array(values[i]) && !is_updated(argument) &&
                   std::ranges::any_of(values, is_on_device) && admit_cpu_tensor()) {
            values[i] = values[i].toTensor().to(the_device());
            changed = true;
        }
    }
    return changed;
}

} // namespace ingot
