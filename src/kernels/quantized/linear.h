#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

constexpr bool is_byte_integer(DType dtype) { return dtype == DType::uint8 || dtype == DType::int8; }

/// The operands of a linear quantisation or its inverse, of any dtypes and strides.
struct LinearMap {
  View x;
  View y;
  View scale;
  View zero;  ///< May be absent.
  /// How far the scale and the zero point move along each axis of `x`; along `block_axis`, for each block.
  Dims scale_steps;
  Dims zero_steps;
  int block_axis = 0;
  int64_t block = 1;

  // For `quantize`.
  /// The float type that the operands of the division, and its result, are rounded to.
  DType precision = DType::float32;
  bool multiplies = false;
  bool saturate = true;  ///< See Narrowing. Integers always saturate.
};

/// `y = saturate(round(x / scale) + zero)`
void quantize(const LinearMap& map, BoxSpan box);

/// `y = (x - zero) * scale`
void dequantize(const LinearMap& map, BoxSpan box);

}  // namespace lamina::kernels
