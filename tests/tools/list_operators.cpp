// Prints each operator of the registry and its kind, for scripts/write_operators.py.

#include <iostream>

#include "ops/registry.h"

namespace {

const char* kind_of(const lamina::ops::Operator* op) {
  if (dynamic_cast<const lamina::ops::KernelOperator*>(op) != nullptr) return "kernel";
  if (dynamic_cast<const lamina::ops::ViewOperator*>(op) != nullptr) return "view";
  return dynamic_cast<const lamina::ops::DynamicOperator*>(op) != nullptr ? "dynamic" : "rewritten";
}

}  // namespace

int main() {
  for (const auto& [name, definition] : lamina::ops::registry().definitions())
    std::cout << name << ' ' << kind_of(definition.make().get()) << '\n';
}
