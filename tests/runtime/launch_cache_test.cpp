#include "runtime/launch_cache.h"

#include <gtest/gtest.h>

namespace lamina::runtime {
namespace {

struct Number : Cached {
  explicit Number(int64_t number) : value(number) {}
  int64_t value;
};

void insert(LaunchCache& cache, int64_t word, size_t bytes = 0) {
  Key key;
  key.add(word);
  cache.insert(key, new Number(word), bytes);
}

Ref<Number> find(LaunchCache& cache, int64_t word) {
  Key key;
  key.add(word);
  return cache.find<Number>(key);
}

TEST(LaunchCache, EvictsTheLeastRecentlyUsed) {
  LaunchCache cache(2);
  insert(cache, 1);
  insert(cache, 2);
  EXPECT_TRUE(find(cache, 1));
  insert(cache, 3);
  EXPECT_FALSE(find(cache, 2));
  EXPECT_EQ(find(cache, 1)->value, 1);
  EXPECT_EQ(cache.info().hits, 2);
  EXPECT_EQ(cache.info().misses, 1);
  EXPECT_EQ(cache.info().entries, 2);
}

TEST(LaunchCache, StaysWithinItsBytes) {
  LaunchCache cache(1000, 10'000);
  for (int64_t word = 0; word < 100; ++word) {
    insert(cache, word, 1000);
    EXPECT_LE(cache.info().bytes, 10'000);
  }
  EXPECT_TRUE(find(cache, 99));
  EXPECT_FALSE(find(cache, 80));
}

TEST(LaunchCache, EvictsEntriesThatAreInUse) {
  LaunchCache cache(1);
  insert(cache, 1);
  const Ref<Number> held = find(cache, 1);
  insert(cache, 2);
  EXPECT_EQ(cache.info().entries, 1);
  EXPECT_EQ(held->value, 1);
}

TEST(LaunchCache, IsOffAtCapacityZero) {
  LaunchCache cache(0);
  insert(cache, 1);
  EXPECT_FALSE(find(cache, 1));
}

}  // namespace
}  // namespace lamina::runtime
