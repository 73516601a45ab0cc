#pragma once

#include <cstring>

#include "base/dtype.h"

namespace lamina::kernels {

/// Calls `visitor(T{})` with the unsigned integer of a dtype's size, for code that only moves elements.
template <class Visitor>
void visit_size(DType dtype, Visitor&& visitor) {
  switch (size_of(dtype)) {
    case 1: return visitor(std::uint8_t{});
    case 2: return visitor(std::uint16_t{});
    case 4: return visitor(std::uint32_t{});
    default: return visitor(std::uint64_t{});
  }
}

/// Copies a row of elements of T's size, at any alignment. Steps count elements.
template <class T>
inline void copy_row(const std::byte* from, std::int64_t from_step, std::byte* to, std::int64_t to_step,
                     std::int64_t length) {
  constexpr std::int64_t kSize = sizeof(T);
  constexpr std::int64_t kChunk = 16;
  const std::int64_t bytes = length * kSize;
  if (from_step != 1 || to_step != 1 || bytes < kChunk) {
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < length; ++i) {
      std::memcpy(to + i * to_step * kSize, from + i * from_step * kSize, kSize);
    }
  } else if (bytes <= 8 * kChunk) {  // Too short to pay for a call.
    for (std::int64_t i = 0; i < bytes - kChunk; i += kChunk) std::memcpy(to + i, from + i, kChunk);
    std::memcpy(to + bytes - kChunk, from + bytes - kChunk, kChunk);
  } else {
    std::memcpy(to, from, static_cast<std::size_t>(bytes));
  }
}

}  // namespace lamina::kernels
