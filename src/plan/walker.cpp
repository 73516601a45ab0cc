#include "plan/walker.h"

#include <cmath>

namespace lamina::plan {
namespace {

const Group* child_at(const Group& group, Position position) {
  const auto found = std::partition_point(group.children.begin(), group.children.end(),
                                          [&](const Group& child) { return child.end <= position; });
  return found != group.children.end() && found->holds(position) ? &*found : nullptr;
}

/// Where the tile starts that a sample takes next, from `begin` on.
int64_t next_in_sample(const Loop& loop, Interval range, int64_t begin) {
  constexpr int64_t kRun = 4;
  const int64_t last = ceil_div(range.size(), loop.step) - 1;
  const int64_t run = std::max<int64_t>((last - kRun) / 2, 0);
  const int64_t index = (begin - range.begin) / loop.step;
  return range.begin + loop.step * (index < run + kRun ? std::max(index, run) : last);
}

/// Calls `visit(tile)` for each tile that some loops cut from `range`.
template <class Visit>
void for_each_tile(std::span<const Loop> loops, BoxSpan range, Coverage coverage, Visit&& visit) {
  Box tile(range);
  const auto move_to = [&](const Loop& loop, int64_t begin) {
    tile[loop.axis] = {begin, std::min(begin + loop.step, range[loop.axis].end)};
  };
  for (const Loop& loop : loops) move_to(loop, range[loop.axis].begin);
  for (;;) {
    visit(static_cast<const Box&>(tile));
    auto loop = loops.rbegin();
    for (; loop != loops.rend() && tile[loop->axis].end == range[loop->axis].end; ++loop)
      move_to(*loop, range[loop->axis].begin);
    if (loop == loops.rend()) return;
    const int64_t next = tile[loop->axis].end;
    move_to(*loop, coverage == Coverage::all ? next : next_in_sample(*loop, range[loop->axis], next));
  }
}

}  // namespace

const Group& group_at(const Group& root, Position position) {
  const Group* child = child_at(root, position);
  return child != nullptr ? group_at(*child, position) : root;
}

const Group& home_of(const Sequence& sequence, const Group& root, TensorId id) {
  const Group* child = child_at(root, sequence.made_at[id]);
  const bool inside =
      child != nullptr && sequence.made_at[id] < child->tiled_end() && sequence.last_read[id] < child->end;
  return inside ? home_of(sequence, *child, id) : root;
}

/// One run of a sliding loop. Each step walks back twice: from all that remains of the strip, which says what
/// each tensor must keep, and from the step's own tile, which says how far it must get. So no assumption is
/// made about the axis maps: a tensor that is read out of order is simply kept whole.
class Walker::Strip {
 public:
  Strip(Walker& walker, const Group& group, const Boxes& around, BoxSpan range, size_t depth)
      : walker_(walker),
        sequence_(walker.sequence_),
        group_(group),
        loop_(group.loops.back()),
        around_(around),
        range_(range),
        future_(walker.boxes_at(depth)),
        now_(walker.boxes_at(depth + 1)),
        rows_(static_cast<size_t>(group.tiled_end() - group.begin)) {}

  /// `after_step(tile)` follows each step that completes a tile of the driver.
  void run(const Box& strip, FunctionRef<void(BoxSpan)> after_step) {
    std::fill(rows_.begin(), rows_.end(), Rows());
    Box first = strip;
    first[loop_.axis].end = std::min(strip[loop_.axis].end, strip[loop_.axis].begin + loop_.step);
    for (int64_t early = plan_warm_up(strip, first); early > 0; --early) {
      plan_step(strip, nullptr, early);
      run_step();
    }
    Box rest = strip;
    // Each step builds on the one before, so a sample is the start of the strip.
    constexpr int64_t kSampledSteps = 40;
    Box walked = strip;
    if (Interval& rows = walked[loop_.axis];
        walker_.coverage_ == Coverage::sample && rows.size() / loop_.step >= kSampledSteps)
      rows.end = rows.begin + kSampledSteps * loop_.step;
    for_each_tile({&loop_, 1}, walked, Coverage::all, [&](const Box& tile) {
      rest[loop_.axis].begin = tile[loop_.axis].begin;
      plan_step(rest, &tile, 0);
      run_step();
      after_step(tile);
    });
  }

 private:
  /// The progress of one kernel along its moving axis.
  struct Rows {
    int64_t done = INT64_MIN;
    Interval next;  ///< What the present step computes. With no moving axis, [0, 1) stands for everything.
    int64_t first_end = INT64_MIN;
    double per_step = 0;
  };

  int axis_of(const Task& task) const {
    return task.outputs.size() > 1 ? kNone : (*loop_.moving)[task.outputs[0]];
  }
  static Interval span_of(BoxSpan box, int axis) { return axis == kNone ? Interval{0, 1} : box[axis]; }
  static LocalBox with_rows(BoxSpan box, int axis, Interval rows) {
    LocalBox result(box);
    if (axis != kNone) result[axis] = rows;
    return result;
  }

  /// The first tile needs its whole receptive field at once. Starting above the image builds that up in steps
  /// no taller than the later ones. Returns how many such steps there are.
  int64_t plan_warm_up(const Box& strip, const Box& first) {
    plan_step(strip, &first, 0);
    int64_t steps = 0;
    for (Position position = group_.begin; position < group_.tiled_end(); ++position) {
      const Task& task = sequence_.task(position);
      Rows& rows = rows_[position - group_.begin];
      const int axis = axis_of(task);
      if (axis == kNone || rows.next.empty()) continue;
      rows.first_end = rows.next.end;
      rows.per_step = static_cast<double>(loop_.step) *
                      static_cast<double>(around_[task.outputs[0]][axis].size()) /
                      static_cast<double>(range_[loop_.axis].size());
      steps = std::max(
          steps, static_cast<int64_t>(std::ceil(static_cast<double>(rows.next.size()) / rows.per_step)) - 1);
    }
    return steps;
  }

  /// Without a tile, this is the step that comes `early` steps before the first tile.
  void plan_step(const Box& rest, const Box* tile, int64_t early) {
    future_.clear();
    now_.clear();
    seed_reduction(sequence_, group_, rest, future_);
    if (tile != nullptr) seed_reduction(sequence_, group_, *tile, now_);
    for (Position position = group_.tiled_end() - 1; position >= group_.begin; --position) {
      const Task& task = sequence_.task(position);
      Rows& rows = rows_[position - group_.begin];
      rows.next = {};
      seed_outputs(sequence_, group_, task, around_, rest, range_, future_);
      if (tile != nullptr) seed_outputs(sequence_, group_, task, around_, *tile, range_, now_);
      if (!settle_outputs(task, future_)) continue;
      const TensorId id = task.outputs[0];
      const int axis = axis_of(task);
      const Interval all = span_of(future_[id], axis);
      const Interval left{std::max(rows.done, all.begin), all.end};
      if (left.empty()) continue;
      include_inputs(sequence_.flow, task, with_rows(future_[id], axis, left), future_);

      int64_t end = settle_outputs(task, now_) ? span_of(now_[id], axis).end : INT64_MIN;
      if (early > 0 && rows.per_step > 0) {
        end = std::max(end, rows.first_end -
                                static_cast<int64_t>(std::ceil(static_cast<double>(early) * rows.per_step)));
      }
      if (end <= left.begin) continue;
      rows.next =
          axis != kNone && task.map->is_whole(axis) ? left : Interval{left.begin, std::min(end, left.end)};
      include_inputs(sequence_.flow, task, with_rows(future_[id], axis, rows.next), now_);
    }
  }

  void run_step() {
    for (Position position = group_.begin; position < group_.tiled_end(); ++position) {
      const Task& task = sequence_.task(position);
      if (!future_.has(task.outputs[0])) continue;
      Rows& rows = rows_[position - group_.begin];
      const int axis = axis_of(task);
      const Interval all = span_of(future_[task.outputs[0]], axis);
      const Interval kept = intersect(all, {all.begin, rows.done});
      const Interval held{all.begin, rows.next.empty() ? kept.end : rows.next.end};
      for (const TensorId id : task.outputs) {
        if (held.empty() || !walker_.lives_in(id, group_)) continue;
        const LocalBox kept_box = with_rows(future_[id], axis, kept);
        walker_.visitor_.hold(id, with_rows(future_[id], axis, held), kept.empty() ? nullptr : &kept_box);
      }
      if (rows.next.empty()) continue;
      walker_.visitor_.launch(position, with_rows(future_[task.outputs[0]], axis, rows.next), nullptr);
      rows.done = rows.next.end;
    }
  }

  Walker& walker_;
  const Sequence& sequence_;
  const Group& group_;
  const Loop& loop_;
  const Boxes& around_;
  BoxSpan range_;
  Boxes& future_;
  Boxes& now_;
  std::vector<Rows> rows_;
};

Walker::Walker(const Sequence& sequence, const Group& root, Visitor& visitor, Coverage coverage)
    : sequence_(sequence),
      root_(root),
      visitor_(visitor),
      coverage_(coverage),
      homes_(sequence.flow.tensors.size()) {
  for (TensorId id = 0; id < std::ssize(homes_); ++id) {
    if (sequence.made_at[id] != kNone && sequence.flow.tensors[id].place == Place::arena)
      homes_[id] = &home_of(sequence, root, id);
  }
}

Boxes& Walker::boxes_at(size_t level) {
  while (levels_.size() <= level) levels_.emplace_back(sequence_.flow);
  return levels_[level];
}

void Walker::run_body(const Group& group, const Boxes& boxes, size_t depth) {
  for (Position position = group.begin; position < group.tiled_end(); ++position) {
    for (const TensorId id : sequence_.task(position).outputs) {
      if (lives_in(id, group) && boxes.has(id)) visitor_.hold(id, boxes[id], nullptr);
    }
  }
  auto child = group.children.begin();
  for (Position position = group.begin; position < group.tiled_end();) {
    if (child != group.children.end() && child->begin == position) {
      run_group(*child, boxes, depth);
      position = child++->end;
      continue;
    }
    const TensorId first = sequence_.task(position).outputs[0];
    if (boxes.has(first)) visitor_.launch(position, boxes[first], nullptr);
    ++position;
  }
}

void Walker::run_group(const Group& group, const Boxes& around, size_t depth) {
  const std::optional<Box> range = driver_range(sequence_, group, around);
  // This tile of the group around it needs no part of the driver, but it may need other results.
  if (!range) return run_body(group, around, depth);

  Reduction reduction;
  const auto after_tile = [&](BoxSpan tile) {
    if (group.reduces) reduce_part(group, around, tile, *range, reduction);
  };
  const std::span<const Loop> loops = group.loops;
  if (group.slides) {
    Strip strip(*this, group, around, *range, depth);
    for_each_tile(loops.first(loops.size() - 1), *range, coverage_,
                  [&](const Box& tile) { strip.run(tile, after_tile); });
    return;
  }
  Boxes& boxes = boxes_at(depth);
  for_each_tile(loops, *range, coverage_, [&](const Box& tile) {
    propagate_tile(sequence_, group, around, tile, *range, boxes);
    run_body(group, boxes, depth + 1);
    after_tile(tile);
  });
}

// The loops over reduced axes are the innermost, so each part of the output is finished before the next.
void Walker::reduce_part(const Group& group, const Boxes& around, BoxSpan tile, BoxSpan range,
                         Reduction& state) {
  const Task& task = sequence_.task(group.end - 1);
  const Box output = reduced_box(task, tile, around[task.outputs[0]]);
  if (output != state.output) state = {output, 0};
  const int64_t count = volume(tile) / volume(output);
  const int64_t total = volume(range) / volume(around[task.outputs[0]]);
  const ops::Part part{tile, state.seen, state.seen + count == total};
  visitor_.launch(group.end - 1, output, &part);
  state.seen += count;
}

}  // namespace lamina::plan
