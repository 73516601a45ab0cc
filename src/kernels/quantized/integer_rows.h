#pragma once

// The two ways in which an integer product finds its rows.

#include "kernels/quantized/integer_product.h"

namespace lamina::kernels {

/// NumPy's matmul, for factors of at least two axes. A has stride 1 along its last axis. Its weights are
/// `matmul_weights(b)`.
void integer_matmul(const IntegerProduct& product, BoxSpan box, std::byte* scratch);

/// How a convolution's window moves. Padding counts as the zero point, which has one element.
struct IntegerWindow {
  int64_t groups;
  DimSpan strides;
  DimSpan dilations;
  DimSpan pads;  ///< Before each spatial axis.
};

/// `filter` is [outputs, inputs / groups, ...], and may lack strides.
Weights filter_weights(const View& filter, int64_t groups);

/// A is [batch, channels, ...], with stride 1 along the channels.
void integer_convolution(const IntegerProduct& product, const IntegerWindow& window, BoxSpan box,
                         std::byte* scratch);

}  // namespace lamina::kernels
