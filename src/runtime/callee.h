#pragma once

#include "runtime/executable.h"

namespace lamina::runtime {

/// A subgraph that can be called. With guards, it is compiled when each of their outcomes is first met.
class Callee {
 public:
  Callee(compile::Subgraph subgraph, Engine& engine);

  std::vector<Data> call(std::span<const Data> arguments, const CallState& state);

 private:
  Ref<Executable> variant_for(std::span<const Data> arguments);

  compile::Subgraph subgraph_;
  Engine& engine_;
  Ref<Executable> only_;
  LaunchCache variants_;
};

}  // namespace lamina::runtime
