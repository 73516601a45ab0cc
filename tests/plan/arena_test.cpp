#include "plan/arena.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "base/memory.h"
#include "plan/occupancy.h"

namespace lamina::plan {
namespace {

std::vector<Buffer> random_buffers(std::mt19937& random, size_t count) {
  std::vector<Buffer> buffers(count);
  for (Buffer& buffer : buffers) {
    buffer.bytes = static_cast<int64_t>(random() % (1 << (random() % 24)));
    buffer.first = static_cast<int>(random() % 40);
    buffer.last = buffer.first + static_cast<int>(random() % (1 + random() % 20));
  }
  return buffers;
}

TEST(Arena, BuffersInUseTogetherNeverOverlap) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    // The larger sets have too many pairs to list.
    std::vector<Buffer> buffers = random_buffers(random, trial % 100 == 0 ? 700 : random() % 60);
    const int64_t size = place_buffers(buffers);
    EXPECT_GE(size, peak_bytes(buffers));
    for (const Buffer& a : buffers) {
      EXPECT_EQ(a.offset % kAlignment, 0);
      EXPECT_LE(a.offset + a.bytes, size);
      for (const Buffer& b : buffers) {
        if (&a == &b || a.last < b.first || b.last < a.first || a.bytes == 0 || b.bytes == 0) continue;
        ASSERT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
      }
    }
  }
}

TEST(Arena, BothOccupanciesSeeTheSameAddresses) {
  constexpr int64_t kAddresses = 200;
  const auto flags_of = [](std::span<const Interval> ranges) {
    std::vector<bool> flags(kAddresses);
    for (const Interval range : ranges)
      std::fill(flags.begin() + range.begin, flags.begin() + range.end, true);
    return flags;
  };
  std::mt19937 random(2);
  for (int trial = 0; trial < 50; ++trial) {
    std::vector<Buffer> buffers = random_buffers(random, 50);
    std::sort(buffers.begin(), buffers.end(),
              [](const Buffer& a, const Buffer& b) { return a.first < b.first; });
    std::vector<BufferIndex> order(buffers.size());
    std::iota(order.begin(), order.end(), 0);
    PairwiseOccupancy pairwise(buffers, order);
    TreeOccupancy tree(buffers);
    std::shuffle(order.begin(), order.end(), random);
    for (const BufferIndex index : order) {
      ASSERT_EQ(flags_of(tree.taken_during(index)), flags_of(pairwise.taken_during(index)));
      const auto begin = static_cast<int64_t>(random() % (kAddresses - 8));
      const Interval place{begin, begin + static_cast<int64_t>(random() % 8)};
      pairwise.add(index, place);
      tree.add(index, place);
    }
  }
}

TEST(Arena, NestedLivesAreStackedWithoutGaps) {
  constexpr int kCount = 5000;
  std::vector<Buffer> buffers(kCount);
  for (int step = 0; step < kCount; ++step) buffers[step] = {kAlignment, step, 2 * kCount - step};
  EXPECT_EQ(place_buffers(buffers), kCount * kAlignment);
}

TEST(Arena, AChainNeedsTwoBuffers) {
  std::vector<Buffer> buffers(100);
  for (int step = 0; step < 100; ++step) buffers[step] = {1 << 20, step, step + 1};
  EXPECT_EQ(place_buffers(buffers), 2 << 20);
}

}  // namespace
}  // namespace lamina::plan
