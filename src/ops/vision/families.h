#pragma once

#include "ops/registry.h"

namespace lamina::ops {

// One for each file of this folder that defines operators.
void register_affine_grid(Registry& registry);
void register_col2im(Registry& registry);
void register_deform_conv(Registry& registry);
void register_roi_pool(Registry& registry);
void register_unpool(Registry& registry);

inline void register_vision(Registry& registry) {
  register_affine_grid(registry);
  register_col2im(registry);
  register_deform_conv(registry);
  register_roi_pool(registry);
  register_unpool(registry);
}

}  // namespace lamina::ops
