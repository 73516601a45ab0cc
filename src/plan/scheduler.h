#pragma once

#include <variant>

#include "plan/storage.h"

namespace lamina::plan {

struct Limits {
  int threads = 1;
  /// Gives up what would make the bits of a result depend on the tiles.
  bool deterministic = false;
  /// The most that the arena may take.
  int64_t bytes = INT64_MAX;
  Interrupter interrupter;
};

/// One way to run a segment.
struct Schedule {
  std::shared_ptr<const Sequence> sequence;
  Group root;
  Storage storage;
  /// The predicted time, over that of running each kernel whole.
  double slowdown = 1;
};

/// Why no schedule fits.
struct Shortfall {
  Schedule smallest;
  int64_t comfortable_bytes = 0;  ///< The smallest limit that costs little time.
};

/// The quickest schedule within the limits; among about equals, one that takes less memory.
std::variant<Schedule, Shortfall> choose_schedule(const compile::Segment& segment, const Request& request,
                                                  const Limits& limits);

}  // namespace lamina::plan
