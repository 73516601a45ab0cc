#include "runtime/outputs.h"

#include "base/axis_order.h"
#include "base/error.h"
#include "base/tensor.h"
#include "kernels/copy.h"

namespace lamina::runtime {
bool has_distinct_elements(const Tensor& tensor) {
  const AxisOrder order = order_of(tensor.shape(), tensor.strides());
  int64_t reach = 0;
  for (auto axis = order.rbegin(); axis != order.rend() && tensor.size() != 0; ++axis) {
    if (tensor.shape()[*axis] > 1 && std::abs(tensor.strides()[*axis]) <= reach) return false;
    reach += (tensor.shape()[*axis] - 1) * std::abs(tensor.strides()[*axis]);
  }
  return true;
}

plan::Share checked_share(int64_t rank, int64_t world_size) {
  if (world_size < 0) fail<InputError>("the world size cannot be {}", world_size);
  const plan::Share share{rank, std::max<int64_t>(world_size, 1)};
  if (rank < 0 || rank >= share.world_size)
    fail<InputError>("the rank must be from 0 to {}, one below the world size, not {}", share.world_size - 1,
                     rank);
  return share;
}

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

std::vector<Slice> slices_of(BoxSpan box) {
  std::vector<Slice> slices;
  for (const Interval range : box) slices.push_back({range.begin, range.end});
  return slices;
}

std::optional<Box> wished_box(const std::string& name, const OutputWish& wish, DimSpan shape) {
  if (!wish.wanted || (shape.empty() && wish.share.rank > 0)) return std::nullopt;
  const Box box = wish.region ? resolve_region(name, *wish.region, shape) : whole_box(shape);
  return shape.empty() ? box : plan::plain_share(box, wish.share);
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

Interval reach_of(const Tensor& tensor, BoxSpan box) {
  if (!tensor || is_empty(box)) return {};
  const int64_t first = view_of(tensor).offset_of(box);
  Interval range{first, first + 1};
  for (size_t axis = 0; axis < box.size(); ++axis) {
    const int64_t reach = (box[axis].size() - 1) * tensor.strides()[axis];
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return {range.begin * size_of(tensor.dtype()), range.end * size_of(tensor.dtype())};
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const Interval own = reach_of(a, whole_box(a.shape()));
  const int64_t gap = reinterpret_cast<std::intptr_t>(a.data()) - reinterpret_cast<std::intptr_t>(b.data());
  return !intersect({own.begin + gap, own.end + gap}, reach_of(b, whole_box(b.shape()))).empty();
}

Data wished_part(const std::string& name, Data whole, const OutputWish& wish) {
  if (!wish.wanted) return {};
  if (!whole.tensor) {
    if (wish.region) fail<InputError>("output '{}' is not a tensor, so it has no regions", name);
    return wish.share.rank == 0 ? whole : Data();
  }
  const Tensor& source = whole.tensor;
  const std::optional<Box> box = wished_box(name, wish, source.shape());
  if (!box) return {};
  if (*box == whole_box(source.shape())) return whole;
  const int64_t offset = is_empty(*box) ? 0 : view_of(source).offset_of(*box) * size_of(source.dtype());
  // A part must not keep the whole alive.
  const Tensor view = Tensor::borrow(source.dtype(), to_vector(extents(*box)),
                                     source.data<std::byte>() + offset, source.strides());
  Tensor part(view.dtype(), view.shape());
  kernels::copy_box(view_of(view), view_of(part), whole_box(part.shape()));
  return {std::move(part)};
}

}  // namespace lamina::runtime
