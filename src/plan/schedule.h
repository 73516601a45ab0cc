#pragma once

#include <memory>

#include "plan/regions.h"

namespace lamina::plan {

/// A place in a Sequence.
using Position = std::int32_t;

/// The kernels that a flow's outputs need, in order. Views are no steps: they are applied to operands.
struct Sequence {
  static constexpr Position kForever = INT32_MAX;

  explicit Sequence(Flow source);

  const Task& task(Position position) const { return flow.tasks[tasks[position]]; }
  Position size() const { return static_cast<Position>(tasks.size()); }

  /// Calls `visit(index, root)` for each input of a task, with the tensor that stores it.
  template <class Visit>
  void for_each_input(const Task& reader, Visit&& visit) const {
    for (size_t index = 0; index < reader.inputs.size(); ++index) {
      if (reader.inputs[index] != kNone) visit(index, flow.tensors[reader.inputs[index]].root);
    }
  }

  /// The size of the arena storage that holds a box of a tensor.
  int64_t bytes_for(TensorId id, BoxSpan box) const;

  /// The input whose storage the first output of the task at `position` may take over, or kNone.
  TensorId overwritten_input(Position position) const;

  Flow flow;
  Boxes needed;
  std::vector<TaskId> tasks;
  // By tensor.
  std::vector<Position> made_at;    ///< kNone if no kernel makes it.
  std::vector<Position> last_read;  ///< kForever for an output. At least `made_at`.
};

/// For one loop: the axis that moves with it, or kNone, of each tensor that its group makes.
class MovingAxes {
 public:
  MovingAxes(TensorId first, TensorId last) : first_(first), axes_(last - first + 1, kNone) {}

  int operator[](TensorId id) const { return axes_[id - first_]; }
  void set(TensorId id, int axis) { axes_[id - first_] = static_cast<std::int16_t>(axis); }

 private:
  TensorId first_;
  std::vector<std::int16_t> axes_;
};

struct Loop {
  int axis;  ///< Of the group's driver.
  int64_t step;
  std::shared_ptr<const MovingAxes> moving;
};

/// The kernels from `begin` to `end`, run once for each tile of one tensor, the driver. Tensors that are only
/// read inside take the room of a tile. Each of those that are read later gets a proportional share a tile.
struct Group {
  Position begin = 0;
  Position end = 0;
  TensorId driver = kNone;
  SmallVector<Loop, 3> loops;  ///< The outermost first.
  /// Along the last loop, tensors keep the rows that later tiles need, so no halo is computed twice.
  bool slides = false;
  /// The last kernel is a reduction that takes the driver, its input, part by part.
  bool reduces = false;
  std::vector<Group> children;  ///< In order. Only in a group that neither slides nor reduces.

  bool holds(Position position) const { return position >= begin && position < end; }
  /// Where the kernels that compute each tile anew end.
  Position tiled_end() const { return reduces ? end - 1 : end; }
};

/// How much of a schedule a walk visits. A sample has both ends of each loop and a run of tiles between them.
enum class Coverage : std::uint8_t { all, sample };

/// Traces an axis of a group's driver back through its kernels. `boxes` says what is needed of
/// each tensor. Any answer would give right results; a good one gives small tiles.
MovingAxes trace_axis(const Sequence& sequence, const Boxes& boxes, const Group& group, int axis);

/// The box of the driver that a group's tiles cover, given what is needed of the tensors around it.
std::optional<Box> driver_range(const Sequence& sequence, const Group& group, const Boxes& around);

/// Starts the backward walk of one tile: gives the driver of a reduction its box, in `boxes`.
void seed_reduction(const Sequence& sequence, const Group& group, BoxSpan tile, Boxes& boxes);

/// Continues it: adds the tile's share to the box of each output of a task that the group must deliver.
void seed_outputs(const Sequence& sequence, const Group& group, const Task& task, const Boxes& around,
                  BoxSpan tile, BoxSpan range, Boxes& boxes);

/// Sets the box that one tile needs of each tensor that the group makes.
void propagate_tile(const Sequence& sequence, const Group& group, const Boxes& around, BoxSpan tile,
                    BoxSpan range, Boxes& boxes);

/// Sets `share` to the part of `whole`, a tensor's box, that goes with `tile` of `range`, the driver's box.
/// Over all tiles, the shares cover `whole`. Returns false if this tile's is empty.
bool share_of(const Group& group, TensorId id, BoxSpan whole, BoxSpan tile, BoxSpan range, LocalBox& share);

/// For a reduction: the box of its output that a part of its input belongs to.
Box reduced_box(const Task& task, BoxSpan part, BoxSpan whole_output);

/// Whether the kernel can take its first input part by part.
bool can_reduce_in_parts(const Task& task);

}  // namespace lamina::plan
