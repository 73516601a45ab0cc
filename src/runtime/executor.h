#pragma once

#include "base/thread_pool.h"
#include "plan/plan.h"
#include "plan/trace.h"

namespace lamina::runtime {

/// Told the share of the work that is done, on the calling thread. It may throw to stop the call.
using Progress = FunctionRef<void(double)>;

/// Those who follow a call. Each may be null.
struct Watchers {
  const Progress* progress = nullptr;
  plan::Trace* trace = nullptr;
};

/// Runs a plan's kernels. `bases` are the call's addresses, in the order of plan::Base. For `repetition`, see
/// ops::Occasion.
void execute(const plan::Plan& plan, std::span<std::byte* const> bases, ThreadPool& pool, Watchers watchers,
             std::uint64_t repetition = 0);

}  // namespace lamina::runtime
