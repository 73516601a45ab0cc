#pragma once

#include "plan/launch.h"
#include "plan/scheduler.h"

namespace lamina::plan {

/// Everything about one call of a segment but its addresses. It refers to the segment.
class Plan {
 public:
  Plan() = default;
  Plan(Schedule schedule, int threads);

  int64_t arena_bytes() const { return arena_bytes_; }
  /// The sum of its launches' `cycles`.
  double cycles() const { return cycles_; }
  /// The memory that the plan itself takes.
  size_t bytes() const;

  void for_each_launch(FunctionRef<void(const Launch&)> visit) const;

 private:
  int64_t arena_bytes_ = 0;
  double cycles_ = 0;
  int threads_ = 1;
  LaunchList list_;
  std::shared_ptr<const Pool<int64_t>> numbers_;
  /// With too many tiles to list, each call walks the schedule instead, which costs little beside their work.
  std::unique_ptr<const Schedule> schedule_;
};

/// Says what sets the floor and what would work, for a budget of which `held_bytes` are already in use.
/// `limit_name` is "the memory budget", or what stands in for one.
BudgetError refusal(const Shortfall& shortfall, std::string_view limit_name, int64_t limit,
                    int64_t held_bytes);

}  // namespace lamina::plan
