#include "plan/search.h"

#include "base/memory.h"
#include "plan/cost.h"
#include "plan/storage.h"
#include "plan/tilings.h"

namespace lamina::plan {
namespace {

/// In a sequence of n kernels, any group may hold this many over n of them, and at least the next number.
constexpr int64_t kReachTimesKernels = int64_t{1} << 17;
constexpr Position kLeastReach = 64;
constexpr Position kLongestGroup = 4096;
/// Measured: the cycles that `explore` spends for each end of a group and each kernel that it could hold.
constexpr double kExploringCycles = 20'000;
/// A quick search cuts the largest tensor into no finer tiles than this many to the cache.
constexpr double kQuickTilesInCache = 8;

double bytes_in(const FlowTensor& tensor, BoxSpan box) {
  int64_t bytes = size_of(tensor.dtype);
  for (const Interval range : box) bytes = checked_mul(bytes, range.size());
  return static_cast<double>(bytes);
}

int64_t scratch_of(const ops::Work& work, int threads) {
  return round_up(work.scratch_bytes, kAlignment) * (useful_threads(work, threads) > 1 ? threads : 1);
}

/// The weights that a launch reads. One that computes a part of its columns reads a part of its packed form,
/// and one that computes a part of its rows reads it all; only the second is what tiles make worse.
double weight_bytes(const Flow& flow, const Task& task, BoxSpan box) {
  auto bytes = static_cast<double>(task.packed_bytes);
  const View& output = task.operands.outputs[0];
  for (int axis = 0; bytes > 0 && axis < output.rank(); ++axis) {
    if (output.strides[axis] == 1)
      bytes *= static_cast<double>(box[axis].size()) / static_cast<double>(output.shape[axis]);
  }
  LocalBox needed;
  for (size_t index = 0; index < task.inputs.size(); ++index) {
    if (task.inputs[index] == kNone) continue;
    const FlowTensor& root = flow.tensors[flow.tensors[task.inputs[index]].root];
    if (root.place == Place::constant && root_region(flow, task, index, box, needed)) {
      bytes += std::min(bytes_in(root, needed), bytes_in(root, box));  // A lookup reads little of its table.
    }
  }
  return bytes;
}

/// Whether each output element comes from the same place of each input, so a cut before it gains nothing.
bool is_pointwise(const Task& task) {
  for (size_t index = 0; index < task.inputs.size(); ++index) {
    const std::span<const ops::AxisUse> uses = task.map->input(index);
    for (size_t axis = 0; axis < uses.size(); ++axis) {
      if (uses[axis].kind != ops::AxisUse::Kind::same && task.operands.inputs[index].shape[axis] > 1)
        return false;
    }
  }
  return task.packed_bytes == 0;
}

}  // namespace

/// Extends one tiled group backwards, kernel by kernel, and keeps its price up to date.
class Search::Pricer {
 public:
  explicit Pricer(const Search& search)
      : search_(search),
        sequence_(search.sequence_),
        flow_(sequence_.flow),
        boxes_(flow_),
        reads_(flow_.tensors.size()) {}

  void start(const Group& group) {
    group_ = &group;
    range_ = *driver_range(sequence_, group, search_.boxes_);
    tile_ = range_;
    tiles_ = 1;
    for (const Loop& loop : group.loops) {
      const Interval all = range_[loop.axis];
      const int64_t begin = all.begin + (ceil_div(all.size(), loop.step) - 1) / 2 * loop.step;
      tile_[loop.axis] = {begin, std::min(begin + loop.step, all.end)};
      tiles_ *= static_cast<double>(all.size()) / static_cast<double>(loop.step);
    }
    const Loop& last = group.loops.back();
    strips_ = tiles_ * static_cast<double>(last.step) / static_cast<double>(range_[last.axis].size());
    for (const TensorId id : touched_) reads_[id] = {};
    touched_.clear();
    boxes_.clear();
    live_.clear();
    stored_ = search_.bytes_across_[group.end];
    kept_ = peak_ = 0;
    cycles_ = weights_ = weights_read_ = 0;
  }

  void extend(Position position) {
    live_.push_back(0);
    const Task& task = sequence_.task(position);
    if (position == group_->tiled_end()) {
      seed_reduction(sequence_, *group_, tile_, boxes_);
      const ops::Part part{tile_, 0, false};
      add_launch(position, reduced_box(task, tile_, search_.boxes_[task.outputs[0]]), &part);
      const TensorId root = flow_.tensors[group_->driver].root;
      if (boxes_.has(root)) add_read(root, boxes_[root]);
    } else if (seed(task)) {
      const LocalBox box = computed_box(task.outputs[0]);
      for (const TensorId id : task.outputs) {
        if (id != kNone) add_output(id, position, id == task.outputs[0] ? BoxSpan(box) : boxes_[id]);
      }
      add_launch(position, box, nullptr);
      sequence_.for_each_input(task, [&](size_t index, TensorId root) {
        if (flow_.tensors[root].place == Place::constant || !root_region(flow_, task, index, box, needed_))
          return;
        boxes_.include(root, needed_);
        add_read(root, needed_);
      });
    }
  }

  /// What the tiles themselves take. Unlike `bytes`, it only grows.
  int64_t tile_bytes() const { return kept_ + peak_; }
  int64_t bytes() const { return stored_ + tile_bytes(); }
  double cycles() const {
    const double reread = weights_ > 2 * cost::kCacheBytes ? weights_read_ : weights_;
    return cycles_ + cost::far_traffic(reread, search_.threads_);
  }

 private:
  struct Reads {
    bool any = false;
    double far_cycles = 0;
  };

  bool seed(const Task& task) {
    seed_outputs(sequence_, *group_, task, search_.boxes_, tile_, range_, boxes_);
    if (settle_outputs(task, boxes_)) return true;
    // Other tiles need what this one does not, so price the first tile's share.
    const TensorId id = task.outputs[0];
    if (!search_.boxes_.has(id)) return false;
    Box first = range_;
    for (const Loop& loop : group_->loops)
      first[loop.axis].end = first[loop.axis].begin + tile_[loop.axis].size();
    if (!share_of(*group_, id, search_.boxes_[id], first, range_, needed_))
      needed_.assign(search_.boxes_[id]);
    boxes_.include(id, needed_);
    return settle_outputs(task, boxes_);
  }

  /// In a sliding group, a step computes only its last rows.
  LocalBox computed_box(TensorId id) const {
    LocalBox box(boxes_[id]);
    const Loop& loop = group_->loops.back();
    const int axis = (*loop.moving)[id];
    if (!group_->slides || axis == kNone || sequence_.task(sequence_.made_at[id]).map->is_whole(axis))
      return box;
    const int64_t rows = ceil_div(loop.step * search_.boxes_[id][axis].size(), range_[loop.axis].size());
    box[axis].begin = std::max(box[axis].begin, box[axis].end - rows);
    return box;
  }

  /// A kernel with less than a row to compute on each step runs on fewer of them.
  double launches(Position position, BoxSpan box) const {
    const TensorId id = sequence_.task(position).outputs[0];
    const Loop& loop = group_->loops.back();
    if (!group_->slides || position == group_->tiled_end()) return tiles_;
    const int axis = (*loop.moving)[id];
    return axis == kNone ? strips_
                         : strips_ * static_cast<double>(search_.boxes_[id][axis].size()) /
                               static_cast<double>(box[axis].size());
  }

  void occupy(Position first, Position last, int64_t bytes) {
    for (Position at = first; at <= last; ++at) peak_ = std::max(peak_, live_[group_->end - 1 - at] += bytes);
  }

  void add_launch(Position position, BoxSpan box, const ops::Part* part) {
    const Task& task = sequence_.task(position);
    const ops::Work work = work_of(task, box, part);
    const double weights = weight_bytes(flow_, task, box);
    launches_ = launches(position, box);
    cycles_ += launches_ *
               cost::launch(work, weights + bytes_in(flow_.tensors[task.outputs[0]], box), search_.threads_);
    weights_ += search_.untiled_weights_[position];
    weights_read_ += launches_ * weights;
    occupy(position, position, scratch_of(work, search_.threads_));
  }

  /// Until its producer joins the group, an input is stored whole.
  void add_read(TensorId root, BoxSpan box) {
    const double bytes = launches_ * bytes_in(flow_.tensors[root], box);
    const double far_cycles = search_.is_far(root) ? cost::far_traffic(bytes, search_.threads_) : 0;
    cycles_ += cost::near_traffic(bytes, search_.threads_) + far_cycles;
    Reads& reads = reads_[root];
    reads.far_cycles += far_cycles;
    if (reads.any) return;
    reads.any = true;
    touched_.push_back(root);
    if (sequence_.last_read[root] < group_->end) stored_ += search_.stored_bytes_[root];
  }

  void add_output(TensorId id, Position position, BoxSpan computed) {
    const Position last = sequence_.last_read[id];
    const bool is_local = last < group_->end;
    const int64_t held = sequence_.bytes_for(id, boxes_[id]);
    const double count = launches(position, computed);
    const double written = count * bytes_in(flow_.tensors[id], computed);
    const bool is_far = is_local ? static_cast<double>(held) > cost::kCacheBytes : search_.is_far(id);
    if (is_far) cycles_ += cost::far_traffic(written, search_.threads_);
    if (!is_local) return;
    if (!is_far) cycles_ -= reads_[id].far_cycles;
    if (reads_[id].any) stored_ -= search_.stored_bytes_[id];

    const int64_t fresh = sequence_.bytes_for(id, computed);
    if (group_->slides && (held > fresh || (*group_->loops.back().moving)[id] == kNone)) {
      kept_ += held;
      cycles_ += 4 * cost::near_traffic(count * static_cast<double>(held - fresh), search_.threads_);
    } else {
      const bool is_overwritten = !group_->slides && last > position &&
                                  sequence_.overwritten_input(last) == id &&
                                  sequence_.last_read[sequence_.task(last).outputs[0]] < group_->end;
      occupy(position, is_overwritten ? last - 1 : last, held);
    }
  }

  const Search& search_;
  const Sequence& sequence_;
  const Flow& flow_;
  const Group* group_ = nullptr;
  Box range_;
  Box tile_;
  LocalBox needed_;
  Boxes boxes_;
  std::vector<Reads> reads_;  ///< By tensor.
  std::vector<TensorId> touched_;
  std::vector<int64_t> live_;  ///< By distance from the group's end.
  double tiles_ = 1;
  double strips_ = 1;
  double launches_ = 1;  ///< Of the kernel last added.
  int64_t stored_ = 0;
  int64_t kept_ = 0;
  int64_t peak_ = 0;
  double cycles_ = 0;
  double weights_ = 0;
  double weights_read_ = 0;
};

Search::Search(const Sequence& sequence, Boxes boxes, int threads)
    : sequence_(sequence),
      boxes_(std::move(boxes)),
      threads_(threads),
      stored_bytes_(sequence.flow.tensors.size()) {
  price_untiled();
  choose_cuts();
}

bool Search::is_far(TensorId id) const {
  const FlowTensor& tensor = sequence_.flow.tensors[id];
  return tensor.place != Place::arena || static_cast<double>(stored_bytes_[id]) > cost::kCacheBytes;
}

void Search::price_untiled() {
  const Flow& flow = sequence_.flow;
  const auto count = static_cast<size_t>(sequence_.size());
  bytes_across_.assign(count + 1, 0);
  untiled_bytes_.assign(count, 0);
  untiled_weights_.assign(count, 0);
  cycles_before_.assign(count + 1, 0);
  std::vector<int64_t> freed(count);
  LocalBox needed;
  for (Position position = 0; position < sequence_.size(); ++position) {
    const Task& task = sequence_.task(position);
    int64_t live = bytes_across_[position];
    double cycles = 0;
    if (boxes_.has(task.outputs[0])) {
      const BoxSpan box = boxes_[task.outputs[0]];
      const ops::Work work = work_of(task, box, nullptr);
      double bytes = untiled_weights_[position] = weight_bytes(flow, task, box);
      double far_bytes = bytes;
      const auto touch = [&](TensorId id, BoxSpan part) {
        bytes += bytes_in(flow.tensors[id], part);
        if (!is_far(id)) return;
        far_bytes += bytes_in(flow.tensors[id], part);
        if (stored_bytes_[id] > 0)
          waiting_cycles_ += cost::far_traffic(bytes_in(flow.tensors[id], part), threads_);
      };
      for (const TensorId id : task.outputs) {
        if (id == kNone) continue;
        live = checked_add(live, stored_bytes_[id] = sequence_.bytes_for(id, boxes_[id]));
        if (sequence_.last_read[id] != Sequence::kForever)
          freed[sequence_.last_read[id]] += stored_bytes_[id];
        touch(id, boxes_[id]);
      }
      sequence_.for_each_input(task, [&](size_t index, TensorId root) {
        if (flow.tensors[root].place != Place::constant && root_region(flow, task, index, box, needed))
          touch(root, needed);
      });
      const int64_t shared =
          sequence_.overwritten_input(position) != kNone ? stored_bytes_[task.outputs[0]] : 0;
      untiled_bytes_[position] = scratch_of(work, threads_) - shared;
      cycles = cost::launch(work, bytes, threads_) + cost::far_traffic(far_bytes, threads_);
      flops_ += work.flops + static_cast<double>(volume(box));
    }
    untiled_bytes_[position] += live;
    bytes_across_[position + 1] = live - freed[position];
    cycles_before_[position + 1] = cycles_before_[position] + cycles;
  }
}

void Search::choose_cuts() {
  const Position count = sequence_.size();
  is_cut_.assign(static_cast<size_t>(count) + 1, true);
  std::vector<std::vector<Option>>& options = menus_.emplace_back().options;
  options.resize(static_cast<size_t>(count) + 1);
  Position previous = 0;
  for (Position end = 1; end <= count; ++end) {
    if (end < count && is_pointwise(sequence_.task(end)) && bytes_across_[end + 1] <= bytes_across_[end] &&
        !can_reduce_in_parts(sequence_.task(end - 1))) {
      // The kernel before it must be the one that feeds it, or that one would be left without a group to end.
      bool is_fed = false;
      sequence_.for_each_input(sequence_.task(end),
                               [&](size_t, TensorId root) { is_fed |= sequence_.made_at[root] == end - 1; });
      is_cut_[end] = !is_fed;
    }
    if (!is_cut_[end]) continue;
    const int64_t bytes = *std::max_element(untiled_bytes_.begin() + previous, untiled_bytes_.begin() + end);
    options[end].push_back({previous, kNone, bytes, cycles_before_[end] - cycles_before_[previous]});
    previous = end;
  }
}

// Pricing every group of a long sequence would take quadratic time. But a long group may as well end at the
// narrowest cut nearby, so a cut reaches back in proportion to its distance from a narrower one. Those
// distances add up to about n log n.
Position Search::reach_of(Position end) const {
  constexpr Position kReachADistance = 16;
  const Position count = sequence_.size();
  const auto usual = static_cast<Position>(std::max<int64_t>(kReachTimesKernels / count, kLeastReach));
  if (end <= usual) return end;
  // A hash scatters the winners among equally narrow cuts.
  const auto width = [&](Position cut) {
    return std::pair(bytes_across_[cut], static_cast<std::uint32_t>(cut) * 2654435761U);
  };
  const auto is_narrower = [&](Position cut) {
    return cut > 0 && cut <= count && is_cut_[cut] && width(cut) < width(end);
  };
  Position distance = 1;
  while (distance * kReachADistance < kLongestGroup && !is_narrower(end - distance) &&
         !is_narrower(end + distance))
    ++distance;
  return std::min(end, std::max(usual, distance * kReachADistance));
}

bool Search::follows_large_tensor(Position position) const {
  constexpr Position kReach = 4;
  for (Position before = std::max(position - kReach, 0); before < position; ++before) {
    if (static_cast<double>(stored_bytes_[sequence_.task(before).outputs[0]]) > cost::kCacheBytes)
      return true;
  }
  return false;
}

double Search::quick_exploring_cycles() const {
  double cycles = 0;
  Position run = 0;
  for (Position end = 1; end <= sequence_.size(); ++end) {
    run = follows_large_tensor(end) ? run + 1 : 0;
    if (is_cut_[end]) cycles += kExploringCycles * std::min(run, 32);
  }
  return cycles;
}

void Search::offer(std::vector<Option>& rivals, const Option& option) {
  const auto beats = [](const Option& a, const Option& b) {
    return a.bytes <= b.bytes && a.cycles <= b.cycles;
  };
  if (std::any_of(rivals.begin(), rivals.end(), [&](const Option& rival) { return beats(rival, option); }))
    return;
  std::erase_if(rivals, [&](const Option& rival) { return beats(option, rival); });
  rivals.push_back(option);
}

void Search::explore(const Scope& scope, Interrupter interrupter) {
  const auto is_alike = [&](const Menu& menu) {
    return menu.scope.excess_cycles == scope.excess_cycles && menu.scope.is_quick == scope.is_quick &&
           menu.scope.splits_reductions == scope.splits_reductions;
  };
  const auto alike = std::find_if(menus_.begin() + 1, menus_.end(), is_alike);
  const auto index = static_cast<size_t>(alike - menus_.begin());
  if (alike == menus_.end()) {
    menus_.push_back(price(scope, interrupter));
  } else if (scope.is_quick ||
             alike->scope.bytes < scope.bytes) {  // A quick search suits its tiles to the bytes.
    *alike = price(scope, interrupter);
  }
  current_ = index;
}

Search::Menu Search::price(const Scope& scope, Interrupter interrupter) const {
  const int64_t bytes = scope.bytes;
  const Tilings tilings(sequence_, boxes_, scope.splits_reductions);
  Pricer pricer(*this);
  Menu menu{scope, menus_[0].options};
  std::vector<std::vector<Option>> by_length;
  double largest = 0;
  for (const int64_t stored : stored_bytes_) largest = std::max(largest, static_cast<double>(stored));
  const double room = std::clamp(static_cast<double>(bytes) / 2, 1.0, cost::kCacheBytes);
  const double useful_tiles = scope.is_quick ? kQuickTilesInCache * largest / room : INFINITY;
  for (Position end = 1; end <= sequence_.size(); ++end) {
    if (!is_cut_[end]) continue;
    if (bytes_across_[end] > bytes || (scope.is_quick && !follows_large_tensor(end))) continue;
    // With more tiles, the last kernel's launches alone would lose too much.
    const double most_tiles =
        (scope.excess_cycles + cycles_before_[end] - cycles_before_[end - 1]) / cost::kLaunchCycles;
    const Position earliest = end - reach_of(end);
    std::vector<Group> groups = tilings.ending_at(earliest, end, std::min(most_tiles, useful_tiles));
    for (std::int32_t tiling = 0; tiling < std::ssize(groups); ++tiling) {
      interrupter.tick();
      pricer.start(groups[tiling]);
      for (Position begin = end - 1; begin >= earliest; --begin) {
        pricer.extend(begin);
        const double excess = pricer.cycles() - (cycles_before_[end] - cycles_before_[begin]);
        if (bytes_across_[end] + pricer.tile_bytes() > bytes || excess > scope.excess_cycles) break;
        if (!is_cut_[begin]) continue;
        if (std::ssize(by_length) <= end - begin) by_length.resize(end - begin + 1);
        if (pricer.bytes() <= bytes)
          offer(by_length[end - begin], {begin, tiling, pricer.bytes(), pricer.cycles()});
        if (scope.is_quick && !follows_large_tensor(begin + 1) && !follows_large_tensor(begin)) break;
      }
    }
    menu.take(end, by_length, groups);
  }
  return menu;
}

void Search::Menu::take(Position end, std::span<std::vector<Option>> offered, std::span<Group> groups) {
  std::vector<std::int32_t> kept_at(groups.size(), kNone);
  for (std::vector<Option>& rivals : offered) {
    for (Option option : rivals) {
      std::int32_t& index = kept_at[option.tiling];
      if (index == kNone) {
        index = static_cast<std::int32_t>(tilings.size());
        tilings.push_back(std::move(groups[option.tiling]));
      }
      option.tiling = index;
      options[end].push_back(option);
    }
    rivals.clear();
  }
}

std::optional<Search::Solution> Search::solve(int64_t bytes) const {
  const Menu& menu = menus_[current_];
  std::vector<double> best(menu.options.size(), INFINITY);
  std::vector<const Option*> chosen(menu.options.size());
  best[0] = 0;
  for (size_t end = 1; end < menu.options.size(); ++end) {
    for (const Option& option : menu.options[end]) {
      if (option.bytes > bytes || best[option.begin] + option.cycles >= best[end]) continue;
      best[end] = best[option.begin] + option.cycles;
      chosen[end] = &option;
    }
  }
  if (std::isinf(best.back())) return std::nullopt;
  Solution solution{{}, best.back()};
  for (Position end = sequence_.size(); end > 0; end = chosen[end]->begin) {
    solution.bytes = std::max(solution.bytes, chosen[end]->bytes);
    if (chosen[end]->tiling == kNone) continue;
    solution.groups.push_back(menu.tilings[chosen[end]->tiling]);
    Group& group = solution.groups.back();
    group.begin = chosen[end]->begin;
    const Box range = *driver_range(sequence_, group, boxes_);
    double launches = end - group.begin;
    for (const Loop& loop : group.loops)
      launches *= static_cast<double>(ceil_div(range[loop.axis].size(), loop.step));
    solution.launches += launches;
  }
  std::reverse(solution.groups.begin(), solution.groups.end());
  return solution;
}

int64_t Search::floor() const {
  const Menu& menu = menus_[current_];
  std::vector<int64_t> least(menu.options.size(), INT64_MAX);
  least[0] = 0;
  for (size_t end = 1; end < menu.options.size(); ++end) {
    for (const Option& option : menu.options[end])
      least[end] = std::min(least[end], std::max(least[option.begin], option.bytes));
  }
  return least.back();
}

}  // namespace lamina::plan
