#include "ops/dense/families.h"

namespace lamina::ops {

void register_dense(Registry& registry) {
  register_attention(registry);
  register_convolutions(registry);
  register_matrix_products(registry);
  register_recurrent(registry);
  register_rotary(registry);
}

}  // namespace lamina::ops
