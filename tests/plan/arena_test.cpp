#include "plan/arena.h"

#include <gtest/gtest.h>

#include <random>

#include "base/memory.h"

namespace lamina::plan {
namespace {

TEST(Arena, BuffersInUseTogetherNeverOverlap) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<Buffer> buffers(random() % 60);
    for (Buffer& buffer : buffers) {
      buffer.bytes = static_cast<int64_t>(random() % (1 << (random() % 24)));
      buffer.first = static_cast<int>(random() % 40);
      buffer.last = buffer.first + static_cast<int>(random() % (1 + random() % 20));
    }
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

TEST(Arena, AChainNeedsTwoBuffers) {
  std::vector<Buffer> buffers(100);
  for (int step = 0; step < 100; ++step) buffers[step] = {1 << 20, step, step + 1};
  EXPECT_EQ(place_buffers(buffers), 2 << 20);
}

}  // namespace
}  // namespace lamina::plan
