#include "kernels/math/pool.h"

#include <cmath>
#include <limits>

#include "kernels/math/convert.h"
#include "kernels/math/pool_window.h"

namespace lamina::kernels {
namespace {

using Kind = Pooling::Kind;
using Triple = std::array<int64_t, kMaxPoolAxes>;

/// The scalar path converts this many channels at a time.
constexpr int64_t kChannelBlock = 64;
/// A loop over this many bytes compiles to one vector instruction on every target.
constexpr int64_t kByteBlock = 16;

/// One spatial axis. Pools over fewer than three get leading axes of size 1.
struct Track {
  Pooling::Axis window;
  Interval range{0, 1};
  int64_t size = 1;
  int64_t input_stride = 0;
  int64_t output_stride = 0;
  int64_t index_stride = 0;
  int64_t position_stride = 0;  ///< In the numbering of the indices.

  /// How many taps of a window that begins at `start` lie before `limit`.
  int64_t taps_before(int64_t start, int64_t limit) const {
    if (limit <= start) return 0;
    return start + (window.taps - 1) * window.dilation < limit ? window.taps
                                                               : ceil_div(limit - start, window.dilation);
  }
};

/// A window, at channel 0.
struct Pixel {
  PoolWindow window;
  int64_t input;
  int64_t output;
  int64_t index;
  int64_t position;
  double count;  ///< What an average divides by.
};

class Pooler {
 public:
  Pooler(const Pooling& pooling, const View& input, const View& output, const View& indices, BoxSpan box)
      : pooling_(pooling), input_(input), output_(output), indices_(indices), box_(box) {
    const size_t missing = kMaxPoolAxes - pooling.axes.size();
    for (size_t i = 0; i < pooling.axes.size(); ++i) {
      const size_t axis = 2 + i;
      tracks_[missing + i] = {pooling.axes[i],      box[axis],
                              input.shape[axis],    input.strides[axis],
                              output.strides[axis], indices ? indices.strides[axis] : 0};
    }
    for (size_t i = 0; i < kMaxPoolAxes; ++i) {
      Track& track = tracks_[pooling.column_major ? i : kMaxPoolAxes - 1 - i];
      track.position_stride = plane_;
      plane_ *= track.size;
    }
    const bool contiguous = input.shape[1] == 1 || (input.strides[1] == 1 && output.strides[1] == 1);
    if (input.dtype == DType::float32 && contiguous && !indices) vector_ = vector_pool(pooling);
    takes_bytes_ = size_of(input.dtype) == 1 && contiguous && !indices;
  }

  void run() const {
    for (int64_t n = box_[0].begin; n < box_[0].end; ++n) {
      visit<0>({{},
                n * input_.strides[0],
                n * output_.strides[0],
                indices_ ? n * indices_.strides[0] : 0,
                n * input_.shape[1] * plane_,
                1});
    }
  }

 private:
  template <size_t Axis>
  void visit(const Pixel& outer) const {
    const Track& track = tracks_[Axis];
    Pixel pixel = outer;
    pixel.window.steps[Axis] = track.window.dilation * track.input_stride;
    for (int64_t at = track.range.begin; at < track.range.end; ++at) {
      const int64_t start = at * track.window.stride - track.window.pad;
      const int64_t skipped = track.taps_before(start, 0);
      const int64_t inside = track.taps_before(start, track.size) - skipped;
      const int64_t first = start + skipped * track.window.dilation;
      const int64_t counted = pooling_.kind == Kind::average_with_pads
                                  ? track.taps_before(start, track.size + track.window.end_pad)
                                  : inside;
      pixel.window.counts[Axis] = inside;
      pixel.input = outer.input + first * track.input_stride;
      pixel.output = outer.output + at * track.output_stride;
      pixel.index = outer.index + at * track.index_stride;
      pixel.position = outer.position + first * track.position_stride;
      pixel.count = outer.count * static_cast<double>(counted);
      if constexpr (Axis + 1 < kMaxPoolAxes) {
        visit<Axis + 1>(pixel);
      } else {
        compute(pixel);
      }
    }
  }

  void compute(const Pixel& pixel) const {
    const Interval channels = box_[1];
    if (vector_ != nullptr) {
      const float factor =
          pooling_.kind == Kind::norm ? 1 : 1 / static_cast<float>(std::max(pixel.count, 1.0));
      return vector_(pixel.window, input_.data<float>() + pixel.input + channels.begin * input_.strides[1],
                     output_.data<float>() + pixel.output + channels.begin * output_.strides[1],
                     channels.size(), factor);
    }
    int64_t first = channels.begin;
    for (; takes_bytes_ && first + kByteBlock <= channels.end; first += kByteBlock)
      take_largest_bytes(pixel, first);
    for (; first < channels.end; first += kChannelBlock) {
      compute_scalar(pixel, first, std::min(kChannelBlock, channels.end - first));
    }
  }

  /// Only a maximum has 8-bit inputs. Signed ones are compared with their top bit flipped.
  void take_largest_bytes(const Pixel& pixel, int64_t first) const {
    const PoolWindow& window = pixel.window;
    const std::uint8_t flip = input_.dtype == DType::int8 ? 0x80 : 0;
    std::array<std::uint8_t, kByteBlock> largest{};
    for (int64_t i = 0; i < window.counts[0]; ++i) {
      for (int64_t j = 0; j < window.counts[1]; ++j) {
        const std::uint8_t* x =
            input_.data<std::uint8_t>() + pixel.input + first + i * window.steps[0] + j * window.steps[1];
        for (int64_t k = 0; k < window.counts[2]; ++k, x += window.steps[2]) {
          for (int64_t c = 0; c < kByteBlock; ++c)
            largest[c] = std::max<std::uint8_t>(largest[c], x[c] ^ flip);
        }
      }
    }
    for (std::uint8_t& value : largest) value ^= flip;
    std::copy(largest.begin(), largest.end(), output_.data<std::uint8_t>() + pixel.output + first);
  }

  void compute_scalar(const Pixel& pixel, int64_t first, int64_t count) const {
    const PoolWindow& window = pixel.window;
    const Converter read = converter(input_.dtype, DType::float64);
    std::array<double, kChannelBlock> states;
    std::array<int64_t, kChannelBlock> positions;
    states.fill(pooling_.kind == Kind::max ? lowest() : 0);
    positions.fill(-1);
    for (int64_t tap = 0; tap < window.counts[0] * window.counts[1] * window.counts[2]; ++tap) {
      const Triple at = {tap / window.counts[2] / window.counts[1], tap / window.counts[2] % window.counts[1],
                         tap % window.counts[2]};
      int64_t offset = pixel.input + first * input_.strides[1];
      int64_t position = pixel.position + first * plane_;
      for (size_t axis = 0; axis < kMaxPoolAxes; ++axis) {
        offset += at[axis] * window.steps[axis];
        position += at[axis] * tracks_[axis].window.dilation * tracks_[axis].position_stride;
      }
      std::array<double, kChannelBlock> x;
      read(input_.origin + offset * size_of(input_.dtype), input_.strides[1], x.data(), 1, count);
      for (int64_t c = 0; c < count; ++c) {
        if (pooling_.kind != Kind::max) {
          states[c] += pooling_.kind == Kind::norm ? std::pow(std::abs(x[c]), pooling_.p) : x[c];
        } else if (tap == 0 || x[c] > states[c] || std::isnan(x[c])) {
          states[c] = x[c];
          positions[c] = position + c * plane_;
        }
      }
    }
    for (int64_t c = 0; c < count && pooling_.kind != Kind::max; ++c) {
      states[c] = pooling_.kind == Kind::norm ? std::pow(states[c], 1 / static_cast<double>(pooling_.p))
                                              : states[c] / std::max(pixel.count, 1.0);
    }
    write(states.data(), DType::float64, output_, pixel.output, first, count);
    if (indices_) write(positions.data(), DType::int64, indices_, pixel.index, first, count);
  }

  /// The maximum of a window that lies wholly in the padding.
  double lowest() const {
    if (is_float(input_.dtype)) return -std::numeric_limits<double>::infinity();
    return input_.dtype == DType::int8 ? INT8_MIN : 0;
  }

  static void write(const void* values, DType dtype, const View& to, int64_t offset, int64_t first,
                    int64_t count) {
    converter(dtype, to.dtype)(values, 1, to.origin + (offset + first * to.strides[1]) * size_of(to.dtype),
                               to.strides[1], count);
  }

  const Pooling& pooling_;
  const View& input_;
  const View& output_;
  const View& indices_;
  BoxSpan box_;
  std::array<Track, kMaxPoolAxes> tracks_;
  int64_t plane_ = 1;  ///< The elements of one channel of one sample.
  PixelPool vector_ = nullptr;
  bool takes_bytes_ = false;
};

}  // namespace

void pool(const Pooling& pooling, const View& input, const View& output, const View& indices, BoxSpan box) {
  Pooler(pooling, input, output, indices, box).run();
}

}  // namespace lamina::kernels
