// dropout.cpp: dropout as the CPU computes it. The mask does not depend on the input, which
// therefore stays pending even if the mask is drawn at once.
#include "kernels.h"
#include "registration.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/ones_like.h>

namespace ingot
{
namespace
{

std::tuple<at::Tensor, at::Tensor> native_dropout(const at::Tensor &input, double p,
                                                  std::optional<bool> train)
{
    const c10::TensorOptions as_mask = input.options().dtype(c10::kBool);
    if (input.numel() == 0)
        return {input.clone(), at::empty_like(input)};
    if (train == false)
        return {input.clone(), at::ones_like(input, as_mask)};
    const at::Tensor mask = at::empty_like(input, as_mask).bernoulli_(1 - p);
    // Scaling the mask, not the input, rounds as `dropout` does on the CPU, and refuses integers.
    const at::Tensor factors = mask.to(input.scalar_type());
    return {input.mul(p == 1 ? factors : factors.div_(1 - p)), mask};
}

} // namespace

void register_dropout()
{
    add_function<native_dropout>("native_dropout");
}

} // namespace ingot
