#pragma once

#include "base/thread_pool.h"
#include "plan/plan.h"

namespace lamina::runtime {

/// Runs a plan's kernels. `bases` are the call's addresses, in the order of plan::Base.
void execute(const plan::Plan& plan, std::span<std::byte* const> bases, ThreadPool& pool);

}  // namespace lamina::runtime
