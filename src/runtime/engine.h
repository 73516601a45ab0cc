#pragma once

#include <atomic>

#include "base/thread_pool.h"
#include "runtime/arenas.h"
#include "runtime/launch_cache.h"
#include "runtime/output_blocks.h"

namespace lamina::runtime {

/// What a model and all of its subgraphs share, or the models and operators of a C program's context.
struct Engine {
  static constexpr int64_t kIdleOutputBytes = int64_t{32} << 20;

  Engine(int threads, const Options& options)
      : pool(ThreadPool::shared(threads)),
        cache(options.cache_capacity, options.cache_bytes),
        output_blocks(std::make_shared<OutputBlocks>(options.memory_budget ? 0 : kIdleOutputBytes)),
        budget(options.memory_budget),
        deterministic(options.deterministic),
        reads_weights(options.loads_weights) {}

  std::shared_ptr<ThreadPool> pool;
  LaunchCache cache;
  Arenas arenas;
  const std::shared_ptr<OutputBlocks> output_blocks;  ///< It keeps nothing under a budget.
  const std::optional<int64_t> budget;
  const bool deterministic;
  const bool reads_weights;
  /// Numbers the executables in cache keys. An address could be reused.
  std::atomic<int64_t> executables = 0;
};

}  // namespace lamina::runtime
