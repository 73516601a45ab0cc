#include "plan/split.h"

#include <array>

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

/// From this many cycles a thread on, its share tapers: see `taper`.
constexpr double kTaperedCycles = 4e5;
/// Where the pieces of a tapered share end, in eighths.
constexpr std::array<int64_t, 4> kEighths = {0, 6, 7, 8};
constexpr double kTolerableTaperCost = 1.03;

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
  auto wanted = static_cast<int64_t>(std::clamp<double>(work.cycles / kMinCyclesAPiece, threads,
                                                        static_cast<double>(kPiecesAThread * threads)));
  for (Cut& cut : cuts) {
    cut.parts = std::min(cut.grains, wanted);
    wanted = ceil_div(wanted, cut.parts);
  }
  return cuts;
}

/// How many pieces a long launch is cut into, so that it can be stopped: as many as cost little extra time.
int piece_goal(const View& output, const ops::AxisMap& map, const ops::Work& work, BoxSpan box,
               CyclesOf cycles_of, int threads) {
  auto waves = static_cast<int>(std::clamp(work.cycles / kMaxCyclesAPiece / threads, 1.0, kMaxPieces));
  for (; waves > 1; waves /= 2) {
    Box piece(box);
    for (const Cut& cut : choose_cuts(output, map, work, box, threads * waves))
      piece[cut.axis] = cut.part(0, box[cut.axis]);
    const double share = static_cast<double>(volume(piece)) / static_cast<double>(volume(box));
    if (cycles_of(piece) <= kTolerableImbalance * share * work.cycles) break;
  }
  return threads * waves;
}

/// Cores are seldom equally fast, so each share is cut into a large piece and two small ones, which go to
/// whoever is free. Returns nothing if small pieces would take much more time.
std::span<Interval> taper(const Cut& cut, BoxSpan box, double cycles, CyclesOf cycles_of,
                          Pool<Interval>& intervals) {
  Cut fine = cut;
  fine.parts = cut.parts * kEighths.back();
  if (fine.grains < fine.parts) return {};
  const auto range = [&](int64_t share, size_t piece) {
    const int64_t first = share * kEighths.back();
    return Interval{fine.part(first + kEighths[piece], box[cut.axis]).begin,
                    fine.part(first + kEighths[piece + 1] - 1, box[cut.axis]).end};
  };
  Box piece(box);
  const auto cost = [&](Interval part) {
    piece[cut.axis] = part;
    return cycles_of(piece);
  };
  if (cycles < kTaperedCycles * static_cast<double>(cut.parts) ||
      cost(range(0, 0)) + cost(range(0, 1)) + cost(range(0, 2)) >
          kTolerableTaperCost * cost(cut.part(0, box[cut.axis]))) {
    return {};
  }
  const std::span<Interval> pieces = intervals.take(3 * cut.parts * box.size());
  for (int64_t index = 0; index < 3 * cut.parts; ++index) {
    piece[cut.axis] = range(index % cut.parts, index / cut.parts);
    std::copy(piece.begin(), piece.end(), pieces.begin() + index * std::ssize(box));
  }
  return pieces;
}

}  // namespace

int useful_threads(const ops::Work& work, int threads) {
  return static_cast<int>(std::clamp(work.cycles / kMinCyclesAPiece, 1.0, static_cast<double>(threads)));
}

void split_among_threads(const View& output, const ops::AxisMap& map, const ops::Work& work, BoxSpan box,
                         CyclesOf cycles_of, int threads, Launch& launch, Pool<Interval>& intervals) {
  threads = piece_goal(output, map, work, box, cycles_of, useful_threads(work, threads));
  launch.piece_count = 1;
  if (threads == 1) {
    launch.pieces = intervals.copy(box);
    return;
  }
  const SmallVector<Cut> cuts = choose_cuts(output, map, work, box, threads);
  if (cuts.size() == 1 && cuts[0].parts == threads) {
    launch.pieces = taper(cuts[0], box, work.cycles, cycles_of, intervals);
    if (!launch.pieces.empty()) {
      launch.piece_count = std::ssize(launch.pieces) / std::ssize(box);
      return;
    }
  }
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
