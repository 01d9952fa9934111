// attention.cpp: scaled_dot_product_attention chooses its kernel as it does on the CPU. Otherwise
// it would always store the whole matrix of scores.
#include "kernels.h"
#include "registration.h"

namespace ingot
{

void register_attention()
{
    internals::choose_attention_kernels_as_the_cpu_does();
    add_function<internals::choose_attention_kernel>("_fused_sdp_choice");
}

} // namespace ingot
