#include "ops/tensorflow/families.h"

namespace lamina::ops::tensorflow {

void register_all(Registry& registry) {
  register_arithmetic(registry);
  register_fake_quantization(registry);
  register_generators(registry);
  register_heap_order(registry);
  register_products(registry);
  register_reducers(registry);
  register_segments(registry);
  register_arrays(registry);
  register_checks(registry);
  register_lists(registry);
  register_convolutions(registry);
  register_norms(registry);
  register_pools(registry);
  register_resize(registry);
  register_cells(registry);
  register_colors(registry);
  register_sampling(registry);
  register_suppression(registry);
}

}  // namespace lamina::ops::tensorflow
