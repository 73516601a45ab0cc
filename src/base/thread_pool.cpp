#include "base/thread_pool.h"

#include <chrono>
#include <map>
#include <mutex>
#include <new>
#include <utility>

#include "base/lock.h"

namespace lamina {
namespace {

/// Waking a sleeper costs about 75 us, so it pays to outlast the gaps within and between calls.
constexpr std::chrono::microseconds kSpinTime{1000};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Spins for a few microseconds, then offers the core to any thread that has real work.
template <class Ready>
bool spin_round(const Ready& ready) {
  for (int spin = 0; spin < 512; ++spin) {
    if (ready()) return true;
    relax();
  }
  std::this_thread::yield();
  return false;
}

/// After fork() the child has the pools, but not their workers. This one does their work until it exits.
ThreadPool& pool_of_child(int threads) {
  static std::mutex mutex;
  static auto* const pools = new std::map<int, std::shared_ptr<ThreadPool>>;
  std::shared_ptr<ThreadPool> pool = ThreadPool::shared(threads);
  const Lock lock(mutex);
  return *((*pools)[threads] = std::move(pool));
}

}  // namespace

std::shared_ptr<ThreadPool> ThreadPool::shared(int threads) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<ThreadPool>> pools;
  const Lock lock(mutex);
  std::shared_ptr<ThreadPool> pool = pools[threads].lock();
  if (!pool || pool->process_ != process_id()) pools[threads] = pool = std::make_shared<ThreadPool>(threads);
  return pool;
}

ThreadPool::ThreadPool(int threads) : threads_(threads), process_(process_id()) {
  try {
    for (int worker = 1; worker < threads; ++worker) workers_.emplace_back([this, worker] { serve(worker); });
  } catch (const std::exception&) {
    // Tasks go to whoever claims them, so fewer workers only cost time.
  }
}

ThreadPool::~ThreadPool() {
  if (process_ != process_id()) {
    // After fork() the workers do not exist here, and their handles can be neither joined nor destroyed.
    new (std::nothrow) std::vector<std::thread>(std::move(workers_));
    return;
  }
  stopping_ = true;
  ++wakeups_;
  wakeups_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(std::int64_t count, Task task) {
  if (count > 1 && threads_ > 1 && process_ != process_id()) return pool_of_child(threads_).run(count, task);
  if (count <= 1 || threads_ == 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (std::int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  task_ = &task;
  count_ = count;
  unfinished_.store(count, std::memory_order_relaxed);
  unclaimed_.store(count);
  if (sleepers_.load() > 0) {
    ++wakeups_;
    wakeups_.notify_all();
  }
  drain(0);
  while (!spin_round([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  failed_.store(false, std::memory_order_relaxed);
  busy_.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::drain(int worker) {
  std::int64_t left = unclaimed_.load(std::memory_order_relaxed);
  while (left > 0) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
    try {
      (*task_)(count_ - left, worker);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    unfinished_.fetch_sub(1, std::memory_order_release);
    left = unclaimed_.load(std::memory_order_relaxed);
  }
}

void ThreadPool::serve(int worker) {
  const auto called = [&] { return unclaimed_.load() > 0 || stopping_.load(); };
  while (!stopping_) {
    drain(worker);
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!spin_round(called)) {
      if (std::chrono::steady_clock::now() < deadline) continue;
      const std::uint32_t seen = wakeups_.load();
      ++sleepers_;
      if (!called()) wakeups_.wait(seen);
      --sleepers_;
      break;
    }
  }
}

}  // namespace lamina
