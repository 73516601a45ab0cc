#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

/// Copies `box` between views of one rank and element size, whatever their strides. `from` need not be
/// aligned.
void copy_box(const View& from, const View& to, BoxSpan box);

/// The tensor itself if it is aligned and row-major, else such a copy.
Tensor contiguous(const Tensor& tensor);

}  // namespace lamina::kernels
