#include "ops/registry.h"

namespace lamina::ops {

void register_math(Registry& /*registry*/) {}

}  // namespace lamina::ops
