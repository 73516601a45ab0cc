#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

inline constexpr int kMaxPoolAxes = 3;

/// Pooling over the axes after the batch and the channels.
struct Pooling {
  enum class Kind : std::uint8_t { max, average, average_with_pads, norm };

  struct Axis {
    int64_t taps = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad = 0;  ///< At the start.
    int64_t end_pad = 0;
  };

  Kind kind = Kind::max;
  SmallVector<Axis, kMaxPoolAxes> axes;
  int64_t p = 2;              ///< Of the norm.
  bool column_major = false;  ///< How `indices` counts the positions within a channel.
};

/// Takes any strides, but is vectorised only for float32 with contiguous channels. `indices` may be absent;
/// it gets the position of each maximum in the flattened input.
void pool(const Pooling& pooling, const View& input, const View& output, const View& indices, BoxSpan box);

}  // namespace lamina::kernels
