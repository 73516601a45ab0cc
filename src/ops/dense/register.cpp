#include "ops/dense/families.h"

namespace lamina::ops {

void register_dense(Registry& registry) {
  register_convolutions(registry);
  register_matrix_products(registry);
  register_recurrent(registry);
}

}  // namespace lamina::ops
