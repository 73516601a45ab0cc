#pragma once

#include "ops/registry.h"

namespace lamina::ops {

/// lamina.ToFormat and lamina.FromFormat.
void register_conversion(Registry& registry);

}  // namespace lamina::ops
