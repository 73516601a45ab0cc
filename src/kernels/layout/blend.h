#pragma once

#include <cstdint>

// Weighted sums of rows, for interpolation. Each element's terms are added in order, and never fused, so its
// bits do not depend on its place in a row, on the layout or on the CPU.
namespace lamina::kernels {

/// For each of `pixels` results, `count` terms: where each starts, and its weight.
struct Terms {
  const std::int64_t* offsets;
  const float* weights;
  std::int64_t count;
  std::int64_t pixels = 1;
};

/// A pixel's channels, and how far apart they are.
struct Channels {
  std::int64_t count;
  std::int64_t from_step = 1;
  std::int64_t to_step = 1;
};

/// Channel c of pixel p, at `to[p * pixel_step + c * to_step]`, becomes the sum over its terms of
/// `weight * from[offset + c * from_step]`.
void blend(const float* from, const Terms& terms, const Channels& channels, float* to,
           std::int64_t pixel_step);

/// The terms of single-channel pixels, laid out for vectors: term k of pixel p is entry `k * pixels + p`.
/// Offsets do not fall from one pixel to the next.
struct PlanarTerms {
  const std::int32_t* offsets;
  const float* weights;
  std::int64_t count;
  std::int64_t pixels;
};

/// How many floats past the last offset `blend_planar` may load, and ignore.
inline constexpr std::int64_t kBlendOverread = 16;

/// `blend` with one channel and consecutive pixels.
void blend_planar(const float* from, const PlanarTerms& terms, float* to);

}  // namespace lamina::kernels
