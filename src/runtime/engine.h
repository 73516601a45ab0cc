#pragma once

#include <atomic>

#include "base/thread_pool.h"
#include "runtime/arenas.h"
#include "runtime/launch_cache.h"

namespace lamina::runtime {

/// What a model and all of its subgraphs share.
struct Engine {
  Engine(int threads, int64_t cache_capacity) : pool(ThreadPool::shared(threads)), cache(cache_capacity) {}

  std::shared_ptr<ThreadPool> pool;
  LaunchCache cache;
  Arenas arenas;
  bool deterministic = false;
  /// Numbers the executables in cache keys. An address could be reused.
  std::atomic<int64_t> executables = 0;
};

}  // namespace lamina::runtime
