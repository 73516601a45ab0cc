#include "ops/registry.h"

namespace lamina::ops {

void register_layout(Registry& /*registry*/) {}

}  // namespace lamina::ops
