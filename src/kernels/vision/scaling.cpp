#include "kernels/vision/scaling.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.h"
#include "kernels/layout/blend.h"
#include "kernels/layout/sampler.h"

namespace lamina::kernels {
namespace {

float radius_of(Scaling::Shape filter) {
  constexpr std::array<float, 8> kRadii{3, 1, 5, 1.5, 1, 1, 2, 2};
  return kRadii[static_cast<size_t>(filter)];
}

/// `x` is not negative.
float weight_at(Scaling::Shape filter, float x) {
  const float radius = radius_of(filter);
  if (x >= radius) return 0;
  switch (filter) {
    case Scaling::Shape::gaussian: return std::exp(-2 * x * x);
    case Scaling::Shape::box: return x < 0.5f ? 1 : x == 0.5f ? 0.5f : 0;
    case Scaling::Shape::triangle: return 1 - x;
    case Scaling::Shape::keys: return filter_weight(Filter::cubic, x, -0.5f);
    case Scaling::Shape::mitchell:
      return x < 1 ? ((21 * x - 36) * x * x + 16) / 18 : (((36 - 7 * x) * x - 60) * x + 32) / 18;
    default: break;
  }
  const float angle = std::numbers::pi_v<float> * x;
  return x <= 1e-3f ? 1 : radius * std::sin(angle) * std::sin(angle / radius) / (angle * angle);
}

/// Writes the terms of one output index, and returns how many there are.
int64_t find_terms(const Scaling& scaling, const View& from, int64_t index, int64_t* offsets,
                   float* weights) {
  const int64_t size = from.shape[scaling.axis];
  const float step = 1 / scaling.scale;
  const float at = (static_cast<float>(index) + 0.5f) * step - step * scaling.translation;
  if (std::isnan(at) || at < 0 || at > static_cast<float>(size)) return 0;
  const float width = scaling.antialias ? std::max(step, 1.0f) : 1;
  const float reach = radius_of(scaling.filter) * width;
  const auto clamp = [&](double x) {
    return static_cast<int64_t>(std::clamp(x, 0.0, static_cast<double>(size - 1)));
  };
  const int64_t first = clamp(std::ceil(at - reach - 0.5f));
  const int64_t count = clamp(std::floor(at + reach - 0.5f)) - first + 1;
  float total = 0;
  for (int64_t k = 0; k < count; ++k) {
    offsets[k] = (first + k) * from.strides[scaling.axis];
    weights[k] =
        weight_at(scaling.filter, std::abs((static_cast<float>(first + k) + 0.5f - at) * (1 / width)));
    total += weights[k];
  }
  if (std::abs(total) < 1000 * std::numeric_limits<float>::min()) return 0;
  for (int64_t k = 0; k < count; ++k) weights[k] /= total;
  return count;
}

}  // namespace

int64_t scaling_scratch_bytes(int64_t input_size) {
  return checked_mul(input_size, sizeof(int64_t) + sizeof(float));
}

void scale_axis(const Scaling& scaling, const View& from, const View& to, BoxSpan box, std::byte* scratch) {
  if (std::isnan(scaling.scale) || scaling.scale <= 0)
    fail<InputError>("a scale is {}, but must be positive", scaling.scale);
  const int axis = scaling.axis;
  auto* offsets = reinterpret_cast<int64_t*>(scratch);
  auto* weights = reinterpret_cast<float*>(offsets + from.shape[axis]);

  const int other = 3 - axis;
  Interval lines = box[other];
  Channels run{box[3].size(), from.strides[3], to.strides[3]};
  if (from.strides[other] == run.count * run.from_step && to.strides[other] == run.count * run.to_step) {
    run.count *= lines.size();
    lines.end = lines.begin + 1;
  }
  const auto start = [&](const View& view, int64_t image, int64_t line) {
    return view.data<float>() + image * view.strides[0] + line * view.strides[other] +
           box[3].begin * view.strides[3];
  };
  for (int64_t index = box[axis].begin; index < box[axis].end; ++index) {
    const Terms terms{offsets, weights, find_terms(scaling, from, index, offsets, weights)};
    for (int64_t image = box[0].begin; image < box[0].end; ++image) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        float* target = start(to, image, line) + index * to.strides[axis];
        if (terms.count > 0) {
          blend(start(from, image, line), terms, run, target, 0);
        } else {
          for (int64_t i = 0; i < run.count; ++i) target[i * run.to_step] = 0;
        }
      }
    }
  }
}

}  // namespace lamina::kernels
