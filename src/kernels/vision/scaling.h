#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

/// Resamples the rows or the columns of float32 NHWC images, by a factor that is known only when it runs.
struct Scaling {
  enum class Shape : std::uint8_t { lanczos3, lanczos1, lanczos5, gaussian, box, triangle, keys, mitchell };

  Shape filter = Shape::lanczos3;
  bool antialias = true;
  int axis = 1;
  float scale = 1;
  float translation = 0;
};

int64_t scaling_scratch_bytes(int64_t input_size);

/// Positions outside the input give zeros. Throws InputError unless the scale is positive.
void scale_axis(const Scaling& scaling, const View& from, const View& to, BoxSpan box, std::byte* scratch);

}  // namespace lamina::kernels
