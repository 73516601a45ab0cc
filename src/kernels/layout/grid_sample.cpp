#include "kernels/layout/grid_sample.h"

#include <cmath>
#include <optional>

#include "kernels/layout/blend.h"
#include "kernels/rows.h"

namespace lamina::kernels {
namespace {

constexpr int kMaxTaps = 4;
constexpr size_t kMaxTerms = size_t{kMaxTaps} * kMaxTaps * kMaxTaps;
static_assert(kMaxGridAxes == 3);

/// The index that stands for one that may lie outside an axis. None stands for a zero.
std::optional<int64_t> bring_inside(int64_t index, int64_t size, const GridMethod& method) {
  if (index >= 0 && index < size) return index;
  if (method.outside == GridMethod::Outside::zeros) return {};
  if (method.outside == GridMethod::Outside::border || size == 1)
    return std::clamp<int64_t>(index, 0, size - 1);
  // The mirror stands on the last pixel's centre if corners are aligned, else on its outer edge.
  const int64_t period = 2 * (method.align_corners ? size - 1 : size);
  const int64_t phase = floor_mod(index, period);
  return phase < size ? phase : period - phase - (method.align_corners ? 0 : 1);
}

/// The weighted input pixels of one point.
class Neighbours {
 public:
  /// Spreads each pixel so far along one more axis.
  void add_axis(float coordinate, int64_t size, int64_t stride, const GridMethod& method) {
    constexpr float kFar = 0x1p40f;
    const auto length = static_cast<float>(size);
    const float exact =
        method.align_corners ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;
    const float at = exact > -kFar ? std::min(exact, kFar) : -kFar;
    const int taps = method.filter == Filter::nearest ? 1 : method.filter == Filter::linear ? 2 : kMaxTaps;
    const float base = taps == 1 ? std::nearbyint(at) : std::floor(at);

    std::array<int64_t, kMaxTerms> offsets;
    std::array<float, kMaxTerms> weights;
    size_t count = 0;
    for (int tap = -(taps - 1) / 2; tap <= taps / 2; ++tap) {
      const std::optional<int64_t> index = bring_inside(static_cast<int64_t>(base) + tap, size, method);
      if (!index) continue;
      const float weight =
          taps == 1 ? 1 : filter_weight(method.filter, at - base - static_cast<float>(tap), -0.75f);
      for (size_t i = 0; i < count_; ++i, ++count) {
        offsets[count] = offsets_[i] + *index * stride;
        weights[count] = weights_[i] * weight;
      }
    }
    count_ = count;
    std::copy_n(offsets.begin(), count, offsets_.begin());
    std::copy_n(weights.begin(), count, weights_.begin());
  }

  void reset() {
    count_ = 1;
    offsets_[0] = 0;
    weights_[0] = 1;
  }

  Terms terms() const { return {offsets_.data(), weights_.data(), static_cast<int64_t>(count_)}; }

 private:
  std::array<int64_t, kMaxTerms> offsets_;
  std::array<float, kMaxTerms> weights_;
  size_t count_ = 0;
};

}  // namespace

void grid_sample(const View& from, const View& grid, const View& to, BoxSpan box, const GridMethod& method) {
  const int rank = to.rank();
  Box points(box);
  points[1].end = points[1].begin + 1;
  Dims grid_strides(grid.strides.first(rank - 1));
  grid_strides.insert(grid_strides.begin() + 1, 0);
  Dims from_strides(from.strides.first(2));
  from_strides.resize(rank, 0);
  const Channels channels{box[1].size(), from.strides[1], to.strides[1]};

  Neighbours neighbours;
  const auto sample = [&](const Rows<3>::Offsets& at) {
    neighbours.reset();
    for (int axis = 2; axis < rank; ++axis) {
      const float coordinate = grid.data<float>()[at[2] + (rank - 1 - axis) * grid.strides[rank - 1]];
      neighbours.add_axis(coordinate, from.shape[axis], from.strides[axis], method);
    }
    float* pixel = to.data<float>() + at[0];
    if (neighbours.terms().count > 0)
      return blend(from.data<float>() + at[1], neighbours.terms(), channels, pixel, 0);
    for (int64_t c = 0; c < channels.count; ++c) pixel[c * channels.to_step] = 0;
  };
  Rows<3>(points, {to.strides, from_strides, grid_strides}).for_each(sample, 0);
}

}  // namespace lamina::kernels
