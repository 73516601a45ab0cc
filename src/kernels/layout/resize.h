#pragma once

#include "kernels/layout/sampler.h"
#include "kernels/view.h"

namespace lamina::kernels {

/// There is one sampler for each axis, all of one method. The size depends only on the box's extents, and
/// suffices too if some of the axes turn out not to be resized.
int64_t resize_scratch_bytes(std::span<const Sampler> samplers, BoxSpan box);

/// Interpolation is done in float32, so it takes the types whose values that holds. Integer results are
/// rounded and saturate. Nearest sampling takes any type.
constexpr bool can_interpolate(DType dtype) {
  return dtype == DType::float32 || (size_of(dtype) <= 2 && dtype != DType::boolean);
}

/// No index of `box` is extrapolated.
void resize(const View& from, const View& to, BoxSpan box, std::span<const Sampler> samplers,
            std::byte* scratch);

}  // namespace lamina::kernels
