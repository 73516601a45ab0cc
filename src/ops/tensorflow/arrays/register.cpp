#include "ops/tensorflow/arrays/steps.h"
#include "ops/tensorflow/families.h"

void lamina::ops::tensorflow::register_arrays(Registry& registry) {
  arrays::register_blocks(registry);
  arrays::register_diagonals(registry);
  arrays::register_indexing(registry);
  arrays::register_joins(registry);
  arrays::register_sets(registry);
  arrays::register_shapes(registry);
  arrays::register_slices(registry);
}
