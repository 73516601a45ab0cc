#pragma once

#include "plan/launch.h"

namespace lamina::plan {

/// A kernel's estimate for a box.
using CyclesOf = FunctionRef<double(BoxSpan)>;

/// How many threads a piece of work is worth.
int useful_threads(const ops::Work& work, int threads);

/// Cuts a box into the pieces of a launch, along the axes that the kernel prefers and its map allows.
void split_among_threads(const View& output, const ops::AxisMap& map, const ops::Work& work, BoxSpan box,
                         CyclesOf cycles_of, int threads, Launch& launch, Pool<Interval>& intervals);

}  // namespace lamina::plan
