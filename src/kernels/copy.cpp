#include "kernels/copy.h"

#include "base/tensor.h"
#include "kernels/layout/element_size.h"
#include "kernels/layout/transpose.h"
#include "kernels/rows.h"

namespace lamina::kernels {
namespace {

/// Operand 0 is the target, so that writes are sequential, and operand 1 the source.
using Walk = Rows<2>;

/// A shorter row of strided elements does not pay for its loop.
constexpr int64_t kShortRow = 8;
/// The elements of a block along each axis, when both are long. The lines that it touches stay in L1.
constexpr int64_t kBlockSide = 32;

template <class T>
void fill_row(const std::byte* value, std::byte* to, int64_t length) {
  constexpr int64_t kSize = sizeof(T);
  constexpr int64_t kCount = 32 / kSize;
  T element;
  std::memcpy(&element, value, kSize);
  std::array<T, kCount> chunk;
  chunk.fill(element);
  int64_t i = 0;
  for (; i + kCount <= length; i += kCount) std::memcpy(to + i * kSize, chunk.data(), sizeof chunk);
  for (; i < length; ++i) std::memcpy(to + i * kSize, &element, kSize);
}

/// The axis to walk together with the rows, or 0 if rows alone are best.
size_t partner_axis(const Walk& walk, int64_t element_size) {
  const std::span<const Walk::Axis> axes = walk.axes();
  const auto source_step = [&](size_t axis) { return std::abs(axes[axis].steps[1]); };
  if (source_step(0) <= 1 && walk.length() * element_size >= 16) return 0;
  size_t best = 0;
  for (size_t axis = 1; axis < axes.size(); ++axis) {
    if (walk.length() < kShortRow && axes[axis].size >= kShortRow) return axis;
    if (source_step(axis) != 0 && source_step(axis) < source_step(best)) best = axis;
  }
  return best;
}

/// Copies the plane of two axes block by block, each block along its longer side.
template <class T>
void copy_plane(const std::byte* from, std::byte* to, Walk::Axis along, Walk::Axis across) {
  constexpr int64_t kSize = sizeof(T);
  if constexpr (kSize == 4) {
    if (along.steps[0] == 1 && across.steps[1] == 1 && reinterpret_cast<std::uintptr_t>(from) % kSize == 0) {
      return transpose(reinterpret_cast<const T*>(from), along.steps[1], reinterpret_cast<T*>(to),
                       across.steps[0], along.size, across.size);
    }
  }
  if (along.size < kShortRow && across.size > along.size) std::swap(along, across);
  const int64_t length = kBlockSide * kBlockSide / std::min(across.size, kBlockSide);
  for (int64_t first_row = 0; first_row < across.size; first_row += kBlockSide) {
    for (int64_t i = 0; i < along.size; i += length) {
      for (int64_t row = first_row; row < std::min(first_row + kBlockSide, across.size); ++row) {
        copy_row<T>(from + (row * across.steps[1] + i * along.steps[1]) * kSize, along.steps[1],
                    to + (row * across.steps[0] + i * along.steps[0]) * kSize, along.steps[0],
                    std::min(length, along.size - i));
      }
    }
  }
}

/// Walks the first element of each plane of the rows and the axis `partner`.
Walk walk_planes(const Walk& walk, size_t partner) {
  Box box;
  Dims to_strides;
  Dims from_strides;
  for (size_t axis = 1; axis < walk.axes().size(); ++axis) {
    if (axis == partner) continue;
    box.push_back({0, walk.axes()[axis].size});
    to_strides.push_back(walk.axes()[axis].steps[0]);
    from_strides.push_back(walk.axes()[axis].steps[1]);
  }
  return {box, {to_strides, from_strides}};
}

template <class T>
void copy_elements(const View& from, const View& to, BoxSpan box) {
  constexpr int64_t kSize = sizeof(T);
  const Walk walk(box, {to.strides, from.strides});
  const Walk::Axis row = walk.axes()[0];
  if (const size_t partner = partner_axis(walk, kSize); partner != 0) {
    const std::byte* source = from.origin + from.offset_of(box) * kSize;
    std::byte* target = to.origin + to.offset_of(box) * kSize;
    const auto copy = [&](const Walk::Offsets& at) {
      copy_plane<T>(source + at[1] * kSize, target + at[0] * kSize, row, walk.axes()[partner]);
    };
    walk_planes(walk, partner).for_each(copy, 0);
  } else if (row.steps[0] == 1 && row.steps[1] == 0) {
    walk.for_each([&](const Walk::Offsets& at) {
      fill_row<T>(from.origin + at[1] * kSize, to.origin + at[0] * kSize, row.size);
    });
  } else {
    walk.for_each([&](const Walk::Offsets& at) {
      copy_row<T>(from.origin + at[1] * kSize, row.steps[1], to.origin + at[0] * kSize, row.steps[0],
                  row.size);
    });
  }
}

}  // namespace

void copy_box(const View& from, const View& to, BoxSpan box) {
  if (is_empty(box)) return;
  visit_size(to.dtype, [&]<class T>(T) { copy_elements<T>(from, to, box); });
}

void fill_box(const void* value, const View& to, BoxSpan box) {
  static constexpr std::array<int64_t, kMaxRank> kNoStrides{};
  std::array<std::byte, sizeof(int64_t)> element;
  std::memcpy(element.data(), value, static_cast<size_t>(size_of(to.dtype)));
  copy_box({element.data(), to.dtype, to.shape, {kNoStrides.data(), box.size()}}, to, box);
}

void fill_around(const void* value, const View& to, BoxSpan box, BoxSpan hole) {
  if (is_empty(hole)) return fill_box(value, to, box);
  Box slab(box);
  for (size_t axis = 0; axis < box.size(); ++axis) {
    slab[axis] = {box[axis].begin, hole[axis].begin};
    fill_box(value, to, slab);
    slab[axis] = {hole[axis].end, box[axis].end};
    fill_box(value, to, slab);
    slab[axis] = hole[axis];
  }
}

Tensor contiguous(const Tensor& tensor) {
  if (tensor.is_row_major() && is_aligned(tensor)) return tensor;
  Tensor result(tensor.dtype(), tensor.shape());
  copy_box(view_of(tensor), view_of(result), whole_box(tensor.shape()));
  return result;
}

}  // namespace lamina::kernels
