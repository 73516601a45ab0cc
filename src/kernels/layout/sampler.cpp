#include "kernels/layout/sampler.h"

#include <cmath>

namespace lamina::kernels {

float filter_weight(Filter filter, float distance, float cubic_a) {
  const float x = std::abs(distance);
  if (filter == Filter::linear) return std::max(1 - x, 0.0f);
  if (x <= 1) return ((cubic_a + 2) * x - (cubic_a + 3)) * x * x + 1;
  return x < 2 ? cubic_a * (x - 1) * (x - 2) * (x - 2) : 0;
}

float Sampler::step() const {
  const int64_t ends = method.alignment == Alignment::corners && output_size > 1 ? 1 : 0;
  return static_cast<float>(input_size - ends) / static_cast<float>(std::max<int64_t>(output_size - ends, 1));
}

float Sampler::position(int64_t index) const {
  const auto x = static_cast<float>(index);
  if (method.like_tensorflow) {
    if (method.alignment == Alignment::half_pixel) return (x + 0.5f) * step() - 0.5f;
    return (method.alignment == Alignment::tf_half_pixel ? x + 0.5f : x) * step();
  }
  const auto in = static_cast<float>(input_size);
  const auto out = static_cast<float>(output_size);
  switch (method.alignment) {
    case Alignment::half_pixel: return (x + 0.5f) / scale - 0.5f;
    case Alignment::half_pixel_symmetric:
      return static_cast<float>(in / 2 * (1 - out / (scale * in)) + (x + 0.5) / scale - 0.5);
    case Alignment::pytorch_half_pixel: return output_size > 1 ? (x + 0.5f) / scale - 0.5f : 0;
    case Alignment::tf_half_pixel: return (x + 0.5f) / scale;
    case Alignment::corners:
      return output_size > 1 ? x * (in - 1) / ((method.has_fractional_length ? scale * in : out) - 1) : 0;
    case Alignment::asymmetric: return x / scale;
    case Alignment::crop: break;
  }
  if (output_size == 1) return 0.5f * (crop_begin + crop_end) * (in - 1);
  return crop_begin * (in - 1) + x * (crop_end - crop_begin) * (in - 1) / (out - 1);
}

int64_t Sampler::taps() const {
  if (method.filter == Filter::nearest || is_identity()) return 1;
  if (method.by_area) return static_cast<int64_t>(std::ceil(step())) + 1;
  const float radius = method.filter == Filter::linear ? 1 : 2;
  return 2 * static_cast<int64_t>(std::ceil(radius / sharpness()));
}

int64_t Sampler::first_tap(float at) const {
  // Only a crop leaves this range, and there it is extrapolated.
  const double x = at >= -1 ? std::min<double>(at, static_cast<double>(input_size)) : -1;
  if (method.by_area) return static_cast<int64_t>(std::floor(x));
  if (method.filter != Filter::nearest) return static_cast<int64_t>(std::floor(x)) - taps() / 2 + 1;
  switch (method.rounding) {
    case Rounding::half_down: return static_cast<int64_t>(std::ceil(x - 0.5));
    case Rounding::half_up: return static_cast<int64_t>(std::floor(x + 0.5));
    case Rounding::down: return static_cast<int64_t>(std::floor(x));
    case Rounding::up: break;
  }
  return static_cast<int64_t>(std::ceil(x));
}

void Sampler::sample_area(int64_t index, int64_t* sources, float* weights) const {
  const float begin = position(index);
  const float end = position(index + 1);
  for (int64_t k = 0; k < taps(); ++k) {
    const int64_t source = first_tap(begin) + k;
    const auto left = static_cast<float>(source);
    const float covered = std::min(left + 1, end) - std::max(left, begin);
    // A spare tap repeats the last, so that it brings in no NaN from outside the area.
    sources[k] = covered > 0 || k == 0 ? clamp(source) : sources[k - 1];
    weights[k] = std::max(covered, 0.0f) / step();
  }
}

void Sampler::sample(int64_t index, int64_t* sources, float* weights) const {
  const int64_t count = taps();
  if (method.by_area && count > 1) return sample_area(index, sources, weights);
  double at = position(index);
  const int64_t first = is_identity() ? index : first_tap(static_cast<float>(at));
  if (method.like_tensorflow && method.filter == Filter::cubic) {
    constexpr double kTableSize = 1024;
    at = std::nearbyint(at * kTableSize) / kTableSize;
  }
  float total = 0;
  for (int64_t k = 0; k < count; ++k) {
    sources[k] = clamp(first + k);
    const auto distance = static_cast<float>(static_cast<double>(first + k) - at);
    weights[k] = count == 1 ? 1 : filter_weight(method.filter, distance * sharpness(), method.cubic_a);
    if (method.exclude_outside && count > 1 && sources[k] != first + k) weights[k] = 0;
    total += weights[k];
  }
  if ((method.antialias || method.exclude_outside) && total != 0) {
    for (int64_t k = 0; k < count; ++k) weights[k] /= total;
  }
}

Interval Sampler::sources(Interval range) const {
  if (is_identity()) return range;
  return {clamp(first_tap(position(range.begin))),
          clamp(first_tap(position(range.end - 1)) + taps() - 1) + 1};
}

Interval Sampler::inside(Interval range) const {
  if (method.alignment != Alignment::crop || is_identity()) return range;
  const auto is_inside = [&](int64_t index) {
    const float at = position(index);
    return at >= 0 && at <= static_cast<float>(input_size - 1);
  };
  while (!range.empty() && !is_inside(range.begin)) ++range.begin;
  while (!range.empty() && !is_inside(range.end - 1)) --range.end;
  return range;
}

}  // namespace lamina::kernels
