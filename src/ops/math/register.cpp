#include "ops/math/families.h"

namespace lamina::ops {

void register_math(Registry& registry) {
  register_determinant(registry);
  register_losses(registry);
  register_unary(registry);
  register_binary(registry);
  register_checked(registry);
  register_reductions(registry);
  register_line_norms(registry);
  register_channel_norms(registry);
  register_pools(registry);
}

}  // namespace lamina::ops
