#pragma once

#include "kernels/dense/strip.h"

namespace lamina::kernels {

/// The micro-kernel's job in an integer product: up to kTileRows rows of A times some panels of B.
///
/// A is 16 bits wide and B is widened in registers, so that no sum of two products can saturate, as it does
/// in the instructions that multiply bytes. Sums wrap around at 32 bits.
struct IntegerStrip {
  int rows;
  const std::int16_t* a;
  int64_t a_step;  ///< Between rows.
  int64_t pairs;   ///< Half of the depth.
  /// By panel, by pair of the depth, by column: two weights.
  const std::int8_t* b;
  int64_t panels;      ///< Of kPanel columns; at most kTileColumns in all.
  std::int32_t* sums;  ///< Set to `rows` rows of kTileColumns.
};

void multiply_integer_strip(const IntegerStrip& strip);

/// What becomes of a strip's sums. Arrays by column start at the first one that is wanted, and can be read a
/// whole vector past the last.
struct StripResults {
  int rows;
  int64_t columns;
  std::int32_t* sums;  ///< They become `sum + offset - zero * row_sum`.
  const std::int32_t* offset;
  const std::int32_t* zero;
  const std::int32_t* row_sums;

  /// If set, by row: `y = float(sum) * scale + bias + residual`, each step rounded.
  float* const* y;
  const float* scale;
  const float* bias;             ///< May be null.
  const float* const* residual;  ///< May be null.
};

void finish_integer_strip(const StripResults& results);

/// Wraps around. `count` is a multiple of kDepthGrain.
std::int32_t sum_of_row(const std::int16_t* row, int64_t count);
inline constexpr int64_t kDepthGrain = 16;

}  // namespace lamina::kernels
