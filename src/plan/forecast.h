#pragma once

#include "plan/scheduler.h"

namespace lamina::plan {

/// What a call would do, as far as its input sizes tell. It refers to the program.
struct Forecast {
  struct Part {
    const compile::Stage* stage;
    Schedule schedule;
    /// Tensors between stages that are alive while it runs. With its arena, they are its working memory.
    int64_t held_bytes;
  };

  const compile::Program* program = nullptr;
  std::vector<int64_t> symbols;
  /// The stages before the first whose sizes depend on data.
  std::vector<Part> parts;
  /// False if there is such a stage, or a dynamic node, whose own memory and subgraphs are not counted.
  bool is_complete = true;
};

}  // namespace lamina::plan
