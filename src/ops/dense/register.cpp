#include "ops/registry.h"

namespace lamina::ops {

void register_dense(Registry& /*registry*/) {}

}  // namespace lamina::ops
