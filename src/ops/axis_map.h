#pragma once

#include "kernels/view.h"

namespace lamina::ops {

/// A node's operands at one set of input sizes. While planning, only `dtype` and `shape` of a view are set.
/// Absent operands, and inputs that inference consumed or packing took over, are false.
struct Operands {
  std::span<const View> inputs;
  std::span<const View> outputs;
  DimSpan params;  ///< The values of the expressions that inference gave to `add_param`.

  bool has_input(size_t index) const { return index < inputs.size() && inputs[index]; }
  bool has_output(size_t index) const { return index < outputs.size() && outputs[index]; }
};

/// What an index beyond either end of an axis reads.
enum class Edge : std::uint8_t { nothing, nearest, reflect, wrap };

/// Which range of one axis of an operand goes with a region of the node's first output.
struct AxisUse {
  enum class Kind : std::uint8_t {
    whole,    ///< All of it.
    fixed,    ///< The indices `first` to `last`, whatever the region.
    same,     ///< The range of output axis `axis`.
    window,   ///< See `window`.
    reshape,  ///< See `AxisMap::reshape`.
    reduce,   ///< All of it, but the kernel can take it part by part: see `Call::part`.
    custom,   ///< `PlannedOperator::custom_range` of the range of output axis `axis`.
  };

  Kind kind = Kind::whole;
  Edge edge = Edge::nothing;
  std::int8_t axis = -1;
  // For `reshape`: the runs of input and output axes that hold the same elements. `axis` starts the latter.
  std::int8_t axis_end = 0;
  std::int8_t input_begin = 0;
  std::int8_t input_end = 0;
  int64_t stride = 1;
  int64_t first = 0;
  int64_t last = 0;
  int64_t divisor = 1;
  int64_t block = 1;

  static AxisUse same(int axis) { return {.kind = Kind::same, .axis = static_cast<std::int8_t>(axis)}; }
  static AxisUse custom(int axis) { return {.kind = Kind::custom, .axis = static_cast<std::int8_t>(axis)}; }
  static AxisUse reduce() { return {.kind = Kind::reduce}; }
  static AxisUse fixed(int64_t first, int64_t last) {
    return {.kind = Kind::fixed, .first = first, .last = last};
  }

  /// Output index i reads the blocks from (i * stride + first) // divisor to (i * stride + last) // divisor,
  /// both included, each of `block` indices. `stride` may be negative. That covers a sliding window, a
  /// shift, a reversal, upsampling, a transposed convolution, and groups of channels.
  static AxisUse window(int axis, int64_t stride, int64_t first, int64_t last, int64_t divisor = 1,
                        int64_t block = 1, Edge edge = Edge::nothing) {
    return {Kind::window, edge, static_cast<std::int8_t>(axis), 0, 0, 0, stride, first, last, divisor, block};
  }
};

/// For a region of a node's first output: what it reads of each input, and writes of each other output.
/// Threads, tiles, memory budgets and regions of interest all work from this one description.
///
/// A new map says that every axis of every operand is `whole`, and that any region can be computed.
class AxisMap {
 public:
  AxisMap() = default;
  explicit AxisMap(const Operands& operands);

  std::span<AxisUse> input(size_t index) { return uses(index); }
  std::span<const AxisUse> input(size_t index) const { return uses(index); }
  /// For outputs after the first, whose axes are `same` or `whole`.
  std::span<AxisUse> output(size_t index) { return uses(input_count_ + index - 1); }
  std::span<const AxisUse> output(size_t index) const { return uses(input_count_ + index - 1); }

  /// The kernel computes this axis of the first output only in full; regions are widened to suit.
  void keep_whole(int axis) { whole_axes_ |= std::uint32_t{1} << axis; }
  bool is_whole(int axis) const { return ((whole_axes_ >> axis) & 1) != 0; }

  /// The input lines up with the output's last axes and broadcasts, as in NumPy. Ignores an absent input.
  void broadcast(const Operands& operands, size_t index);
  /// The input holds the output's elements in the same row-major order.
  void reshape(const Operands& operands, size_t index);

 private:
  std::span<AxisUse> uses(size_t operand) {
    return {uses_.data() + starts_[operand], uses_.data() + starts_[operand + 1]};
  }
  std::span<const AxisUse> uses(size_t operand) const {
    return {uses_.data() + starts_[operand], uses_.data() + starts_[operand + 1]};
  }

  SmallVector<AxisUse, 8> uses_;
  SmallVector<std::int32_t, 8> starts_;
  size_t input_count_ = 0;
  std::uint32_t whole_axes_ = 0;
};

}  // namespace lamina::ops
