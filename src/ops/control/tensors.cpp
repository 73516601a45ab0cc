#include "ops/control/tensors.h"

#include "base/error.h"
#include "base/tensor.h"
#include "kernels/copy.h"

namespace lamina::ops::control {

const Tensor& tensor_in(const Data& data) {
  if (!data.tensor)
    fail<InputError>("expected a tensor, but got {}", data.sequence ? "a sequence" : "an empty optional");
  return data.tensor;
}

const std::vector<Tensor>& sequence_in(const Data& data) {
  if (!data.sequence)
    fail<InputError>("expected a sequence, but got {}", data.tensor ? "a tensor" : "an empty optional");
  return *data.sequence;
}

Data sequence_data(std::vector<Tensor> items) {
  return {{}, std::make_shared<const std::vector<Tensor>>(std::move(items))};
}

int64_t scalar_in(const Data& data) {
  const Tensor& tensor = tensor_in(data);
  if (tensor.size() != 1)
    fail<InputError>("expected one element, but got the shape {}", list_text(tensor.shape()));
  return to_ints(tensor)[0];
}

Tensor scalar_tensor(DType dtype, int64_t value) { return tensor_of_ints(dtype, {}, {&value, 1}); }

Tensor take(const Tensor& tensor, int axis, Interval range, bool keep_axis) {
  std::vector<int64_t> shape = tensor.shape();
  std::vector<int64_t> strides = tensor.strides();
  const int64_t offset = range.begin * strides[axis] * size_of(tensor.dtype());
  shape[axis] = range.size();
  if (!keep_axis) {
    shape.erase(shape.begin() + axis);
    strides.erase(strides.begin() + axis);
  }
  return kernels::contiguous(Tensor::borrow(tensor.dtype(), std::move(shape),
                                            tensor.data<std::byte>() + offset, std::move(strides),
                                            tensor.owner()));
}

Tensor join_tensors(std::span<const Tensor> items, int64_t axis, bool new_axis) {
  if (items.empty()) fail<InputError>("there are no tensors to join");
  const int64_t rank = std::ssize(items[0].shape()) + (new_axis ? 1 : 0);
  if (axis < -rank || axis >= rank) fail<InputError>("axis {} is out of range for rank {}", axis, rank);
  if (axis < 0) axis += rank;
  const auto with_axis = [&](std::vector<int64_t> dims, int64_t value) {
    if (new_axis && axis <= std::ssize(dims)) dims.insert(dims.begin() + axis, value);
    return dims;
  };

  std::vector<int64_t> shape = with_axis(items[0].shape(), 1);
  int64_t total = 0;
  for (const Tensor& item : items) {
    const std::vector<int64_t> dims = with_axis(item.shape(), 1);
    if (dims.size() == shape.size()) shape[axis] = dims[axis];
    if (dims != shape || item.dtype() != items[0].dtype()) {
      fail<InputError>("cannot join {}{} and {}{} along axis {}", name_of(items[0].dtype()),
                       list_text(items[0].shape()), name_of(item.dtype()), list_text(item.shape()), axis);
    }
    total = checked_add(total, dims[axis]);
  }
  shape[axis] = total;

  Tensor result(items[0].dtype(), shape);
  View target = view_of(result);
  for (const Tensor& item : items) {
    const std::vector<int64_t> dims = with_axis(item.shape(), 1);
    kernels::copy_box({item.data<std::byte>(), item.dtype(), dims, with_axis(item.strides(), 0)}, target,
                      whole_box(dims));
    target.origin += dims[axis] * target.strides[axis] * size_of(target.dtype);
  }
  return result;
}

}  // namespace lamina::ops::control
