#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

inline constexpr int kMaxDeformedAxes = 3;

/// What a deformable convolution samples. All tensors are float32, with the axes batch, channel and space.
struct Deformation {
  View image;
  View offsets;
  View mask;     ///< May be absent.
  View samples;  ///< Its channels go by group, then by tap, then by the image's channel within the group.
  int64_t groups;
  int64_t offset_groups;
  // By spatial axis.
  DimSpan taps;
  DimSpan pads;
  DimSpan strides;
  DimSpan dilations;
};

/// Interpolates linearly, with zeros outside the image. `box` has all channels.
void sample_deformed(const Deformation& deformation, BoxSpan box);

}  // namespace lamina::kernels
