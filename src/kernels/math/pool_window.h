#pragma once

#include <array>

#include "kernels/math/pool.h"

namespace lamina::kernels {

/// The taps of one window that fall inside the input. Offsets count elements.
struct PoolWindow {
  std::array<int64_t, kMaxPoolAxes> counts;
  std::array<int64_t, kMaxPoolAxes> steps;
};

/// Pools contiguous channels of one pixel. A sum is multiplied by `factor`.
using PixelPool = void (*)(const PoolWindow& window, const float* first_tap, float* output, int64_t channels,
                           float factor);

/// The code for this CPU, or null if there is no vector form.
PixelPool vector_pool(const Pooling& pooling);

}  // namespace lamina::kernels
