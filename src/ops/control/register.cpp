#include "ops/registry.h"

namespace lamina::ops {

void register_control(Registry& /*registry*/) {}

}  // namespace lamina::ops
