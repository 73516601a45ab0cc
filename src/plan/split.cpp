#include "plan/split.h"

#include "base/axis_order.h"

namespace lamina::plan {
namespace {

/// Below this a piece costs more to hand over, with its operands, than to compute.
constexpr double kMinCyclesAPiece = 8000;
/// Progress is reported, and a call can be stopped, between pieces.
constexpr double kMaxCyclesAPiece = 1e8;
constexpr double kMaxPieces = 1024;
/// How much longer than the mean the longest piece may be.
constexpr double kTolerableImbalance = 1.08;
/// When no axis divides evenly, threads take turns on this many pieces each.
constexpr int64_t kPiecesAThread = 4;

struct Cut {
  int axis;
  int64_t grain;
  int64_t first_grain;
  int64_t grains;
  int64_t parts = 1;

  Interval part(int64_t index, Interval range) const {
    return intersect(range, {(first_grain + grains * index / parts) * grain,
                             (first_grain + grains * (index + 1) / parts) * grain});
  }
};

SmallVector<Cut> possible_cuts(const View& output, const ops::AxisMap& map, const ops::Work& work,
                               BoxSpan box) {
  SmallVector<Cut> cuts;
  const auto consider = [&](int axis, int64_t grain) {
    if (box[axis].size() <= 1) return;
    const int64_t first = box[axis].begin / grain;
    const int64_t grains = ceil_div(box[axis].end, grain) - first;
    if (grains > 1 && !map.is_whole(axis)) cuts.push_back({axis, grain, first, grains});
  };
  for (const auto& [axis, grain] : work.splits) consider(axis, grain);
  if (work.splits.empty()) {
    // A cut in the innermost axis keeps to whole cache lines.
    for (const auto axis : order_of(output.shape, output.strides))
      consider(axis, output.strides[axis] == 1 ? 16 : 1);
  }
  return cuts;
}

bool is_even(const Cut& cut, Interval range) {
  int64_t longest = 0;
  for (int64_t index = 0; index < cut.parts; ++index)
    longest = std::max(longest, cut.part(index, range).size());
  return cut.grains >= cut.parts &&
         static_cast<double>(longest * cut.parts) <= kTolerableImbalance * static_cast<double>(range.size());
}

SmallVector<Cut> choose_cuts(const View& output, const ops::AxisMap& map, const ops::Work& work, BoxSpan box,
                             int threads) {
  SmallVector<Cut> cuts = possible_cuts(output, map, work, box);
  for (Cut cut : cuts) {
    cut.parts = threads;
    if (is_even(cut, box[cut.axis])) return {cut};
  }
  int64_t wanted = std::clamp<int64_t>(static_cast<int64_t>(work.cycles / kMinCyclesAPiece), threads,
                                       kPiecesAThread * threads);
  for (Cut& cut : cuts) {
    cut.parts = std::min(cut.grains, wanted);
    wanted = ceil_div(wanted, cut.parts);
  }
  return cuts;
}

}  // namespace

int useful_threads(const ops::Work& work, int threads) {
  return static_cast<int>(std::clamp(work.cycles / kMinCyclesAPiece, 1.0, static_cast<double>(threads)));
}

void split_among_threads(const View& output, const ops::AxisMap& map, const ops::Work& work, BoxSpan box,
                         int threads, Launch& launch, Pool<Interval>& intervals) {
  threads = useful_threads(work, threads);
  threads *= static_cast<int>(std::clamp(work.cycles / kMaxCyclesAPiece / threads, 1.0, kMaxPieces));
  launch.piece_count = 1;
  if (threads == 1) {
    launch.pieces = intervals.copy(box);
    return;
  }
  const SmallVector<Cut> cuts = choose_cuts(output, map, work, box, threads);
  for (const Cut& cut : cuts) launch.piece_count *= cut.parts;
  const std::span<Interval> pieces = intervals.take(launch.piece_count * box.size());
  for (int64_t index = 0; index < launch.piece_count; ++index) {
    const std::span<Interval> piece = pieces.subspan(index * box.size(), box.size());
    std::copy(box.begin(), box.end(), piece.begin());
    int64_t rest = index;
    for (auto cut = cuts.rbegin(); cut != cuts.rend(); rest /= cut->parts, ++cut) {
      piece[cut->axis] = cut->part(rest % cut->parts, box[cut->axis]);
    }
  }
  launch.pieces = pieces;
}

}  // namespace lamina::plan
