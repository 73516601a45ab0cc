#include "plan/scheduler.h"

#include <list>
#include <utility>

#include "plan/cost.h"
#include "plan/join.h"
#include "plan/recompute.h"
#include "plan/sampling.h"
#include "plan/search.h"

namespace lamina::plan {
namespace {

/// An arena this small stays in the cache, so tiles could win nothing.
constexpr int64_t kSmallArena = int64_t{16} << 20;
/// When a plan already fits, the search for a quicker one may take this share of the call's time, or this
/// share of the time that the call would wait for main memory.
constexpr double kSearchShare = 0.01;
constexpr double kSearchShareOfWaiting = 0.1;
/// The cost model cannot tell plans apart whose times are within this ratio.
constexpr double kAboutEqual = 1.04;
constexpr double kComfortable = 1.1;

/// The search widens in rounds. Each allows a group to lose this many times the untiled time.
constexpr std::array<double, 4> kExcess = {0.01, 0.25, 3, 40};
constexpr size_t kModerateRound = 1;
/// In the last round, a small model may also lose this much, however short its untiled time.
constexpr double kExcessCycles = 0.1 * cost::kCyclesASecond;
/// After the moderate round, tensors above these shares of the largest may be computed again.
constexpr std::array<double, 5> kRecomputedShares = {0.7, 0.35, 0.17, 0.04, 0.002};

/// A schedule with more launches is first judged by a sample of its tiles.
constexpr double kManyLaunches = 20'000;

/// A sequence, perhaps inside a loop over the batch, and the search for the groups within.
struct Variant {
  std::shared_ptr<const Sequence> sequence;
  std::optional<Group> batch_loop;
  double repeats;
  bool tiles_inside;
  Search search;
};

struct Choice {
  const Variant* variant;
  Search::Solution solution;
  double cycles() const { return variant->repeats * solution.cycles; }
};

/// A loop over the first axis of the largest input, one index at a time, if an output seems to have that
/// axis.
std::optional<Group> batch_loop_of(const Sequence& sequence) {
  const Flow& flow = sequence.flow;
  const auto elements = [&](TensorId id) {
    return id != kNone && sequence.needed.has(id) ? volume(sequence.needed[id]) : 0;
  };
  TensorId input = kNone;
  TensorId output = kNone;
  for (const TensorId id : flow.inputs) input = elements(id) > elements(input) ? id : input;
  for (const Flow::Output& port : flow.outputs)
    output = elements(port.tensor) > elements(output) ? port.tensor : output;
  if (elements(input) <= 1 || output == kNone || sequence.needed[input][0].size() == 1) return std::nullopt;
  const int64_t batch = sequence.needed[input][0].size();
  const BoxSpan box = sequence.needed[output];
  for (int axis = 0; axis < std::min<int>(2, static_cast<int>(box.size())); ++axis) {
    if (box[axis].size() % batch != 0) continue;
    Group group{.end = sequence.size(), .driver = output};
    group.loops.push_back({axis, box[axis].size() / batch,
                           std::make_shared<MovingAxes>(trace_axis(sequence, sequence.needed, group, axis))});
    return group;
  }
  return std::nullopt;
}

/// A schedule whose storage may rest on a sample of its tiles.
struct Candidate {
  Schedule schedule;
  Coverage coverage = Coverage::all;
  int64_t bytes() const { return schedule.storage.arena_bytes; }
};

class Scheduler {
 public:
  Scheduler(const compile::Segment& segment, const Request& request, const Limits& limits, Schedule untiled)
      : segment_(segment), request_(request), limits_(limits), untiled_(std::move(untiled)) {
    add_variants(untiled_.sequence);
    untiled_cycles_ = std::max(variants_.front().search.untiled_cycles(), 1.0);
  }

  std::variant<Schedule, Shortfall> choose() {
    if (untiled_.storage.arena_bytes <= limits_.bytes) return improve();
    if (std::optional<Candidate> found = search(Coverage::all)) return std::move(found->schedule);
    Schedule least = smallest();
    if (least.storage.arena_bytes <= limits_.bytes) return least;
    const Coverage coverage = is_too_long_to_walk(least) ? Coverage::sample : Coverage::all;
    const int64_t comfortable = least.slowdown <= kComfortable ? 0 : comfortable_bytes(coverage);
    const int64_t floor = least.storage.arena_bytes;
    return Shortfall{std::move(least), std::max(comfortable, floor)};
  }

 private:
  std::optional<Candidate> search(Coverage coverage) {
    // Looping over the batch often suffices, and needs no search.
    if (!is_worth_searching()) {
      if (std::optional<Candidate> found = fit(limits_.bytes, 1 + kExcess[kModerateRound], coverage))
        return found;
    }
    for (size_t round = 0; round < kExcess.size(); ++round) {
      explore(round, limits_.bytes);
      const double slowest = round + 1 < kExcess.size() ? 1 + kExcess[round] : INFINITY;
      if (std::optional<Candidate> found = fit(limits_.bytes, slowest, coverage)) return found;
    }
    return std::nullopt;
  }

  void add_variants(const std::shared_ptr<const Sequence>& sequence) {
    const bool is_original = variants_.empty();
    Variant& whole = variants_.emplace_back(
        Variant{sequence, std::nullopt, 1, true, Search(*sequence, sequence->needed, limits_.threads)});
    std::optional<Group> loop = batch_loop_of(*sequence);
    if (!loop) return;
    const BoxSpan range = sequence->needed[loop->driver];
    const int axis = loop->loops[0].axis;
    const int64_t item = loop->loops[0].step;
    const int64_t batch = range[axis].size() / item;
    for (int64_t items = 1; items < batch && (items == 1 || is_original); items += (items + 1) / 2) {
      const int64_t repeats = ceil_div(batch, items);
      Box tile(range);
      tile[axis].end = tile[axis].begin + (loop->loops[0].step = item * ceil_div(batch, repeats));
      Boxes boxes(sequence->flow);
      propagate_tile(*sequence, *loop, sequence->needed, tile, range, boxes);
      Search search(*sequence, std::move(boxes), limits_.threads);
      // An operator that mixes the items, or runs whole, makes each repeat do the work of all.
      if (items == 1 && search.flops() * static_cast<double>(batch) > 1.5 * whole.search.flops()) return;
      whole.tiles_inside = false;
      variants_.push_back({sequence, loop, static_cast<double>(repeats), items == 1, std::move(search)});
    }
  }

  /// Makes the next search that of a new Scheduler for this limit, but keeps what has been priced.
  void restart(int64_t bytes) {
    limits_.bytes = bytes;
    recomputes_ = false;
    for (Variant& variant : variants_) variant.search.restart();
  }

  bool is_in_use(const Variant& variant) const {
    return recomputes_ || variant.sequence == untiled_.sequence;
  }

  void add_recomputing_variants() {
    recomputes_ = true;
    if (std::exchange(has_recomputing_variants_, true)) return;
    int64_t largest = 0;
    for (const FlowTensor& tensor : untiled_.sequence->flow.tensors) {
      if (tensor.place == Place::arena) largest = std::max(largest, byte_size(tensor.dtype, tensor.shape));
    }
    size_t previous_tasks = 0;
    for (const double share : kRecomputedShares) {
      Flow flow = make_flow(segment_, request_);
      const auto bytes = std::max<int64_t>(1, static_cast<int64_t>(share * static_cast<double>(largest)));
      if (!recompute_large_tensors(flow, bytes) ||
          std::exchange(previous_tasks, flow.tasks.size()) == flow.tasks.size())
        continue;
      add_variants(std::make_shared<const Sequence>(std::move(flow)));
    }
  }

  bool is_worth_searching() const {
    const Variant& inner = *std::find_if(variants_.begin(), variants_.end(),
                                         [](const Variant& variant) { return variant.tiles_inside; });
    const double allowance = std::max(kSearchShare * untiled_cycles_,
                                      kSearchShareOfWaiting * inner.repeats * inner.search.waiting_cycles());
    return inner.search.waiting_cycles() > 0 && inner.search.quick_exploring_cycles() < allowance;
  }

  void explore(size_t round, int64_t bytes) {
    if (round > kModerateRound) add_recomputing_variants();
    const double excess =
        kExcess[round] * untiled_cycles_ + (round + 1 == kExcess.size() ? kExcessCycles : 0);
    for (Variant& variant : variants_) {
      const double recomputed = variant.repeats * variant.search.untiled_cycles() - untiled_cycles_;
      if (!variant.tiles_inside || !is_in_use(variant) ||
          (variant.sequence != untiled_.sequence && recomputed > excess))
        continue;
      variant.search.explore({bytes, excess / variant.repeats, !limits_.deterministic, round == 0},
                             limits_.interrupter);
    }
  }

  std::optional<Choice> quickest(int64_t bytes) const {
    std::optional<Choice> best;
    for (const Variant& variant : variants_) {
      if (!is_in_use(variant)) continue;
      std::optional<Search::Solution> solution = variant.search.solve(bytes);
      if (!solution) continue;
      Choice choice{&variant, *std::move(solution)};
      if (!best || choice.cycles() < best->cycles()) best = std::move(choice);
    }
    return best;
  }

  /// The quickest choice, or an about equally quick one that takes far less memory.
  std::optional<Choice> preferred(int64_t bytes) const {
    std::optional<Choice> best = quickest(bytes);
    const double enough =
        best ? std::min(kAboutEqual * best->cycles(), std::max(best->cycles(), untiled_cycles_)) : 0;
    for (bytes = std::min(bytes, untiled_.storage.arena_bytes) / 2; best && bytes >= kSmallArena;
         bytes /= 2) {
      std::optional<Choice> smaller = quickest(bytes);
      if (!smaller || smaller->cycles() > enough) break;
      best = std::move(smaller);
    }
    return best;
  }

  Candidate realize(Choice choice) const {
    const Variant& variant = *choice.variant;
    Schedule schedule{
        variant.sequence, {.end = variant.sequence->size()}, {}, choice.cycles() / untiled_cycles_};
    Group* inner =
        variant.batch_loop ? &schedule.root.children.emplace_back(*variant.batch_loop) : &schedule.root;
    inner->children = std::move(choice.solution.groups);
    const Coverage coverage =
        variant.repeats * choice.solution.launches > kManyLaunches ? Coverage::sample : Coverage::all;
    schedule.storage =
        lay_out(*schedule.sequence, schedule.root, limits_.threads, coverage, limits_.interrupter);
    return {std::move(schedule), coverage};
  }

  /// Makes the storage rest on at least that much of the schedule.
  void cover(Candidate& candidate, Coverage coverage) const {
    if (coverage == Coverage::sample || std::exchange(candidate.coverage, coverage) == coverage) return;
    Schedule& schedule = candidate.schedule;
    schedule.storage =
        lay_out(*schedule.sequence, schedule.root, limits_.threads, coverage, limits_.interrupter);
  }

  /// The search's sizes are estimates, so it aims lower each time that the real layout is too large.
  std::optional<Candidate> fit(int64_t bytes, double slowest, Coverage coverage = Coverage::all) const {
    constexpr int kTries = 8;
    int64_t aim = bytes;
    for (int attempt = 0; attempt < kTries; ++attempt) {
      std::optional<Choice> choice = preferred(aim);
      if (!choice || choice->cycles() > slowest * untiled_cycles_) break;
      const int64_t estimate = choice->solution.bytes;
      Candidate candidate = realize(*std::move(choice));
      if (candidate.bytes() <= bytes) cover(candidate, coverage);
      if (candidate.bytes() <= bytes) return candidate;
      const double ratio = static_cast<double>(bytes) / static_cast<double>(candidate.bytes());
      aim =
          std::min(estimate - 1, static_cast<int64_t>(static_cast<double>(estimate) * std::max(ratio, 0.8)));
    }
    return std::nullopt;
  }

  Schedule improve() {
    const int64_t bytes = untiled_.storage.arena_bytes;
    if (is_worth_searching()) explore(0, bytes);
    std::optional<Candidate> found = fit(bytes, 1);
    return std::move(found ? found->schedule : untiled_);
  }

  int64_t estimated_floor() const {
    int64_t floor = INT64_MAX;
    for (const Variant& variant : variants_) floor = std::min(floor, variant.search.floor());
    return floor;
  }

  /// It does not depend on the limit, so a limit of its size is sure to be met.
  Schedule smallest() {
    // The smallest schedules have millions of tiles. If samples tell the truth, only the winner's are all
    // walked.
    Candidate least = smallest_by(Coverage::sample);
    const int64_t guess = least.bytes();
    if (guess > limits_.bytes && is_too_long_to_walk(least.schedule)) return std::move(least.schedule);
    cover(least, Coverage::all);
    return least.bytes() == guess ? std::move(least.schedule) : smallest_by(Coverage::all).schedule;
  }

  Candidate smallest_by(Coverage coverage) {
    for (int64_t bytes = limits_.bytes; estimated_floor() > bytes;) {
      bytes = std::min(std::max(checked_mul(bytes, 4), int64_t{1} << 16), estimated_floor());
      explore(kExcess.size() - 1, bytes);
    }
    Candidate least{untiled_};
    const auto try_aim = [&](int64_t aim) {
      Candidate candidate = realize(*quickest(aim));
      if (candidate.bytes() < least.bytes()) cover(candidate, coverage);
      if (candidate.bytes() < least.bytes()) least = std::move(candidate);
    };
    const int64_t floor = estimated_floor();
    try_aim(floor);
    // An estimate rests on one tile, and others may need far more. Then a larger aim can give a smaller plan.
    const auto next = [](int64_t aim) { return aim + aim / 4 + 1; };
    if (next(floor) < least.bytes()) explore(kExcess.size() - 1, least.bytes());
    for (int64_t aim = next(floor); aim < least.bytes(); aim = next(aim)) try_aim(aim);

    // End where a call with one byte less would find nothing.
    for (Scheduler lower(segment_, request_, limits_, untiled_); least.bytes() > 0;) {
      lower.restart(least.bytes() - 1);
      std::optional<Candidate> smaller = lower.search(coverage);
      if (!smaller) break;
      least = *std::move(smaller);
    }
    return least;
  }

  int64_t comfortable_bytes(Coverage coverage) {
    int64_t high = untiled_.storage.arena_bytes;
    explore(kModerateRound, high);
    for (int64_t low = estimated_floor(); high - low > high / 32 + 1;) {
      const int64_t middle = low + (high - low) / 2;
      (fit(middle, kComfortable, coverage) ? high : low) = middle;
    }
    return high;
  }

  const compile::Segment& segment_;
  const Request& request_;
  Limits limits_;
  Schedule untiled_;
  double untiled_cycles_ = 1;
  std::list<Variant> variants_;
  bool has_recomputing_variants_ = false;
  bool recomputes_ = false;  ///< The search has come to the rounds that use them.
};

}  // namespace

std::variant<Schedule, Shortfall> choose_schedule(const compile::Segment& segment, const Request& request,
                                                  const Limits& limits) {
  Schedule untiled{std::make_shared<const Sequence>(make_flow(segment, request))};
  untiled.root.end = untiled.sequence->size();
  untiled.storage = lay_out(*untiled.sequence, untiled.root, limits.threads);
  std::variant<Schedule, Shortfall> choice =
      untiled.storage.arena_bytes <= std::min(limits.bytes, kSmallArena)
          ? std::move(untiled)
          : Scheduler(segment, request, limits, std::move(untiled)).choose();
  if (auto* schedule = std::get_if<Schedule>(&choice)) compute_parts_in_place(*schedule, limits.bytes);
  return choice;
}

}  // namespace lamina::plan
