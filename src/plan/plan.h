#pragma once

#include "plan/flow.h"
#include "plan/launch.h"

namespace lamina::plan {

/// Everything about one call of a segment but its addresses. It refers to the segment.
struct Plan {
  LaunchList list;
  int64_t arena_bytes = 0;
  Pool<int64_t> numbers;

  size_t bytes() const { return sizeof(Plan) + list.bytes() + numbers.bytes(); }
};

Plan make_plan(const compile::Segment& segment, const Request& request, int threads);

}  // namespace lamina::plan
