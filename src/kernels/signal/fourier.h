#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

/// Keeps the index arithmetic far from overflow.
inline constexpr int64_t kLongestFourier = int64_t{1} << 48;

/// Discrete Fourier transforms of the lines along one axis of a float32 tensor. The last axis of the input
/// and of the output holds a real part, and an imaginary one if it has room.
struct Fourier {
  View input;   ///< Its lines are cut, or padded with zeros, to `length`.
  View window;  ///< If present: a factor for each of the `length` elements.
  View output;  ///< Its lines take the start of each result.
  int axis;
  int64_t length;  ///< From 1 to kLongestFourier.
  bool inverse = false;
  /// The input is the first half of the spectrum of a real signal.
  bool mirrored = false;
};

/// For up to `lines` lines.
int64_t fourier_scratch_bytes(int64_t length, int64_t lines);

/// Takes O(n log n) steps for any length. `box` is whole along the lines and along the last axis.
void fourier_transform(const Fourier& fourier, BoxSpan box, std::byte* scratch);

}  // namespace lamina::kernels
