#pragma once

#include <vector>

#include "base/pool.h"
#include "compile/program.h"

namespace lamina::plan {

/// A call's addresses: null, the arena, each input port, then each output port.
enum Base : std::int32_t { kAbsolute = 0, kArena = 1, kFirstPort = 2 };

/// A view, but for the address that only a call knows.
struct Operand {
  View view;
  std::int32_t base = kAbsolute;
  int64_t offset = 0;  ///< Of the view's origin, in bytes.
};

/// One kernel over one box, with everything decided.
struct Launch {
  const ops::KernelOperator* kernel = nullptr;
  const compile::Segment::Node* node = nullptr;  ///< For a copy: the node that called for it.
  std::span<const Operand> inputs;
  std::span<const Operand> outputs;
  DimSpan params;
  /// The box, cut into `piece_count` boxes that threads share.
  BoxSpan pieces;
  int64_t piece_count = 1;
  /// Worker w's scratch starts at `scratch_offset + w * scratch_stride` in the arena.
  int64_t scratch_offset = 0;
  int64_t scratch_stride = 0;
  const ops::Part* part = nullptr;
  double cycles = 0;  ///< Its weight in the progress of a call.
};

/// Launches in order, and the arrays that they refer to.
struct LaunchList {
  std::vector<Launch> launches;
  Pool<Operand> operands;
  Pool<Interval> intervals;
  Pool<int64_t> strides;
  Pool<ops::Part> parts;

  void clear() {
    launches.clear();
    operands.clear();
    intervals.clear();
    strides.clear();
    parts.clear();
  }

  size_t bytes() const {
    return launches.capacity() * sizeof(Launch) + operands.bytes() + intervals.bytes() + strides.bytes() +
           parts.bytes();
  }
};

}  // namespace lamina::plan
