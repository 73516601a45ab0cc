#include "kernels/vision/deform.h"

#include <array>
#include <cmath>

#include "kernels/layout/blend.h"

namespace lamina::kernels {
namespace {

/// The pixels around a point that lie inside the image.
struct Corners {
  std::array<int64_t, 1 << kMaxDeformedAxes> offsets{};
  std::array<float, 1 << kMaxDeformedAxes> weights{};
  int64_t count = 1;

  /// Splits each corner along one more axis.
  void locate(double position, int64_t size, int64_t stride) {
    if (!(position > -1 && position < static_cast<double>(size)) || size == 0) count = 0;
    if (count == 0) return;
    const auto below = static_cast<int64_t>(std::floor(position));
    const auto share = static_cast<float>(position - static_cast<double>(below));
    const bool has_both = below >= 0 && below + 1 < size;
    for (int64_t i = 0; i < count; ++i) {
      if (has_both) {
        offsets[count + i] = offsets[i] + (below + 1) * stride;
        weights[count + i] = weights[i] * share;
      }
      offsets[i] += std::max<int64_t>(below, 0) * stride;
      weights[i] *= below < 0 ? share : 1 - share;
    }
    if (has_both) count *= 2;
  }
};

/// `pixel` is one element of the samples' first channel.
void sample_pixel(const Deformation& d, BoxSpan pixel) {
  const int64_t axes = std::ssize(d.taps);
  const int64_t taps = checked_product(d.taps);
  const int64_t group_size = d.image.shape[1] / d.groups;
  const int64_t sharing = d.image.shape[1] / d.offset_groups;
  const int64_t offsets_at = d.offsets.offset_of(pixel);
  const int64_t mask_at = d.mask ? d.mask.offset_of(pixel) : 0;
  const int64_t samples_at = d.samples.offset_of(pixel);
  std::array<int64_t, kMaxDeformedAxes> tap_at{};
  for (int64_t tap = 0; tap < taps; ++tap) {
    // Runs of channels that share both their offsets and their group.
    for (int64_t channel = 0, end = 0; channel < d.image.shape[1]; channel = end) {
      const int64_t group = channel / group_size;
      end = std::min((group + 1) * group_size, (channel / sharing + 1) * sharing);
      const int64_t entry = channel / sharing * taps + tap;
      Corners corners;
      corners.offsets[0] = pixel[0].begin * d.image.strides[0] + channel * d.image.strides[1];
      corners.weights[0] = d.mask ? d.mask.data<float>()[mask_at + entry * d.mask.strides[1]] : 1;
      for (int64_t axis = 0; axis < axes; ++axis) {
        const int64_t usual =
            pixel[2 + axis].begin * d.strides[axis] - d.pads[axis] + tap_at[axis] * d.dilations[axis];
        const float shift =
            d.offsets.data<float>()[offsets_at + (entry * axes + axis) * d.offsets.strides[1]];
        corners.locate(static_cast<double>(usual) + shift, d.image.shape[2 + axis],
                       d.image.strides[2 + axis]);
      }
      const int64_t step = d.samples.strides[1];
      float* to =
          d.samples.data<float>() + (samples_at + ((group * (taps - 1) + tap) * group_size + channel) * step);
      if (corners.count == 0) {
        for (int64_t i = 0; i < end - channel; ++i) to[i * step] = 0;
      } else {
        blend(d.image.data<float>(), {corners.offsets.data(), corners.weights.data(), corners.count},
              {end - channel, d.image.strides[1], step}, to, 0);
      }
    }
    for (int64_t axis = axes - 1; axis >= 0 && ++tap_at[axis] == d.taps[axis]; --axis) tap_at[axis] = 0;
  }
}

}  // namespace

void sample_deformed(const Deformation& deformation, BoxSpan box) {
  Box pixels(box);
  pixels[1] = {0, 1};
  Box pixel(pixels);
  const int64_t count = volume(pixels);
  for (int64_t number = 0; number < count; ++number) {
    int64_t rest = number;
    for (size_t axis = pixels.size(); axis-- > 0; rest /= pixels[axis].size()) {
      const int64_t index = pixels[axis].begin + rest % pixels[axis].size();
      pixel[axis] = {index, index + 1};
    }
    sample_pixel(deformation, pixel);
  }
}

}  // namespace lamina::kernels
