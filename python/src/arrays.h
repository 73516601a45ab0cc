#pragma once

#include <nanobind/nanobind.h>

#include <forward_list>
#include <string>

#include "lamina/tensor.hpp"

namespace lamina::python {

/// Lends Python's arrays as tensors, which are valid while this object lives. It needs the GIL, also to be
/// destroyed; the tensors do not.
class BorrowedArrays {
 public:
  BorrowedArrays() = default;
  BorrowedArrays(const BorrowedArrays&) = delete;
  BorrowedArrays& operator=(const BorrowedArrays&) = delete;
  ~BorrowedArrays();

  /// Copies only what cannot be read in place. `name` is for messages. Lists and Python's numbers, which have
  /// no dtype of their own, get the `wanted` one.
  Tensor borrow(const std::string& name, nanobind::handle array, DType wanted = DType::undefined);
  /// Never copies: what is written to the tensor is written to the array.
  Tensor borrow_target(const std::string& name, nanobind::handle array);

 private:
  /// No tensor if the array has no buffer that kernels can read.
  Tensor borrow_buffer(nanobind::handle array, DType as = DType::undefined);

  std::forward_list<Py_buffer> buffers_;
};

/// A NumPy array that shares, and keeps alive, the tensor's memory.
nanobind::object to_numpy(const Tensor& tensor);

/// Names in a model, and so messages, need not be valid UTF-8.
nanobind::object to_str(std::string_view bytes);

}  // namespace lamina::python
