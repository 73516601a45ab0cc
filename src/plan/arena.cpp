#include "plan/arena.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/box.h"
#include "base/memory.h"

namespace lamina::plan {
namespace {

using Index = std::int32_t;

int64_t padded(const Buffer& buffer) { return round_up(buffer.bytes, kAlignment); }

std::vector<Index> in_time_order(std::span<const Buffer> buffers) {
  std::vector<Index> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  const auto is_earlier = [&](Index a, Index b) { return buffers[a].first < buffers[b].first; };
  if (!std::is_sorted(order.begin(), order.end(), is_earlier))
    std::stable_sort(order.begin(), order.end(), is_earlier);
  return order;
}

/// For each buffer, those in use with it.
class Conflicts {
 public:
  Conflicts(std::span<const Buffer> buffers, std::span<const Index> by_time) : starts_(buffers.size() + 1) {
    const auto for_each_pair = [&](auto visit) {
      for (size_t i = 0; i < by_time.size(); ++i) {
        const Index last = buffers[by_time[i]].last;
        for (size_t j = i + 1; j < by_time.size() && buffers[by_time[j]].first <= last; ++j) {
          visit(by_time[i], by_time[j]);
          visit(by_time[j], by_time[i]);
        }
      }
    };
    for_each_pair([&](Index a, Index) { ++starts_[a]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    others_.resize(starts_.back());
    for_each_pair([&](Index a, Index b) { others_[--starts_[a]] = b; });
  }

  std::span<const Index> of(Index buffer) const {
    return {others_.data() + starts_[buffer], others_.data() + starts_[buffer + 1]};
  }

 private:
  std::vector<size_t> starts_;
  std::vector<Index> others_;
};

/// Adds a range to some that are in order and do not touch. They stay few, since offsets recur.
void merge_into(std::vector<Interval>& ranges, Interval added) {
  auto first = ranges.begin();
  while (first != ranges.end() && first->end < added.begin) ++first;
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

/// Puts each buffer in turn into the tightest gap that the earlier ones leave.
int64_t place_in_order(std::span<const Buffer> buffers, const Conflicts& conflicts,
                       std::span<const Index> order, std::vector<Interval>& places) {
  places.assign(buffers.size(), {});
  std::vector<Interval> taken;
  int64_t size = 0;
  for (const Index index : order) {
    taken.clear();
    for (const Index other : conflicts.of(index)) {
      if (!places[other].empty()) merge_into(taken, places[other]);
    }
    const int64_t bytes = padded(buffers[index]);
    int64_t offset = taken.empty() ? 0 : taken.back().end;
    int64_t top = 0;
    int64_t tightest = INT64_MAX;
    for (const auto& [begin, end] : taken) {
      if (begin - top >= bytes && begin - top < tightest) {
        tightest = begin - top;
        offset = top;
      }
      top = end;
    }
    places[index] = {offset, checked_add(offset, bytes)};
    size = std::max(size, places[index].end);
  }
  return size;
}

/// By step.
std::vector<int64_t> live_bytes(std::span<const Buffer> buffers) {
  Index steps = 1;
  for (const Buffer& buffer : buffers) steps = std::max(steps, buffer.last + 2);
  std::vector<int64_t> change(static_cast<size_t>(steps));
  for (const Buffer& buffer : buffers) {
    change[buffer.first] = checked_add(change[buffer.first], padded(buffer));
    change[buffer.last + 1] = checked_add(change[buffer.last + 1], -padded(buffer));
  }
  std::partial_sum(change.begin(), change.end(), change.begin(), checked_add);
  return change;
}

}  // namespace

int64_t peak_bytes(std::span<const Buffer> buffers) {
  const std::vector<int64_t> live = live_bytes(buffers);
  return *std::max_element(live.begin(), live.end());
}

std::int32_t peak_step(std::span<const Buffer> buffers) {
  const std::vector<int64_t> live = live_bytes(buffers);
  return static_cast<std::int32_t>(std::max_element(live.begin(), live.end()) - live.begin());
}

int64_t place_buffers(std::span<Buffer> buffers) {
  constexpr int kMaxRounds = 24;
  constexpr int64_t kNegligibleBytes = 64 << 10;
  const int64_t peak = peak_bytes(buffers);
  std::vector<Index> order = in_time_order(buffers);
  const Conflicts conflicts(buffers, order);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return buffers[a].bytes > buffers[b].bytes; });

  // Largest first is usually tight. Where it is not, the buffers that stick out go first next time.
  int64_t best = INT64_MAX;
  std::vector<Interval> places;
  for (int round = 0; round < kMaxRounds; ++round) {
    const int64_t size = place_in_order(buffers, conflicts, order, places);
    if (size < best) {
      best = size;
      for (size_t index = 0; index < buffers.size(); ++index) buffers[index].offset = places[index].begin;
    }
    if (best - peak <= std::max(peak / 32, kNegligibleBytes)) break;
    std::stable_partition(order.begin(), order.end(),
                          [&](Index index) { return places[index].end > peak + peak / 32; });
  }
  return best;
}

}  // namespace lamina::plan
