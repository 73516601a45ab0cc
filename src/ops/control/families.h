#pragma once

#include "ops/registry.h"

namespace lamina::ops::control {

void register_branches(Registry& registry);
void register_loops(Registry& registry);
void register_sequences(Registry& registry);
void register_optionals(Registry& registry);
void register_probe(Registry& registry);

}  // namespace lamina::ops::control
