#pragma once

#include "ops/registry.h"

namespace lamina::ops {

void register_quantized(Registry& registry);

namespace quantized {

void register_block_weights(Registry& registry);
void register_integer_kernels(Registry& registry);
void register_linear(Registry& registry);
void register_products(Registry& registry);
void register_recurrent(Registry& registry);
void register_wrapped(Registry& registry);

}  // namespace quantized
}  // namespace lamina::ops
