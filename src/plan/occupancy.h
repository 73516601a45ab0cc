#pragma once

// Two ways to tell which addresses are taken during a buffer's life, while buffers are placed one by one.

#include <vector>

#include "base/box.h"
#include "plan/arena.h"

namespace lamina::plan {

using BufferIndex = std::int32_t;

/// Lists the pairs of buffers that are in use together. It is the quicker while they are few.
class PairwiseOccupancy {
 public:
  /// `by_time` orders the buffers by their first steps.
  static bool suits(std::span<const Buffer> buffers, std::span<const BufferIndex> by_time);
  PairwiseOccupancy(std::span<const Buffer> buffers, std::span<const BufferIndex> by_time);

  void clear();
  void add(BufferIndex buffer, Interval place) { places_[buffer] = place; }
  /// Ordered by their beginnings, and valid until the next call.
  std::span<const Interval> taken_during(BufferIndex buffer);

 private:
  std::vector<size_t> starts_;  ///< By buffer, into `others_`.
  std::vector<BufferIndex> others_;
  std::vector<Interval> places_;
  std::vector<Interval> taken_;
};

/// A segment tree over the steps, for thousands of buffers in use at once, as in an unrolled recurrence.
class TreeOccupancy {
 public:
  explicit TreeOccupancy(std::span<const Buffer> buffers);

  void clear();
  void add(BufferIndex buffer, Interval place);
  std::span<const Interval> taken_during(BufferIndex buffer);

 private:
  /// Stands for a run of steps.
  struct Node {
    std::vector<Interval> throughout;  ///< Of the buffers that cover it, but not its parent.
    std::vector<Interval> within;      ///< Those of it and of all nodes below.
  };

  /// Calls `visit(node, is_covered)` for the nodes that meet a buffer's life and whose parents it does not
  /// cover.
  template <class Visit>
  void descend(const Buffer& buffer, size_t node, Interval steps, const Visit& visit);

  std::span<const Buffer> buffers_;
  int64_t steps_;            ///< A power of two.
  std::vector<Node> nodes_;  ///< The root is at 1, and the children of n at 2n and 2n + 1.
  std::vector<Interval> taken_;
};

}  // namespace lamina::plan
