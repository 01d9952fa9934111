// lowered.h: offering ops to libingot.
#pragma once

#include "kernels.h"

namespace ingot
{

// Nothing if it is not on the device, or libingot has no form for it.
std::optional<ingot_tensor> as_operand(const at::Tensor &tensor);

// Takes over the caller's reference to the buffer.
at::Tensor take_tensor(const ingot_tensor &tensor);

// One of libingot's ops, with what its schema says about each argument worked out in advance.
class Lowering
{
  public:
    Lowering(int id, const c10::FunctionSchema &schema);

    // Replaces the arguments at the top of the stack by the results, unless libingot declines or
    // has no form for an argument. Indices on the host may have been uploaded even then.
    bool record(Stack &stack) const;

    enum class Role : uint8_t { input, written, indices, dtype, integers, pin_memory };

  private:
    int id;
    std::vector<Role> roles;
    size_t result_count;
    bool returns_list;
};

} // namespace ingot
