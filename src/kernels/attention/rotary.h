#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

/// Rotates pairs among the first `rotated` elements of the last axis, and copies the rest: (a, b) becomes
/// (a cos - b sin, b cos + a sin). All operands are float32, with stride 1 along that axis.
struct Rotary {
  View x;
  /// The tables have one entry for each pair, or one for each rotated element. Their other axes broadcast.
  View cos;
  View sin;
  View y;
  int64_t rotated = 0;       ///< Even.
  bool interleaved = false;  ///< A pair is two neighbours, not one element from each half.
};

/// `box` is whole along the last axis.
void rotate_pairs(const Rotary& rotary, BoxSpan box);

}  // namespace lamina::kernels
