#pragma once

#include "compile/draft.h"
#include "compile/settings.h"

namespace lamina::compile {

struct Weights {
  std::vector<int64_t> packed_bytes;  ///< By node.
  int64_t total_bytes = 0;            ///< The packed forms, and the constants that are used as they are.
};

/// Lets each kernel pack its constant inputs, and aligns the constants that kernels read directly.
Weights prepare_weights(Draft& draft, const Settings& settings);

}  // namespace lamina::compile
