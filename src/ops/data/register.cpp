#include "ops/data/families.h"

namespace lamina::ops {

void register_data(Registry& registry) {
  register_masks(registry);
  register_ngrams(registry);
  register_roi_align(registry);
  register_suppression(registry);
  register_unique(registry);
}

}  // namespace lamina::ops
