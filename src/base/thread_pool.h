#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace lamina {

/// Fork-join workers that spin briefly between jobs, so that a job starts in well under a microsecond,
/// and then sleep.
class ThreadPool {
 public:
  /// `worker` is below `threads()`, and no two tasks of a job run at once with the same one.
  using Task = FunctionRef<void(std::int64_t index, int worker)>;

  /// The process's one pool of this size, so that many models do not spin against each other.
  static std::shared_ptr<ThreadPool> shared(int threads);

  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// The caller counts as one.
  int threads() const { return threads_; }

  /// Runs `task` for each index below `count`, and then rethrows the first exception, if any. While the
  /// pool serves another caller, the tasks run on the calling thread.
  void run(std::int64_t count, Task task);

 private:
  void serve(int worker);
  void drain(int worker);

  const int threads_;
  const int process_;
  std::vector<std::thread> workers_;

  alignas(64) std::atomic<bool> busy_ = false;
  // The job's fields are read only after claiming a task, and the job cannot end before that task does.
  alignas(64) std::atomic<std::int64_t> unclaimed_ = 0;
  std::atomic<std::int64_t> unfinished_ = 0;
  std::int64_t count_ = 0;
  const Task* task_ = nullptr;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;

  alignas(64) std::atomic<std::uint32_t> wakeups_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace lamina
