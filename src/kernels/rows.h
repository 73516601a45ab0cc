#pragma once

#include <array>

#include "kernels/view.h"

namespace lamina::kernels {

/// Walks a box of N strided operands as rows that are as long as possible.
///
/// Axes are ordered by the first operand's strides, and merged wherever all operands allow it.
template <size_t N>
class Rows {
 public:
  using Offsets = std::array<int64_t, N>;
  struct Axis {
    int64_t size;
    Offsets steps;
  };

  /// Each operand has one stride for each axis of the box; see broadcast_strides.
  Rows(BoxSpan box, const std::array<DimSpan, N>& strides) {
    for (size_t axis = 0; axis < box.size(); ++axis) {
      Axis entry{box[axis].size(), {}};
      for (size_t i = 0; i < N; ++i) {
        entry.steps[i] = strides[i][axis];
        start_[i] += box[axis].begin * strides[i][axis];
      }
      if (entry.size != 1) insert(entry);
    }
    merge();
  }

  int64_t length() const { return axes_[0].size; }
  /// How far each operand moves from one element of a row to the next.
  const Offsets& steps() const { return axes_[0].steps; }
  /// The merged axes, the row's first.
  std::span<const Axis> axes() const { return {axes_.data(), rank_}; }
  /// Walks one of the outer `axes` right after the row's.
  void make_second(size_t axis) { std::rotate(&axes_[1], &axes_[axis], &axes_[axis] + 1); }

  /// Calls `visit(offsets)` with each operand's offset from its origin, for every index of the axes from
  /// `inner` on: by default, at the start of each row.
  template <class Visit>
  void for_each(Visit&& visit, size_t inner = 1) const {
    std::array<int64_t, kMaxRank> index;
    for (size_t axis = 0; axis < rank_; ++axis) {
      if (axes_[axis].size == 0) return;
      index[axis] = 0;
    }
    Offsets at = start_;
    for (;;) {
      visit(static_cast<const Offsets&>(at));
      size_t axis = inner;
      for (; axis < rank_ && ++index[axis] == axes_[axis].size; ++axis) {
        index[axis] = 0;
        for (size_t i = 0; i < N; ++i) at[i] -= (axes_[axis].size - 1) * axes_[axis].steps[i];
      }
      if (axis >= rank_) return;
      for (size_t i = 0; i < N; ++i) at[i] += axes_[axis].steps[i];
    }
  }

 private:
  void insert(const Axis& entry) {
    size_t place = rank_++;
    for (; place > 0 && std::abs(axes_[place - 1].steps[0]) >= std::abs(entry.steps[0]); --place) {
      axes_[place] = axes_[place - 1];
    }
    axes_[place] = entry;
  }

  void merge() {
    if (rank_ == 0) axes_[rank_++] = {1, {}};
    size_t last = 0;
    for (size_t axis = 1; axis < rank_; ++axis) {
      bool joins = true;
      for (size_t i = 0; i < N; ++i) joins &= axes_[axis].steps[i] == axes_[last].steps[i] * axes_[last].size;
      if (joins) {
        axes_[last].size *= axes_[axis].size;
      } else {
        axes_[++last] = axes_[axis];
      }
    }
    rank_ = last + 1;
  }

  std::array<Axis, kMaxRank> axes_;
  size_t rank_ = 0;
  Offsets start_{};
};

/// The strides with which `view` broadcasts, as in NumPy, to a tensor of rank `rank`.
inline Dims broadcast_strides(const View& view, int rank) {
  Dims strides(static_cast<size_t>(rank), 0);
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] != 1) strides[rank - view.rank() + axis] = view.strides[axis];
  }
  return strides;
}

}  // namespace lamina::kernels
