#pragma once

#include "kernels/quantized/block_weights.h"

namespace lamina::kernels {

/// `y = a * weights + bias` in float32, for weights that are never expanded as a whole.
///
/// A few rows, as in a decoding step, each pass over the packed weights. For more, some panels at a time are
/// expanded into scratch. The whole shape decides which, so the bits do not depend on the region.
struct BlockMatMul {
  BlockFormat format;
  View a;
  View y;                             ///< With stride 1 along the columns.
  const std::byte* packed = nullptr;  ///< All slabs. If null, `weights` are packed as they are needed.
  BlockWeights weights;
  const float* bias = nullptr;
};

struct BlockCost {
  double cycles;
  int64_t scratch_bytes;
};

BlockCost block_matmul_cost(const BlockFormat& format, bool packed, DimSpan y_shape, BoxSpan box);
void block_matmul(const BlockMatMul& operands, BoxSpan box, std::byte* scratch);

}  // namespace lamina::kernels
