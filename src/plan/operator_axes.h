#pragma once

#include <string_view>

#include "graph/storage_format.h"
#include "plan/flow.h"

namespace lamina::plan {

/// How the pieces of a split relate. docs/formats.md defines each.
enum class AxisKind : std::uint8_t {
  elementwise,
  transpose,
  broadcast,
  shift,
  concat,
  scale,
  window,
  reshape,
  irregular,
  reduce_sum,
  reduce_mean,
  reduce_max,
  reduce_min,
  reduce_product,
};

std::string_view name_of(AxisKind kind);

/// An axis of one of an operator's inputs or outputs.
struct OperandAxis {
  size_t operand = 0;
  int axis = 0;
  /// Of an input's axis that follows the output's through exactly one window.
  std::optional<ops::AxisUse> window;
};

/// A way to cut an operator into pieces: the axes that are cut together. A reduction cuts no output.
struct SplitAxis {
  AxisKind kind = AxisKind::elementwise;
  std::vector<OperandAxis> inputs;
  std::vector<OperandAxis> outputs;
};

/// Follows the axis maps of all the tasks that one operator became. `inputs` and `outputs` are its operands,
/// with kNone for those that the flow does not have.
std::vector<SplitAxis> split_axes(const Flow& flow, std::span<const TensorId> inputs,
                                  std::span<const TensorId> outputs);

/// The same on stored axes, where a blocked axis is cut between blocks. A split that the formats cannot
/// follow is left out.
std::vector<SplitAxis> stored_split_axes(std::span<const SplitAxis> axes,
                                         std::span<const StorageFormat> inputs,
                                         std::span<const StorageFormat> outputs);

}  // namespace lamina::plan
