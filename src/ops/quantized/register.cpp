#include "ops/quantized/families.h"

namespace lamina::ops {

void register_quantized(Registry& registry) {
  quantized::register_block_weights(registry);
  quantized::register_integer_kernels(registry);
  quantized::register_linear(registry);
  quantized::register_products(registry);
  quantized::register_recurrent(registry);
  quantized::register_wrapped(registry);
}

}  // namespace lamina::ops
