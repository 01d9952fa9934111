// attention.cpp: scaled_dot_product_attention chooses its kernel as it does on the CPU. Otherwise
// it would always store the whole matrix of scores.
#include "kernels.h"
#include "registration.h"

#include <c10/util/ScopeExit.h>

namespace ingot
{
namespace
{

// A program that allows only CUDA's fused kernels gets the CPU's, or failing that the plain form.
int64_t choose_kernel(const at::Tensor &query, const at::Tensor &key, const at::Tensor &value,
                      const std::optional<at::Tensor> &mask, double dropout, bool is_causal,
                      std::optional<double> scale, bool has_groups)
{
    const auto choose = [&] {
        return internals::choose_attention_kernel(query, key, value, mask, dropout, is_causal,
                                                  scale, has_groups);
    };
    at::Context &context = at::globalContext();
    const bool flash = context.userEnabledFlashSDP();
    if (context.userEnabledMathSDP() ||
        !(flash || context.userEnabledMemEfficientSDP() || context.userEnabledCuDNNSDP()))
        return choose();
    context.setSDPUseFlash(true);
    context.setSDPUseMath(true);
    const auto restore = c10::make_scope_exit([&] {
        context.setSDPUseFlash(flash);
        context.setSDPUseMath(false);
    });
    return choose();
}

} // namespace

void register_attention()
{
    internals::choose_attention_kernels_with(choose_kernel);
    add_function<choose_kernel>("_fused_sdp_choice");
}

} // namespace ingot
