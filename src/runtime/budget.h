#pragma once

#include "plan/scheduler.h"
#include "runtime/engine.h"

namespace lamina::runtime {

/// Schedules a segment within what the budget leaves beside `held_bytes`. With no budget, the limit is the
/// memory that the process can still have once it has allocated `output_bytes`. Throws BudgetError.
plan::Schedule schedule_within_budget(const compile::Segment& segment, const plan::Request& request,
                                      const Engine& engine, int64_t held_bytes, int64_t output_bytes);

/// For a dynamic node whose results, with the tensors alive beside them, take `needed` bytes.
BudgetError refusal_of_results(const std::string& node, int64_t budget, int64_t needed);

}  // namespace lamina::runtime
