#pragma once

#include "plan/flow.h"

namespace lamina::plan {

/// Rewrites a flow so that a tensor of at least `bytes` need not be stored while it waits:
///
/// - One that is read again after a statistics pass, as by an instance norm, is computed again, from the
///   nearest tensors that are small enough to keep.
/// - One that is cheap to make from small ones, such as an attention mask, is made anew for each reader.
///
/// Returns false if there is no such tensor, or if the flow would grow too long; it is then of no use.
bool recompute_large_tensors(Flow& flow, int64_t bytes);

}  // namespace lamina::plan
