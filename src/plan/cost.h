#pragma once

#include <cmath>

#include "plan/split.h"

// The cost model, in cycles of wall time. Its constants are those of an ordinary server core. They only rank
// plans of one model against each other, and are fixed so that the same options always give the same plan.
namespace lamina::plan::cost {

inline constexpr double kCyclesASecond = 2.8e9;
/// Data that is larger does not stay in the caches from one kernel to the next.
inline constexpr double kCacheBytes = 8 << 20;
/// Finding a tile's boxes, and waking and joining the threads.
inline constexpr double kLaunchCycles = 3000;

/// Moving bytes to or from the shared cache.
inline double near_traffic(double bytes, int threads) { return bytes / (48.0 * threads); }

/// What it adds when they are in main memory, whose bandwidth the threads mostly share.
inline double far_traffic(double bytes, int threads) { return bytes / (5 * std::sqrt(threads)); }

/// One launch whose operands are in the cache.
inline double launch(const ops::Work& work, double bytes, int threads) {
  threads = useful_threads(work, threads);
  return kLaunchCycles + work.cycles / threads + near_traffic(bytes, threads);
}

}  // namespace lamina::plan::cost
