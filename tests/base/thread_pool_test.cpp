#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <stdexcept>

namespace lamina {
namespace {

TEST(ThreadPool, RunsEachTaskOnceAndNeverSharesAWorker) {
  ThreadPool pool(4);
  for (int count = 0; count < 200; ++count) {
    std::vector<int> runs(count);
    std::vector<std::atomic<int>> users(4);
    pool.run(count, [&](std::int64_t index, int worker) {
      EXPECT_EQ(users.at(worker)++, 0);
      ++runs[index];
      --users[worker];
    });
    EXPECT_EQ(runs, std::vector<int>(count, 1));
  }
}

TEST(ThreadPool, WakesSleepingWorkers) {
  ThreadPool pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  // Each task waits for the other, so this ends only if both run at once.
  std::atomic<int> arrived = 0;
  pool.run(2, [&](std::int64_t, int) {
    for (++arrived; arrived < 2;) std::this_thread::yield();
  });
  EXPECT_EQ(arrived, 2);
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  const auto failing = [](std::int64_t index, int) {
    if (index == 5) throw std::runtime_error("five");
  };
  EXPECT_THROW(pool.run(9, failing), std::runtime_error);
  std::atomic<std::int64_t> sum = 0;
  pool.run(9, [&](std::int64_t index, int) { sum += index; });
  EXPECT_EQ(sum, 36);
}

TEST(ThreadPool, ServesConcurrentCallers) {
  ThreadPool pool(2);
  std::atomic<int> total = 0;
  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int job = 0; job < 200; ++job) pool.run(5, [&](std::int64_t, int) { ++total; });
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(total, 4 * 200 * 5);
}

}  // namespace
}  // namespace lamina
