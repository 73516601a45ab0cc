#include "plan/share.h"

#include <cmath>
#include <numeric>

#include "plan/regions.h"

namespace lamina::plan {
namespace {

/// An outer axis gives shares that are contiguous, so an inner one must save this much to be chosen.
constexpr double kWorthwhile = 0.98;

/// The first ranks take the remainder.
Interval part_of(Interval range, Share share) {
  const auto start = [&](int64_t rank) {
    return range.begin + range.size() / share.world_size * rank +
           std::min(rank, range.size() % share.world_size);
  };
  return {start(share.rank), start(share.rank + 1)};
}

/// In flops, with one more for each element that is written or is read from an input. Cycles would not do:
/// they depend on the CPU, and ranks may run on different ones.
double cost_of(const Flow& flow) {
  const Boxes boxes = needed_regions(flow);
  double cost = 0;
  for (const Task& task : flow.tasks) {
    if (task.kernel == nullptr || !boxes.has(task.outputs[0])) continue;
    cost += task.kernel->work(task.operands, boxes[task.outputs[0]]).flops +
            static_cast<double>(volume(boxes[task.outputs[0]]));
  }
  for (const TensorId input : flow.inputs)
    cost += boxes.has(input) ? static_cast<double>(volume(boxes[input])) : 0;
  return cost;
}

/// Leaves in `output` the largest share, placed in the middle, where it has a halo on both sides.
size_t best_axis(const Flow& flow, Flow::Output& output, int64_t world_size) {
  const Box whole = output.box;
  const auto cut = [&](size_t axis) {
    const int64_t length = ceil_div(whole[axis].size(), world_size);
    const int64_t begin = whole[axis].begin + (whole[axis].size() - length) / length / 2 * length;
    output.box = whole;
    output.box[axis] = {begin, begin + length};
  };
  size_t best = 0;
  double least = INFINITY;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (whole[axis].size() == 1) continue;
    cut(axis);
    const double cost = cost_of(flow);
    if (cost >= kWorthwhile * least) continue;
    best = axis;
    least = cost;
  }
  cut(best);
  return best;
}

}  // namespace

Box plain_share(BoxSpan box, Share share) {
  const auto usable = [&](Interval range) { return std::min(range.size(), share.world_size); };
  Box result(box);
  Interval& range = *std::max_element(result.begin(), result.end(),
                                      [&](Interval a, Interval b) { return usable(a) < usable(b); });
  range = part_of(range, share);
  return result;
}

void take_best_share(const compile::Segment& segment, DimSpan slots, std::span<OutputRequest> outputs,
                     Share share) {
  Flow flow = make_flow(segment, {slots, {}, outputs});
  const std::vector<Flow::Output> all = flow.outputs;
  for (Flow::Output& output : flow.outputs) output.tensor = kNone;

  // The largest output chooses first, and the others suit it.
  std::vector<size_t> ports(outputs.size());
  std::iota(ports.begin(), ports.end(), 0);
  std::stable_sort(ports.begin(), ports.end(),
                   [&](size_t a, size_t b) { return volume(all[a].box) > volume(all[b].box); });
  for (const size_t port : ports) {
    if (!outputs[port].wanted) continue;
    Box& region = *outputs[port].region;
    if (region.empty()) continue;
    if (is_empty(region)) {
      region = plain_share(region, share);
      continue;
    }
    flow.outputs[port] = all[port];
    const size_t axis = best_axis(flow, flow.outputs[port], share.world_size);
    region[axis] = part_of(region[axis], share);
  }
}

}  // namespace lamina::plan
