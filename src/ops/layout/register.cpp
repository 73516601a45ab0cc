#include "ops/layout/conversion.h"
#include "ops/layout/families.h"

namespace lamina::ops {

void register_layout(Registry& registry) {
  register_bit_cast(registry);
  register_blocks(registry);
  register_concat(registry);
  register_conversion(registry);
  register_einsum(registry);
  register_gather(registry);
  register_generate(registry);
  register_grid_sample(registry);
  register_reshape(registry);
  register_resize(registry);
  register_select(registry);
  register_slice(registry);
  register_views(registry);
}

}  // namespace lamina::ops
