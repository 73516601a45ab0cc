#include "ops/control/families.h"

namespace lamina::ops {

void register_control(Registry& registry) {
  control::register_branches(registry);
  control::register_loops(registry);
  control::register_sequences(registry);
  control::register_optionals(registry);
  control::register_probe(registry);
}

}  // namespace lamina::ops
