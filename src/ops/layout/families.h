#pragma once

#include "ops/registry.h"

namespace lamina::ops {

// One for each file of this folder that defines operators.
void register_bit_cast(Registry& registry);
void register_blocks(Registry& registry);
void register_concat(Registry& registry);
void register_einsum(Registry& registry);
void register_gather(Registry& registry);
void register_generate(Registry& registry);
void register_grid_sample(Registry& registry);
void register_reshape(Registry& registry);
void register_resize(Registry& registry);
void register_select(Registry& registry);
void register_slice(Registry& registry);
void register_views(Registry& registry);

}  // namespace lamina::ops
