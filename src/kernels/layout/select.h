#pragma once

#include "kernels/view.h"

// Kernels that choose elements by their position or their value. All take any dtype.
namespace lamina::kernels {

/// Copies the elements whose column minus row, along the last two axes, is in `diagonals`. The rest become 0.
void keep_diagonals(const View& from, const View& to, BoxSpan box, Interval diagonals);

/// `values` holds the "off" and the "on" element. `to` has the axes of `indices`, and `axis` besides.
void one_hot(const View& indices, const View& values, const View& to, BoxSpan box, int axis);

int64_t top_k_scratch_bytes(int64_t k);

/// Writes the best elements along `axis`, which `box` covers in full, the best first. Of equal elements the
/// earlier is better, and NaN is the largest. `indices` may be absent.
void top_k(const View& from, const View& values, const View& indices, BoxSpan box, int axis, bool largest,
           std::byte* scratch);

}  // namespace lamina::kernels
