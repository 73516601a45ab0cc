#include "kernels/vision/crops.h"

#include <array>
#include <cmath>

#include "base/error.h"

namespace lamina::kernels {
namespace {

/// The offsets of the two pixels around a position, and the share of the second.
struct Between {
  bool inside = false;
  int64_t low = 0;
  int64_t high = 0;
  float share = 0;
};

Between locate(const Cropping& cropping, const std::array<float, 4>& corners, int axis, int64_t index) {
  const int64_t last = cropping.images.shape[axis] - 1;
  const auto length = static_cast<float>(last);
  const auto gaps = static_cast<float>(cropping.crops.shape[axis] - 1);
  const float begin = corners[axis - 1];
  const float end = corners[axis + 1];
  float at = gaps > 0 ? begin * length + static_cast<float>(index) * ((end - begin) * length / gaps)
                      : 0.5f * (begin + end) * length;
  if (std::isnan(at) || at < 0 || at > length) return {};
  if (cropping.nearest) at = std::round(at);
  const int64_t low = std::min(static_cast<int64_t>(at), last);
  const float share = at - static_cast<float>(low);
  const int64_t stride = cropping.images.strides[axis];
  return {true, low * stride, std::min(low + int64_t{share > 0}, last) * stride, share};
}

std::array<float, 4> read_corners(const View& boxes, int64_t row) {
  std::array<float, 4> corners{};
  for (int k = 0; k < 4; ++k) {
    corners[k] = boxes.data<float>()[row * boxes.strides[0] + k * boxes.strides[1]];
    if (!std::isfinite(corners[k]))
      fail<InputError>("box {} has the coordinate {}, but all must be finite", row, corners[k]);
  }
  return corners;
}

float mix(float low, float high, float share) { return low + (high - low) * share; }

void sample_pixel(const Cropping& cropping, const float* image, const Between& y, const Between& x, float* to,
                  Interval channels) {
  const int64_t from_step = cropping.images.strides[3];
  const int64_t to_step = cropping.crops.strides[3];
  for (int64_t channel = channels.begin; channel < channels.end; ++channel) {
    const float* plane = image + channel * from_step;
    const auto along = [&](int64_t row) { return mix(plane[row + x.low], plane[row + x.high], x.share); };
    to[channel * to_step] = !y.inside || !x.inside ? cropping.outside
                            : cropping.nearest     ? plane[y.low + x.low]
                                                   : mix(along(y.low), along(y.high), y.share);
  }
}

}  // namespace

void crop_and_resize(const Cropping& cropping, BoxSpan box) {
  const View& images = cropping.images;
  const View& crops = cropping.crops;
  constexpr int64_t kColumns = 64;
  std::array<Between, kColumns> columns;
  for (int64_t crop = box[0].begin; crop < box[0].end; ++crop) {
    const int64_t owner = cropping.owners.data<std::int32_t>()[crop * cropping.owners.strides[0]];
    if (owner < 0 || owner >= images.shape[0])
      fail<InputError>("box {} lies in image {}, but the batch has {} images", crop, owner, images.shape[0]);
    const std::array<float, 4> corners = read_corners(cropping.boxes, crop);
    const float* image = images.data<float>() + owner * images.strides[0];
    for (int64_t first = box[2].begin; first < box[2].end; first += kColumns) {
      const int64_t count = std::min(kColumns, box[2].end - first);
      for (int64_t i = 0; i < count; ++i) columns[i] = locate(cropping, corners, 2, first + i);
      for (int64_t row = box[1].begin; row < box[1].end; ++row) {
        const Between y = locate(cropping, corners, 1, row);
        float* line = crops.data<float>() + crop * crops.strides[0] + row * crops.strides[1];
        for (int64_t i = 0; i < count; ++i)
          sample_pixel(cropping, image, y, columns[i], line + (first + i) * crops.strides[2], box[3]);
      }
    }
  }
}

}  // namespace lamina::kernels
