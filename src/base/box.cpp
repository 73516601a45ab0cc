#include "base/box.h"

namespace lamina {

Box whole_box(DimSpan shape) {
  Box box(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) box[axis].end = shape[axis];
  return box;
}

Dims extents(BoxSpan box) {
  Dims result(box.size());
  for (size_t axis = 0; axis < box.size(); ++axis) result[axis] = box[axis].size();
  return result;
}

int64_t volume(BoxSpan box) {
  int64_t count = 1;
  for (const Interval range : box) count = checked_mul(count, range.size());
  return count;
}

bool is_empty(BoxSpan box) {
  return std::any_of(box.begin(), box.end(), [](Interval range) { return range.empty(); });
}

bool contains(BoxSpan outer, BoxSpan inner) {
  for (size_t axis = 0; axis < inner.size(); ++axis) {
    if (inner[axis].begin < outer[axis].begin || inner[axis].end > outer[axis].end) return is_empty(inner);
  }
  return true;
}

Dims row_major_strides(DimSpan shape) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = checked_mul(stride, std::max<int64_t>(shape[axis], 1));
  }
  return strides;
}

bool is_row_major(DimSpan shape, DimSpan strides) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return true;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != stride) return false;
    stride *= shape[axis];
  }
  return true;
}

}  // namespace lamina
