#pragma once

#include "plan/scheduler.h"

namespace lamina::plan {

/// About how many launches a group makes.
inline double rough_launch_count(const Sequence& sequence, const Group& group) {
  auto count = static_cast<double>(group.end - group.begin);
  for (const Group& child : group.children) count += rough_launch_count(sequence, child);
  for (const Loop& loop : group.loops)
    count *= static_cast<double>(ceil_div(sequence.needed[group.driver][loop.axis].size(), loop.step));
  return count;
}

/// Whether it takes too long to walk all tiles only to refuse a call. The storage of such a schedule in a
/// Shortfall rests on a sample: it gives a figure for the message, and must not be run.
inline bool is_too_long_to_walk(const Schedule& schedule) {
  constexpr double kMostLaunches = 2e6;
  return rough_launch_count(*schedule.sequence, schedule.root) > kMostLaunches;
}

}  // namespace lamina::plan
