#pragma once

#include "base/box.h"

namespace lamina::kernels {

enum class Filter : std::uint8_t { nearest, linear, cubic };
enum class Rounding : std::uint8_t { half_down, half_up, down, up };
/// How an output index becomes a position in the input: ONNX's `coordinate_transformation_mode`.
enum class Alignment : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  tf_half_pixel,
  corners,
  asymmetric,
  crop,
};

struct ResizeMethod {
  Filter filter = Filter::nearest;
  Rounding rounding = Rounding::half_down;
  Alignment alignment = Alignment::half_pixel;
  bool antialias = false;
  bool exclude_outside = false;
  float cubic_a = -0.75f;
  /// For `corners`: the output's length counts as the input's times the scale, which may be a fraction.
  bool has_fractional_length = false;
  /// Round as TensorFlow does: multiply by the ratio of the sizes, and tabulate the cubic filter.
  bool like_tensorflow = false;
  /// In place of the filter: the mean over the stretch of input that an output index covers.
  bool by_area = false;
};

/// The weight of a sample at `distance` from the position, for a linear or cubic filter.
float filter_weight(Filter filter, float distance, float cubic_a);

/// Which input indices each output index of one resized axis reads. Both the planner and the kernel ask it.
/// Positions are worked out in float32, as other engines do, so that ties round the same way.
struct Sampler {
  ResizeMethod method;
  int64_t input_size = 1;
  int64_t output_size = 1;
  float scale = 1;
  float crop_begin = 0;  ///< As a fraction of the input.
  float crop_end = 1;

  bool is_identity() const {
    return input_size == output_size && scale == 1 && crop_begin == 0 && crop_end == 1;
  }
  /// The number of samples for each output index.
  int64_t taps() const;
  /// Writes the `taps()` input indices, which never fall, and their weights.
  void sample(int64_t index, int64_t* sources, float* weights) const;
  /// The input indices that a non-empty output range reads, if `crop_begin <= crop_end`.
  Interval sources(Interval range) const;
  /// The part of `range` that is not extrapolated.
  Interval inside(Interval range) const;

 private:
  float position(int64_t index) const;
  /// The distance between two positions, as TensorFlow works it out.
  float step() const;
  void sample_area(int64_t index, int64_t* sources, float* weights) const;
  /// Below 1 when the filter is stretched against aliasing.
  float sharpness() const { return method.antialias ? std::min(scale, 1.0f) : 1.0f; }
  int64_t first_tap(float at) const;
  int64_t clamp(int64_t source) const { return std::clamp<int64_t>(source, 0, input_size - 1); }
};

}  // namespace lamina::kernels
