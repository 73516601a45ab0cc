#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

/// Copies `box` between views of one rank and element size, whatever their strides. `from` need not be
/// aligned.
void copy_box(const View& from, const View& to, BoxSpan box);

/// Sets each element of `box` to the one at `value`, which need not be aligned.
void fill_box(const void* value, const View& to, BoxSpan box);

/// The same for the part of `box` outside `hole`, which is empty or lies inside it.
void fill_around(const void* value, const View& to, BoxSpan box, BoxSpan hole);

/// The tensor itself if it is aligned and row-major, else such a copy.
Tensor contiguous(const Tensor& tensor);

}  // namespace lamina::kernels
