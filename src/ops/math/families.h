#pragma once

#include "ops/registry.h"

namespace lamina::ops {

void register_determinant(Registry& registry);
void register_losses(Registry& registry);
void register_unary(Registry& registry);
void register_binary(Registry& registry);
void register_checked(Registry& registry);
void register_reductions(Registry& registry);
void register_line_norms(Registry& registry);
void register_channel_norms(Registry& registry);
void register_pools(Registry& registry);

}  // namespace lamina::ops
