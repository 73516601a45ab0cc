#pragma once

#include "base/box.h"
#include "base/error.h"

namespace lamina::plan {

/// Field by field, because a call of memmove would take longer.
inline void copy_box(BoxSpan from, Interval* to) {
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const Interval range = from[axis];
    to[axis].begin = range.begin;
    to[axis].end = range.end;
  }
}

/// A box for the stack. Unlike a Box it costs nothing to make or resize, which counts in a walk over tiles.
class LocalBox {
 public:
  LocalBox() {}  // NOLINT(*-use-equals-default, *-member-init): only the axes in use are ever written.
  explicit LocalBox(BoxSpan box) { assign(box); }  // NOLINT(*-member-init)
  LocalBox(const LocalBox& other) : LocalBox(BoxSpan(other)) {}
  LocalBox& operator=(const LocalBox&) = delete;

  void assign(BoxSpan box) {
    resize(box.size());
    copy_box(box, axes_);
  }
  /// New axes have no value yet.
  void resize(size_t rank) {
    LAMINA_ASSERT(rank <= kMaxRank);
    rank_ = rank;
  }

  size_t size() const { return rank_; }
  Interval& operator[](size_t axis) { return axes_[axis]; }
  const Interval& operator[](size_t axis) const { return axes_[axis]; }
  operator std::span<Interval>() { return {axes_, rank_}; }  // NOLINT(*-explicit-*)
  operator BoxSpan() const { return {axes_, rank_}; }        // NOLINT(*-explicit-*)

 private:
  size_t rank_ = 0;
  union {
    Interval axes_[kMaxRank];  // NOLINT(*-avoid-c-arrays)
  };
};

}  // namespace lamina::plan
