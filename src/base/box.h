#pragma once

#include <algorithm>
#include <span>

#include "base/checked.h"
#include "base/small_vector.h"

namespace lamina {

/// The largest rank of a tensor.
inline constexpr int kMaxRank = 32;

using Dims = SmallVector<int64_t>;
using DimSpan = std::span<const int64_t>;

/// The half-open range [begin, end).
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end > begin ? end - begin : 0; }
  bool empty() const { return end <= begin; }
  bool operator==(const Interval&) const = default;
};

inline Interval intersect(Interval a, Interval b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

/// A region of a tensor: one interval an axis, in the coordinates of the whole tensor.
using Box = SmallVector<Interval>;
using BoxSpan = std::span<const Interval>;

Box whole_box(DimSpan shape);
Dims extents(BoxSpan box);
int64_t volume(BoxSpan box);
bool is_empty(BoxSpan box);
bool contains(BoxSpan outer, BoxSpan inner);

Dims row_major_strides(DimSpan shape);
/// Whether the strides are those of row_major_strides, on every axis where that matters.
bool is_row_major(DimSpan shape, DimSpan strides);

}  // namespace lamina
