#pragma once

#include "plan/scheduler.h"
#include "runtime/engine.h"
#include "runtime/executor.h"

namespace lamina::runtime {

/// What planning a segment must know of the call around it.
struct Surroundings {
  int64_t held_bytes = 0;    ///< Working memory that is held beside the segment's arena.
  int64_t output_bytes = 0;  ///< Of results that have no storage yet.
  const Progress* progress = nullptr;
};

/// Schedules a segment within what the budget leaves. With no budget, the limit is the memory that the
/// process can still have once it has allocated the results. Throws BudgetError.
plan::Schedule schedule_within_budget(const compile::Segment& segment, const plan::Request& request,
                                      const Engine& engine, const Surroundings& around);

/// Throws OutOfMemory if results of this size cannot be had. Planning takes time for each of their tiles, so
/// this comes first.
void require_room_for_results(int64_t bytes, const Engine& engine);

/// For a dynamic node whose results, with the tensors alive beside them, take `needed` bytes.
BudgetError refusal_of_results(const std::string& node, int64_t budget, int64_t needed);

}  // namespace lamina::runtime
