#pragma once

#include "ops/registry.h"

namespace lamina::ops {

void register_attention(Registry& registry);
void register_convolutions(Registry& registry);
void register_matrix_products(Registry& registry);
void register_recurrent(Registry& registry);
void register_rotary(Registry& registry);

}  // namespace lamina::ops
