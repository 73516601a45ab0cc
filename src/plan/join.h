#pragma once

#include "plan/scheduler.h"

namespace lamina::plan {

/// Has the inputs of concatenations computed in their place in the result, so that they need no copy. The
/// result then lives longer; nothing changes if the arena would grow by much, or beyond `limit`.
void compute_parts_in_place(Schedule& schedule, int64_t limit);

}  // namespace lamina::plan
