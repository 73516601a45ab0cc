#pragma once

#include "ops/registry.h"

namespace lamina::ops {

/// The operators whose sizes, or whose places of reading, depend on data.
void register_data(Registry& registry);

// One for each file of this folder that defines operators.
void register_masks(Registry& registry);
void register_ngrams(Registry& registry);
void register_roi_align(Registry& registry);
void register_suppression(Registry& registry);
void register_unique(Registry& registry);

}  // namespace lamina::ops
