#pragma once

#include "base/thread_pool.h"
#include "plan/plan.h"

namespace lamina::runtime {

/// Told the share of the work that is done, on the calling thread. It may throw to stop the call.
using Progress = FunctionRef<void(double)>;

/// Runs a plan's kernels. `bases` are the call's addresses, in the order of plan::Base. `progress` may be
/// null.
void execute(const plan::Plan& plan, std::span<std::byte* const> bases, ThreadPool& pool,
             const Progress* progress);

}  // namespace lamina::runtime
