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

/// Keeps a second copy of a weight from staying resident, if it lies in a mapped file.
void release_source(const Tensor& constant);

}  // namespace lamina::compile
