#pragma once

#include <optional>
#include <vector>

#include "base/axis_order.h"
#include "base/pool.h"
#include "compile/program.h"
#include "plan/map_table.h"

namespace lamina::plan {

using TensorId = std::int32_t;
using TaskId = std::int32_t;
inline constexpr std::int32_t kNone = -1;

/// What a caller wants of one output of a segment.
struct OutputRequest {
  bool wanted = true;
  std::optional<Box> region;  ///< The caller's storage holds just this. By default, all of it.
  Dims strides;               ///< Of that storage. By default, row-major.
};

/// One call of a segment, but for its addresses.
struct Request {
  DimSpan slots;                           ///< The evaluated tape of the segment's stage.
  std::span<const Dims> input_strides;     ///< By input port. If there are none, all are row-major.
  std::span<const OutputRequest> outputs;  ///< By output port. If there are none, all are wanted whole.
};

enum class Place : std::uint8_t { arena, input, output, constant, view };

struct FlowTensor {
  const std::string* name = nullptr;
  DType dtype = DType::undefined;
  Place place = Place::arena;
  DimSpan shape;
  std::span<int64_t> strides;  ///< In the arena: those that it has when it is stored whole.
  int64_t offset = 0;          ///< Of its origin, in bytes from its port's address; for a constant, from 0.
  int port = kNone;
  TaskId producer = kNone;
  TensorId root = kNone;  ///< The tensor whose storage it uses: itself, unless it is a view.
  AxisOrder order;        ///< In the arena: the order of its axes.
  /// In the arena: a bit for each axis that needs room for its whole length, because a view counts on it.
  std::uint32_t padded_axes = 0;
  bool is_sliced = false;  ///< A view that may skip elements of its root.

  /// The extent of the arena storage that holds a range of one axis.
  int64_t room_for(size_t axis, Interval range) const {
    return ((padded_axes >> axis) & 1) != 0 ? shape[axis] : range.size();
  }
};

struct Task {
  const ops::PlannedOperator* op = nullptr;
  const ops::KernelOperator* kernel = nullptr;   ///< Null for a view.
  const compile::Segment::Node* node = nullptr;  ///< For a copy: the node that called for it.
  std::span<TensorId> inputs;
  std::span<TensorId> outputs;
  ops::Operands operands;
  const ops::AxisMap* map = nullptr;
  std::uint32_t in_place = 0;
  int64_t packed_bytes = 0;
};

/// A segment at concrete sizes, with every tensor's axis order chosen and the copies that this takes.
/// Nodes whose outputs are empty are left out.
struct Flow {
  struct Output {
    TensorId tensor = kNone;  ///< What is stored in the port. None if the output is not wanted.
    Box box;                  ///< The part that is wanted.
  };

  std::vector<FlowTensor> tensors;
  std::vector<Task> tasks;
  std::vector<TensorId> inputs;  ///< By port.
  std::vector<Output> outputs;   ///< By port.

  /// Shapes, strides and params, which launches go on referring to.
  std::shared_ptr<Pool<int64_t>> numbers = std::make_shared<Pool<int64_t>>();
  Pool<TensorId> ids;
  Pool<View> views;
  MapTable maps;
};

/// The values of some slots of the request's tape. Throws Overflow if one has none.
Dims slot_values(std::span<const compile::Slot> slots, DimSpan values);

Flow make_flow(const compile::Segment& segment, const Request& request);

}  // namespace lamina::plan
