#pragma once

#include "ops/registry.h"

namespace lamina::ops {

// One for each file of this folder that defines operators.
void register_fourier(Registry& registry);
void register_windows(Registry& registry);

inline void register_signal(Registry& registry) {
  register_fourier(registry);
  register_windows(registry);
}

}  // namespace lamina::ops
