#include "plan/arena.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/memory.h"
#include "plan/occupancy.h"

namespace lamina::plan {
namespace {

int64_t padded(const Buffer& buffer) { return round_up(buffer.bytes, kAlignment); }

std::vector<BufferIndex> in_time_order(std::span<const Buffer> buffers) {
  std::vector<BufferIndex> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  const auto is_earlier = [&](BufferIndex a, BufferIndex b) { return buffers[a].first < buffers[b].first; };
  if (!std::is_sorted(order.begin(), order.end(), is_earlier))
    std::stable_sort(order.begin(), order.end(), is_earlier);
  return order;
}

/// The start of the tightest gap that has room, or else the top of all that is taken.
int64_t best_offset(std::span<const Interval> taken, int64_t bytes) {
  int64_t offset = 0;
  int64_t top = 0;
  int64_t tightest = INT64_MAX;
  for (const auto& [begin, end] : taken) {
    if (begin - top >= bytes && begin - top < tightest) {
      tightest = begin - top;
      offset = top;
    }
    top = std::max(top, end);
  }
  return tightest == INT64_MAX ? top : offset;
}

/// By step.
std::vector<int64_t> live_bytes(std::span<const Buffer> buffers) {
  std::int32_t steps = 1;
  for (const Buffer& buffer : buffers) steps = std::max(steps, buffer.last + 2);
  std::vector<int64_t> change(static_cast<size_t>(steps));
  for (const Buffer& buffer : buffers) {
    change[buffer.first] = checked_add(change[buffer.first], padded(buffer));
    change[buffer.last + 1] = checked_add(change[buffer.last + 1], -padded(buffer));
  }
  std::partial_sum(change.begin(), change.end(), change.begin(), checked_add);
  return change;
}

template <class Occupancy>
int64_t place_with(Occupancy occupancy, std::span<Buffer> buffers, std::vector<BufferIndex>& order) {
  constexpr int kMaxRounds = 24;
  constexpr int64_t kNegligibleBytes = 64 << 10;
  const int64_t peak = peak_bytes(buffers);
  std::stable_sort(order.begin(), order.end(),
                   [&](BufferIndex a, BufferIndex b) { return buffers[a].bytes > buffers[b].bytes; });

  // Largest first is usually tight. Where it is not, the buffers that stick out go first next time.
  int64_t best = INT64_MAX;
  std::vector<Interval> places(buffers.size());
  for (int round = 0; round < kMaxRounds; ++round) {
    int64_t size = 0;
    for (const BufferIndex index : order) {
      const int64_t bytes = padded(buffers[index]);
      const int64_t offset = best_offset(occupancy.taken_during(index), bytes);
      occupancy.add(index, places[index] = {offset, checked_add(offset, bytes)});
      size = std::max(size, places[index].end);
    }
    if (size < best) {
      best = size;
      for (size_t index = 0; index < buffers.size(); ++index) buffers[index].offset = places[index].begin;
    }
    if (best - peak <= std::max(peak / 32, kNegligibleBytes)) break;
    std::stable_partition(order.begin(), order.end(),
                          [&](BufferIndex index) { return places[index].end > peak + peak / 32; });
    occupancy.clear();
  }
  return best;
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
  std::vector<BufferIndex> order = in_time_order(buffers);
  if (!PairwiseOccupancy::suits(buffers, order)) return place_with(TreeOccupancy(buffers), buffers, order);
  return place_with(PairwiseOccupancy(buffers, order), buffers, order);
}

}  // namespace lamina::plan
