#include "runtime/launch_cache.h"

#include <gtest/gtest.h>

namespace lamina::runtime {
namespace {

Key key_of(int64_t word) {
  Key key;
  key.add(word);
  return key;
}

TEST(LaunchCache, EvictsTheLeastRecentlyUsed) {
  LaunchCache cache(2);
  cache.insert(key_of(1), std::make_shared<int>(1), 0);
  cache.insert(key_of(2), std::make_shared<int>(2), 0);
  EXPECT_TRUE(cache.find(key_of(1)));
  cache.insert(key_of(3), std::make_shared<int>(3), 0);
  EXPECT_FALSE(cache.find(key_of(2)));
  EXPECT_EQ(*std::static_pointer_cast<const int>(cache.find(key_of(1))), 1);
  EXPECT_EQ(cache.info().hits, 2);
  EXPECT_EQ(cache.info().misses, 1);
  EXPECT_EQ(cache.info().entries, 2);
}

TEST(LaunchCache, StaysWithinItsBytes) {
  LaunchCache cache(1000, 10'000);
  for (int64_t word = 0; word < 100; ++word) {
    cache.insert(key_of(word), std::make_shared<int>(), 1000);
    EXPECT_LE(cache.info().bytes, 10'000);
  }
  EXPECT_TRUE(cache.find(key_of(99)));
  EXPECT_FALSE(cache.find(key_of(80)));
}

TEST(LaunchCache, IsOffAtCapacityZero) {
  LaunchCache cache(0);
  cache.insert(key_of(1), std::make_shared<int>(), 0);
  EXPECT_FALSE(cache.find(key_of(1)));
}

}  // namespace
}  // namespace lamina::runtime
