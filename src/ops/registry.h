#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "ops/operator.h"

namespace lamina::ops {

/// How many inputs and outputs a node may have. The first `min_inputs` must be present.
struct Arity {
  static constexpr int kMany = INT32_MAX;
  int min_inputs;
  int max_inputs;
  int max_outputs = 1;
};

struct Definition {
  Arity arity;
  std::function<std::unique_ptr<Operator>()> make;
};

class Registry {
 public:
  /// `arguments` go to the constructor, so that one class can serve a family.
  template <class Op, class... Arguments>
  void add(std::string_view name, Arity arity, Arguments... arguments) {
    define(name, {arity, [=]() -> std::unique_ptr<Operator> { return std::make_unique<Op>(arguments...); }});
  }

  /// Null for an operator that Lamina does not know.
  const Definition* find(std::string_view name) const;
  const auto& definitions() const { return definitions_; }

 private:
  void define(std::string_view name, Definition definition);

  std::map<std::string, Definition, std::less<>> definitions_;
};

/// All operators.
const Registry& registry();

// One for each folder of families.
void register_control(Registry& registry);
void register_dense(Registry& registry);
void register_layout(Registry& registry);
void register_math(Registry& registry);

}  // namespace lamina::ops
