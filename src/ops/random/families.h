#pragma once

#include "ops/registry.h"

namespace lamina::ops {

/// The operators that draw random numbers.
void register_random(Registry& registry);

/// The kernels into which those are lowered.
void register_noise(Registry& registry);

}  // namespace lamina::ops
