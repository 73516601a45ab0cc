#pragma once

#include "kernels/layout/sampler.h"
#include "kernels/view.h"

namespace lamina::kernels {

inline constexpr int kMaxGridAxes = 3;

struct GridMethod {
  enum class Outside : std::uint8_t { zeros, border, reflection };
  Filter filter = Filter::linear;
  Outside outside = Outside::zeros;
  bool align_corners = false;
};

/// Samples float32 `from`, [batch, channel, space...], at the points of `grid`, [batch, space...,
/// coordinate]. Coordinates run from -1 to 1 and name the last axis first. No axis of `from` is empty.
void grid_sample(const View& from, const View& grid, const View& to, BoxSpan box, const GridMethod& method);

}  // namespace lamina::kernels
