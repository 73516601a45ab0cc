#pragma once

#include <cstddef>

#include "base/box.h"
#include "base/dtype.h"

namespace lamina {

/// A tensor as a kernel sees it: the *whole* tensor's shape, and an address for each index.
///
/// The storage behind a view may hold only the part of the tensor that the kernel was promised, so
/// `origin` itself may lie outside it. Touching anything else is a bug, by even one vector lane.
/// Strides count elements and may be zero or negative. The stride of an axis of size 1 means nothing.
struct View {
  std::byte* origin = nullptr;  ///< Where the element (0, ..., 0) is, or would be.
  DType dtype = DType::undefined;
  DimSpan shape;
  DimSpan strides;

  /// False for an optional operand that is absent.
  explicit operator bool() const { return dtype != DType::undefined; }
  int rank() const { return static_cast<int>(shape.size()); }

  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(origin);
  }

  /// The offset of a box's first element from `origin`, in elements.
  int64_t offset_of(BoxSpan box) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < box.size(); ++axis) offset += box[axis].begin * strides[axis];
    return offset;
  }
};

/// Valid while `tensor` is alive and stays where it is.
inline View view_of(const Tensor& tensor) {
  return {tensor.data<std::byte>(), tensor.dtype(), tensor.shape(), tensor.strides()};
}

}  // namespace lamina
