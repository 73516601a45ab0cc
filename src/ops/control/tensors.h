#pragma once

#include "base/box.h"
#include "graph/data.h"

// What control flow and containers do with whole tensors at run time. Errors are InputErrors.
namespace lamina::ops::control {

const Tensor& tensor_in(const Data& data);
const std::vector<Tensor>& sequence_in(const Data& data);
Data sequence_data(std::vector<Tensor> items);

/// The only element of a tensor.
int64_t scalar_in(const Data& data);
Tensor scalar_tensor(DType dtype, int64_t value);

/// A row-major tensor with a range of one axis. Without `keep_axis`, the range has one index.
Tensor take(const Tensor& tensor, int axis, Interval range, bool keep_axis);

/// Joins tensors along an axis of theirs, or along a new one.
Tensor join_tensors(std::span<const Tensor> items, int64_t axis, bool new_axis);

}  // namespace lamina::ops::control
