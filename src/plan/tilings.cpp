#include "plan/tilings.h"

#include <bit>

#include "plan/storage.h"

namespace lamina::plan {
namespace {

using Kind = ops::AxisUse::Kind;

constexpr std::array<int64_t, 6> kSlidingSteps = {1, 4, 8, 16, 32, 64};

std::uint32_t bit(int axis) { return std::uint32_t{1} << axis; }

/// The step that cuts a length into about `count` equal tiles. Round steps keep tiles in phase with strides.
int64_t even_step(int64_t length, int64_t count) {
  const int64_t step = ceil_div(length, count);
  const auto unit =
      static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::clamp<int64_t>(step / 4, 1, 32))));
  return std::min(round_up(step, unit), length);
}

/// Steps below `length`, each smaller than the last by about `factor`, down to 1.
std::vector<int64_t> ladder(int64_t length, double factor) {
  std::vector<int64_t> steps;
  for (int64_t count = 2; length > 1 && (steps.empty() || steps.back() > 1);) {
    const int64_t step = even_step(length, count);
    if (step < (steps.empty() ? length : steps.back())) steps.push_back(step);
    count = std::max(count + 1, static_cast<int64_t>(static_cast<double>(count) * (count < 32 ? factor : 2)));
  }
  return steps;
}

class Proposer {
 public:
  Proposer(const Sequence& sequence, const Boxes& boxes, const Group& base, double most_tiles,
           std::vector<Group>& groups)
      : sequence_(sequence),
        boxes_(boxes),
        base_(base),
        most_tiles_(most_tiles),
        groups_(groups),
        range_(*driver_range(sequence, base, boxes)),
        moving_(range_.size()) {}

  int64_t length(int axis) const { return range_[axis].size(); }

  /// `steps` has pairs of an axis and its step, the outermost first.
  void add(const SmallVector<std::pair<int, int64_t>>& steps, bool slides = false) {
    double tiles = 1;
    for (const auto& [axis, step] : steps)
      tiles *= std::max(static_cast<double>(length(axis)) / static_cast<double>(step), 1.0);
    if (tiles > most_tiles_) return;
    Group group = base_;
    group.slides = slides;
    for (const auto& [axis, step] : steps) {
      if (step >= length(axis)) continue;
      if (!moving_[axis])
        moving_[axis] = std::make_shared<MovingAxes>(trace_axis(sequence_, boxes_, base_, axis));
      group.loops.push_back({axis, step, moving_[axis]});
    }
    if (group.loops.empty()) return;
    if (group.reduces) {
      const auto is_kept = [&](const Loop& loop) {
        return sequence_.task(group.end - 1).map->input(0)[loop.axis].kind == Kind::same;
      };
      if (is_kept(group.loops.back()) ||
          !std::is_partitioned(group.loops.begin(), group.loops.end(), is_kept))
        return;
    }
    groups_.push_back(std::move(group));
  }

  /// Slabs: one axis in steps, alone or with those before it one index at a time.
  void add_slabs(std::span<const int> axes) {
    SmallVector<std::pair<int, int64_t>> outer;
    for (const int axis : axes) {
      for (const int64_t step : ladder(length(axis), 2)) {
        if (!outer.empty()) add({{axis, step}});
        outer.emplace_back(axis, step);
        add(outer);
        outer.pop_back();
      }
      outer.emplace_back(axis, 1);
    }
  }

  /// Squares and cubes, and strips that slide down the first spatial axis.
  void add_spatial(std::span<const int> axes, const SmallVector<std::pair<int, int64_t>>& outer) {
    int64_t longest = 1;
    for (const int axis : axes.subspan(1)) longest = std::max(longest, length(axis));
    std::vector<int64_t> sides = ladder(longest, 1.4);
    sides.insert(sides.begin(), longest);
    for (const int64_t side : sides) {
      SmallVector<std::pair<int, int64_t>> steps = outer;
      for (const int axis : axes.subspan(1))
        steps.emplace_back(axis, even_step(length(axis), ceil_div(length(axis), side)));
      steps.emplace_back(axes[0], even_step(length(axes[0]), ceil_div(length(axes[0]), side)));
      if (side < longest) add(steps);
      for (const int64_t rows : axes.size() > 1 ? std::vector(kSlidingSteps.begin(), kSlidingSteps.end())
                                                : ladder(length(axes[0]), 2)) {
        steps.back().second = rows;
        if (rows < length(axes[0]) && (axes.size() == 1 || rows <= side)) add(steps, true);
      }
    }
  }

 private:
  const Sequence& sequence_;
  const Boxes& boxes_;
  const Group& base_;
  double most_tiles_;
  std::vector<Group>& groups_;
  Box range_;
  std::vector<std::shared_ptr<const MovingAxes>> moving_;
};

}  // namespace

Tilings::Tilings(const Sequence& sequence, const Boxes& boxes, bool splits_reductions)
    : sequence_(sequence),
      boxes_(boxes),
      splits_reductions_(splits_reductions),
      halo_axes_(sequence.flow.tensors.size()) {
  for (const Task& task : sequence.flow.tasks) {
    for (size_t index = 0; index < task.inputs.size(); ++index) {
      if (task.inputs[index] == kNone) continue;
      const std::span<const ops::AxisUse> uses = task.map->input(index);
      for (int axis = 0; axis < std::ssize(uses); ++axis) {
        const ops::AxisUse& use = uses[axis];
        const bool overlaps = use.kind == Kind::custom || (use.kind == Kind::window && use.block == 1 &&
                                                           use.last - use.first >= std::abs(use.stride));
        const bool inherits =
            use.kind != Kind::reshape && use.axis >= 0 && (halo_axes_[task.inputs[index]] & bit(axis)) != 0;
        if (overlaps || inherits) halo_axes_[task.outputs[0]] |= bit(use.axis);
      }
    }
  }
}

std::vector<Group> Tilings::ending_at(Position earliest, Position end, double most_tiles) const {
  std::vector<Group> groups;
  groups.reserve(128);
  const Task& last = sequence_.task(end - 1);
  if (!boxes_.has(last.outputs[0])) return groups;
  propose({.begin = earliest, .end = end, .driver = last.outputs[0]}, most_tiles, groups);
  if (splits_reductions_ && can_reduce_in_parts(last))
    propose({.begin = earliest, .end = end, .driver = last.inputs[0], .reduces = true}, most_tiles, groups);
  return groups;
}

void Tilings::propose(const Group& base, double most_tiles, std::vector<Group>& groups) const {
  Proposer proposer(sequence_, boxes_, base, most_tiles, groups);
  const FlowTensor& driver = sequence_.flow.tensors[base.driver];
  const Task& last = sequence_.task(base.end - 1);
  SmallVector<int> axes;
  SmallVector<int> spatial;
  for (const auto axis : order_of(driver.shape, driver.strides)) {
    if (proposer.length(axis) == 1 || (!base.reduces && last.map->is_whole(axis))) continue;
    axes.push_back(axis);
    if ((halo_axes_[base.driver] & bit(axis)) != 0) spatial.push_back(axis);
  }
  proposer.add_slabs(axes);
  if (spatial.empty()) return;
  SmallVector<std::pair<int, int64_t>> batch;
  if (axes[0] == 0 && spatial[0] != 0) batch.emplace_back(0, 1);
  proposer.add_spatial(spatial, batch);
}

}  // namespace lamina::plan
