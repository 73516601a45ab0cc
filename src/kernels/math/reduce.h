#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

/// A bit for each axis.
using AxisSet = std::uint32_t;

constexpr AxisSet axis_bit(int axis) { return AxisSet{1} << axis; }
constexpr bool has_axis(AxisSet axes, int axis) { return ((axes >> axis) & 1) != 0; }

enum class Reduction : std::uint8_t {
  sum,
  mean,
  max,
  min,
  product,
  l1,
  l2,
  sum_square,
  log_sum,
  log_sum_exp
};

/// What to reduce. An output has the input's shape, with `axes` dropped or of size 1.
struct ReducedBox {
  View input;
  AxisSet axes;
  BoxSpan box;  ///< Over the input. Along `axes` it may be a part, or empty.
  /// For a reduction that comes in parts: how many elements of each line the outputs' state covers so far,
  /// and whether to turn that state into the result.
  int64_t seen = 0;
  bool last = true;
};

/// Whether an output element can hold the state between two parts without loss.
bool can_reduce_in_parts(Reduction reduction, DType dtype);

void reduce(Reduction reduction, const ReducedBox& source, const View& output);

/// The mean, and the mean of squared deviations from it. It can come in parts.
void moments(const ReducedBox& source, const View& mean, const View& variance);

/// Which element of a line is wanted. NaN beats every number.
struct Extreme {
  bool largest = true;
  bool last = false;  ///< Among equals.
};

/// Writes the position of each line's extreme element. Lines are whole and not empty.
void find_extreme(Extreme extreme, const ReducedBox& source, const View& positions);

// For these, the output has the input's shape and `box` is whole along the axis.
/// Writes 1 at each line's first largest element, and 0 elsewhere.
void hardmax(const ReducedBox& source, const View& output);
/// Running sums or products. An exclusive one leaves out the element itself.
void accumulate(Reduction reduction, bool exclusive, const ReducedBox& source, const View& output);

}  // namespace lamina::kernels
