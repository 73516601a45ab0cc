#pragma once

#include <span>

#include "base/checked.h"

namespace lamina::plan {

/// A block of the arena, in use from step `first` to step `last`, both included.
struct Buffer {
  int64_t bytes = 0;
  std::int32_t first = 0;
  std::int32_t last = 0;
  int64_t offset = 0;
};

/// The most bytes that are in use at one step: no arena can be smaller.
int64_t peak_bytes(std::span<const Buffer> buffers);

/// A step at which that many are.
std::int32_t peak_step(std::span<const Buffer> buffers);

/// Gives each buffer an aligned offset, apart from all that are in use with it. Returns the arena's size.
int64_t place_buffers(std::span<Buffer> buffers);

}  // namespace lamina::plan
