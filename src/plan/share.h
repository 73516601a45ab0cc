#pragma once

// How ranks divide a call's outputs. Every rank must reach the same answer, so it depends on sizes alone.

#include "base/box.h"

namespace lamina::compile {
struct Segment;
}

namespace lamina::plan {

struct OutputRequest;

struct Share {
  int64_t rank = 0;
  int64_t world_size = 1;
};

/// For an output of whose making nothing is known: cuts the first axis that has an index for each rank, or
/// else the longest. The box must have an axis.
Box plain_share(BoxSpan box, Share share);

/// Narrows each output's region, which must be set, along the axis that leaves a rank the least work.
/// Scalars stay as they are.
void take_best_share(const compile::Segment& segment, DimSpan slots, std::span<OutputRequest> outputs,
                     Share share);

}  // namespace lamina::plan
