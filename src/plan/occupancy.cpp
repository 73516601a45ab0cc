#include "plan/occupancy.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace lamina::plan {
namespace {

/// Adds a range to some that are in order and do not touch. They stay few, since offsets recur.
void merge_into(std::vector<Interval>& ranges, Interval added) {
  const auto first = std::partition_point(ranges.begin(), ranges.end(),
                                          [&](Interval range) { return range.end < added.begin; });
  auto last = first;
  for (; last != ranges.end() && last->begin <= added.end; ++last)
    added = {std::min(added.begin, last->begin), std::max(added.end, last->end)};
  if (first == last) {
    ranges.insert(first, added);
  } else {
    *first = added;
    ranges.erase(first + 1, last);
  }
}

/// Calls `visit(a, b)` for the buffers that are in use together, until it returns false.
template <class Visit>
bool all_pairs(std::span<const Buffer> buffers, std::span<const BufferIndex> by_time, Visit visit) {
  for (size_t i = 0; i < by_time.size(); ++i) {
    const std::int32_t last = buffers[by_time[i]].last;
    for (size_t j = i + 1; j < by_time.size() && buffers[by_time[j]].first <= last; ++j) {
      if (!visit(by_time[i], by_time[j])) return false;
    }
  }
  return true;
}

int64_t step_count(std::span<const Buffer> buffers) {
  int64_t count = 1;
  for (const Buffer& buffer : buffers) count = std::max<int64_t>(count, buffer.last + 1);
  return count;
}

}  // namespace

bool PairwiseOccupancy::suits(std::span<const Buffer> buffers, std::span<const BufferIndex> by_time) {
  constexpr size_t kMostPairsEach = 64;
  size_t left = kMostPairsEach * buffers.size();
  return all_pairs(buffers, by_time, [&](BufferIndex, BufferIndex) { return --left > 0; });
}

PairwiseOccupancy::PairwiseOccupancy(std::span<const Buffer> buffers, std::span<const BufferIndex> by_time)
    : starts_(buffers.size() + 1), places_(buffers.size()) {
  all_pairs(buffers, by_time, [&](BufferIndex a, BufferIndex b) {
    ++starts_[a];
    ++starts_[b];
    return true;
  });
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  others_.resize(starts_.back());
  all_pairs(buffers, by_time, [&](BufferIndex a, BufferIndex b) {
    others_[--starts_[a]] = b;
    others_[--starts_[b]] = a;
    return true;
  });
}

void PairwiseOccupancy::clear() { std::fill(places_.begin(), places_.end(), Interval()); }

std::span<const Interval> PairwiseOccupancy::taken_during(BufferIndex buffer) {
  taken_.clear();
  for (size_t at = starts_[buffer]; at < starts_[buffer + 1]; ++at) {
    if (const Interval place = places_[others_[at]]; !place.empty()) merge_into(taken_, place);
  }
  return taken_;
}

TreeOccupancy::TreeOccupancy(std::span<const Buffer> buffers)
    : buffers_(buffers),
      steps_(static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(step_count(buffers))))),
      nodes_(static_cast<size_t>(2 * steps_)) {}

template <class Visit>
void TreeOccupancy::descend(const Buffer& buffer, size_t node, Interval steps, const Visit& visit) {
  if (buffer.last < steps.begin || buffer.first >= steps.end) return;
  const bool is_covered = buffer.first <= steps.begin && steps.end - 1 <= buffer.last;
  visit(nodes_[node], is_covered);
  if (is_covered) return;
  const int64_t middle = steps.begin + steps.size() / 2;
  descend(buffer, 2 * node, {steps.begin, middle}, visit);
  descend(buffer, 2 * node + 1, {middle, steps.end}, visit);
}

void TreeOccupancy::clear() { std::fill(nodes_.begin(), nodes_.end(), Node()); }

void TreeOccupancy::add(BufferIndex buffer, Interval place) {
  if (place.empty()) return;
  descend(buffers_[buffer], 1, {0, steps_}, [&](Node& node, bool is_covered) {
    merge_into(node.within, place);
    if (is_covered) merge_into(node.throughout, place);
  });
}

std::span<const Interval> TreeOccupancy::taken_during(BufferIndex buffer) {
  taken_.clear();
  descend(buffers_[buffer], 1, {0, steps_}, [&](const Node& node, bool is_covered) {
    const std::vector<Interval>& ranges = is_covered ? node.within : node.throughout;
    taken_.insert(taken_.end(), ranges.begin(), ranges.end());
  });
  std::sort(taken_.begin(), taken_.end(), [](Interval a, Interval b) { return a.begin < b.begin; });
  return taken_;
}

}  // namespace lamina::plan
