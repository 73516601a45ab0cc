#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

enum class PadMode : std::uint8_t { constant, edge, reflect, wrap };

struct PadAxis {
  int64_t shift;  ///< Input index i goes to output index i + shift.
  Interval kept;  ///< The input indices that are used. Empty only in constant mode.
};

/// Writes `box` of `to`: the kept part of `from`, and around it a border. `value` points to one element,
/// and is read only in constant mode.
void pad(const View& from, const View& to, BoxSpan box, std::span<const PadAxis> axes, PadMode mode,
         const void* value);

}  // namespace lamina::kernels
