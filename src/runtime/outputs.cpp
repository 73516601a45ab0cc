#include "runtime/outputs.h"

#include "base/axis_order.h"
#include "base/error.h"
#include "base/tensor.h"
#include "kernels/copy.h"

namespace lamina::runtime {
namespace {

Interval address_range(const Tensor& tensor) {
  if (tensor.size() == 0) return {};
  const auto first = reinterpret_cast<std::intptr_t>(tensor.data());
  Interval range{first, first + size_of(tensor.dtype())};
  for (size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    const int64_t reach = (tensor.shape()[axis] - 1) * tensor.strides()[axis] * size_of(tensor.dtype());
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

bool has_distinct_elements(const Tensor& tensor) {
  const AxisOrder order = order_of(tensor.shape(), tensor.strides());
  int64_t reach = 0;
  for (auto axis = order.rbegin(); axis != order.rend() && tensor.size() != 0; ++axis) {
    if (tensor.shape()[*axis] > 1 && std::abs(tensor.strides()[*axis]) <= reach) return false;
    reach += (tensor.shape()[*axis] - 1) * std::abs(tensor.strides()[*axis]);
  }
  return true;
}

}  // namespace

Box resolve_region(const std::string& name, std::span<const Slice> slices, DimSpan shape) {
  if (slices.size() > shape.size()) {
    fail<InputError>("the region of '{}' has {} axes, but its shape is {}", name, slices.size(),
                     list_text(shape));
  }
  Box box = whole_box(shape);
  for (size_t axis = 0; axis < slices.size(); ++axis) {
    const auto place = [&](int64_t end) {
      return std::clamp<int64_t>(end < 0 ? end + shape[axis] : end, 0, shape[axis]);
    };
    box[axis] = {place(slices[axis].begin), std::max(place(slices[axis].begin), place(slices[axis].end))};
  }
  return box;
}

void check_target(const std::string& name, const Tensor& target, DType dtype, DimSpan shape) {
  if (target.dtype() != dtype || target.shape() != to_vector(shape)) {
    fail<InputError>("the array given for output '{}' is {} {}, but the result is {} {}", name,
                     name_of(target.dtype()), list_text(target.shape()), name_of(dtype), list_text(shape));
  }
  if (!is_aligned(target) || !has_distinct_elements(target)) {
    fail<InputError>("the array given for output '{}' must be aligned, and its elements must not overlap",
                     name);
  }
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  return !intersect(address_range(a), address_range(b)).empty();
}

Data grant(const std::string& name, const Data& whole, const OutputWish& wish) {
  if (!wish.region && !wish.target) return whole;
  if (!whole.tensor)
    fail<InputError>("output '{}' is not a tensor, so it has no regions and takes no array", name);
  View source = view_of(whole.tensor);
  const Box box = wish.region ? resolve_region(name, *wish.region, source.shape) : whole_box(source.shape);
  const Dims shape = extents(box);
  if (wish.target) check_target(name, wish.target, source.dtype, shape);
  const Tensor result = wish.target ? wish.target : Tensor(source.dtype, to_vector(shape));
  if (!is_empty(box)) {
    source.origin += source.offset_of(box) * size_of(source.dtype);
    kernels::copy_box(source, view_of(result), whole_box(shape));
  }
  return {result};
}

}  // namespace lamina::runtime
