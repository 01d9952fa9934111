// generator.h: the device's random generators, each of which is a CPU generator under another name.
#pragma once

#include "kernels.h"

#include <ATen/core/Generator.h>

namespace ingot
{

// It draws from the CPU's default generator, until it is given a seed or state that differs from
// that one's. It then has a stream of its own.
const at::Generator &default_generator();

// Makes the default generator draw from the CPU's again: always, or if their states are equal.
void join_random_streams(bool always);

at::Generator new_generator();

// Makes a generator from new_generator another name for the default one.
void make_default(c10::GeneratorImpl &generator);

// The CPU generator behind one of the device's; any other generator as it is.
at::Generator host_generator(const at::Generator &generator);

// For a call of a CPU kernel on the device's behalf: what it draws without a generator of its own
// comes from the device's stream.
class DeviceDraws
{
  public:
    DeviceDraws(const c10::OperatorHandle &op, Stack *stack);
    DeviceDraws(const DeviceDraws &) = delete;
    DeviceDraws &operator=(const DeviceDraws &) = delete;
    ~DeviceDraws();

  private:
    bool has_swapped = false;
};

} // namespace ingot
