// The output is made line by line. A line runs along the last resized axis, and its pixels are runs of an
// unresized axis that lies inside it in memory, if there is one. So one code serves NCHW and NHWC.
#include "kernels/layout/resize.h"

#include <cmath>
#include <limits>

#include "base/error.h"
#include "kernels/copy.h"
#include "kernels/layout/blend.h"
#include "kernels/layout/element_size.h"

namespace lamina::kernels {
namespace {

/// The floats of a partly blended line, which should stay in L1.
constexpr int64_t kLineFloats = 4096;
/// More channels than this are taken in several passes.
constexpr int64_t kMaxChannels = 512;
constexpr int64_t kTapBytes = sizeof(int64_t) + sizeof(float);

int last_resized_axis(std::span<const Sampler> samplers) {
  int axis = static_cast<int>(samplers.size()) - 1;
  while (axis >= 0 && samplers[axis].is_identity()) --axis;
  return axis;
}

/// The number of input lines that are blended into one.
int64_t lines_per_line(std::span<const Sampler> samplers, int line_axis) {
  int64_t count = 1;
  for (int axis = 0; axis < line_axis; ++axis) count = checked_mul(count, samplers[axis].taps());
  return count;
}

int64_t line_floats(const Sampler& sampler) {
  return sampler.taps() == 1 ? 0 : std::max(kLineFloats, std::min(sampler.taps(), sampler.input_size));
}

template <class T>
T from_float(float value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    return static_cast<T>(std::lrint(std::clamp<float>(value, Limits::min(), Limits::max())));
  } else {
    return T(value);
  }
}

/// `blend` for the types that are narrower than float32.
template <class From, class To>
void blend(const From* from, const Terms terms, const Channels channels, To* to, int64_t pixel_step) {
  for (int64_t p = 0; p < terms.pixels; ++p) {
    for (int64_t c = 0; c < channels.count; ++c) {
      float sum = 0;
      for (int64_t k = p * terms.count; k < (p + 1) * terms.count; ++k) {
        sum += terms.weights[k] * static_cast<float>(from[terms.offsets[k] + c * channels.from_step]);
      }
      to[p * pixel_step + c * channels.to_step] = from_float<To>(sum);
    }
  }
}
using kernels::blend;

/// Input positions and their weights.
struct Taps {
  int64_t* sources = nullptr;
  float* weights = nullptr;
  int64_t count = 1;  ///< For each output index.

  static int64_t bytes(int64_t entries) { return round_up(checked_mul(entries, kTapBytes), 64); }
  static Taps take(std::byte*& scratch, int64_t count, int64_t indices) {
    auto* sources = reinterpret_cast<int64_t*>(scratch);
    scratch += bytes(count * indices);
    return {sources, reinterpret_cast<float*>(sources + count * indices), count};
  }
};

class Resizer {
 public:
  Resizer(const View& from, const View& to, BoxSpan box, std::span<const Sampler> samplers,
          std::byte* scratch)
      : from_(from), to_(to), box_(box), line_axis_(last_resized_axis(samplers)), tables_(box.size()) {
    for (int axis = 0; axis <= line_axis_; ++axis) {
      if (samplers[axis].is_identity()) continue;
      const Taps table = tables_[axis] = Taps::take(scratch, samplers[axis].taps(), box[axis].size());
      for (int64_t i = 0; i < box[axis].size(); ++i) {
        samplers[axis].sample(box[axis].begin + i, table.sources + i * table.count,
                              table.weights + i * table.count);
      }
    }
    const int64_t length = box[line_axis_].size();
    columns_ = Taps::take(scratch, tables_[line_axis_].count, length);
    lines_ = Taps::take(scratch, lines_per_line(samplers, line_axis_), 1);
    line_ = reinterpret_cast<float*>(scratch);
    line_capacity_ = line_floats(samplers[line_axis_]);
    is_mirrored_ = samplers[line_axis_].crop_end < samplers[line_axis_].crop_begin;
    order_axes();
    choose_line_maker();
  }

  void run() {
    const Interval all = channel_axis_ < 0 ? Interval{0, 1} : box_[channel_axis_];
    const int64_t taps = tables_[line_axis_].count;
    const int64_t most = taps == 1 ? all.size() : std::clamp<int64_t>(line_capacity_ / taps, 1, kMaxChannels);
    for (int64_t channel = all.begin; channel < all.end; channel += most) {
      channels_.count = std::min(most, all.end - channel);
      for (strip_ = {0, 0}; strip_.end < box_[line_axis_].size();) {
        next_strip();
        const int64_t column = box_[line_axis_].begin + strip_.begin;
        previous_line_ = nullptr;
        walk(0, channel * channels_.from_step,
             channel * channels_.to_step + column * to_.strides[line_axis_]);
      }
    }
  }

 private:
  void choose_line_maker() {
    if (tables_[line_axis_].count == 1) {
      return visit_size(to_.dtype, [&]<class T>(T) { make_line_ = &Resizer::pick_line<T>; });
    }
    LAMINA_ASSERT(can_interpolate(to_.dtype));
    visit_dtype(to_.dtype, [&]<class T>(T) {
      if constexpr (std::is_same_v<T, float> || (sizeof(T) <= 2 && !std::is_same_v<T, bool>)) {
        make_line_ = &Resizer::blend_line<T>;
      }
    });
  }

  void order_axes() {
    for (int axis = 0; axis < to_.rank(); ++axis) {
      if (axis != line_axis_) outer_axes_.push_back(axis);
    }
    const auto pitch = [&](int axis) {
      return box_[axis].size() == 1 ? INT64_MAX : std::abs(to_.strides[axis]);
    };
    std::sort(outer_axes_.begin(), outer_axes_.end(), [&](int a, int b) { return pitch(a) > pitch(b); });
    if (outer_axes_.empty()) return;
    const int innermost = outer_axes_.back();
    if (tables_[innermost].sources != nullptr || pitch(innermost) >= pitch(line_axis_)) return;
    channel_axis_ = innermost;
    channels_ = {1, from_.strides[innermost], to_.strides[innermost]};
    outer_axes_.pop_back();
  }

  /// Moves on to as many columns as have their input fit in `line_`, and finds where they read.
  void next_strip() {
    const Taps& table = tables_[line_axis_];
    const int64_t length = box_[line_axis_].size();
    const auto reads = [&](int64_t column) {
      return Interval{table.sources[column * table.count], table.sources[(column + 1) * table.count - 1] + 1};
    };
    strip_.begin = strip_.end;
    if (table.count == 1) {
      strip_.end = length;
      for (int64_t i = 0; i < length; ++i) columns_.sources[i] = table.sources[i] * from_.strides[line_axis_];
      return;
    }
    read_ = reads(strip_.begin);
    for (++strip_.end; strip_.end < length; ++strip_.end) {
      const Interval next = reads(strip_.end);
      const Interval wider{std::min(read_.begin, next.begin), std::max(read_.end, next.end)};
      if (wider.size() * channels_.count > line_capacity_) break;
      read_ = wider;
    }
    is_planar_ = to_.dtype == DType::float32 && channels_.count == 1 && to_.strides[line_axis_] == 1 &&
                 read_.size() <= kLineFloats && !is_mirrored_;
    for (int64_t i = 0; i < strip_.size(); ++i) {
      for (int64_t k = 0; k < table.count; ++k) {
        const int64_t tap = (strip_.begin + i) * table.count + k;
        const int64_t offset = (table.sources[tap] - read_.begin) * channels_.count;
        const int64_t entry = is_planar_ ? k * strip_.size() + i : i * table.count + k;
        columns_.weights[entry] = table.weights[tap];
        if (is_planar_) {
          planar_offsets()[entry] = static_cast<std::int32_t>(offset);
        } else {
          columns_.sources[entry] = offset;
        }
      }
    }
  }

  std::int32_t* planar_offsets() const { return reinterpret_cast<std::int32_t*>(columns_.sources); }

  /// `from` holds the offsets of the unresized axes only.
  void walk(size_t depth, int64_t from, int64_t to) {
    if (depth == outer_axes_.size()) {
      find_lines(from);
      return (this->*make_line_)(to_.origin + to * size_of(to_.dtype));
    }
    const int axis = outer_axes_[depth];
    const int64_t step = tables_[axis].sources == nullptr ? from_.strides[axis] : 0;
    for (int64_t i = box_[axis].begin; i < box_[axis].end; ++i) {
      position_[axis] = i - box_[axis].begin;
      walk(depth + 1, from + i * step, to + i * to_.strides[axis]);
    }
  }

  /// Lists the input lines of the current position, in an order that does not depend on the layout.
  void find_lines(int64_t from) {
    lines_.sources[0] = from;
    lines_.weights[0] = 1;
    int64_t count = 1;
    for (int axis = 0; axis < line_axis_; ++axis) {
      const Taps& table = tables_[axis];
      if (table.sources == nullptr) continue;
      for (int64_t k = table.count; k-- > 0;) {
        const int64_t tap = position_[axis] * table.count + k;
        for (int64_t i = 0; i < count; ++i) {
          lines_.sources[k * count + i] = lines_.sources[i] + table.sources[tap] * from_.strides[axis];
          lines_.weights[k * count + i] = lines_.weights[i] * table.weights[tap];
        }
      }
      count *= table.count;
    }
  }

  template <class T>
  void blend_line(std::byte* to) {
    const int64_t step = from_.strides[line_axis_];
    const T* from = from_.data<T>() + read_.begin * step;
    const Terms lines{lines_.sources, lines_.weights, lines_.count};
    const int64_t channels = channels_.count;
    if (channels == 1 || (channels_.from_step == 1 && step == channels)) {
      blend(from, lines, {read_.size() * channels, channels == 1 ? step : 1}, line_, 0);
    } else {
      for (int64_t i = 0; i < read_.size(); ++i) {
        blend(from + i * step, lines, {channels, channels_.from_step}, line_ + i * channels, 0);
      }
    }
    if (is_planar_) {
      return blend_planar(line_, {planar_offsets(), columns_.weights, columns_.count, strip_.size()},
                          reinterpret_cast<float*>(to));
    }
    blend(line_, {columns_.sources, columns_.weights, columns_.count, strip_.size()},
          {channels, 1, channels_.to_step}, reinterpret_cast<T*>(to), to_.strides[line_axis_]);
  }

  template <class T>
  void pick_line(std::byte* to) {
    constexpr int64_t kSize = sizeof(T);
    const std::byte* from = from_.origin + lines_.sources[0] * kSize;
    const int64_t step = to_.strides[line_axis_];
    const int64_t length = strip_.size();
    const int64_t* columns = columns_.sources;
    const Channels channels = channels_;
    if (previous_line_ != nullptr && from == previous_source_ && step == channels.count &&
        channels.to_step == 1) {
      copy_row<T>(previous_line_, 1, to, 1, length * channels.count);
    } else if (channels.count == 1) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < length; ++i)
        std::memcpy(to + i * step * kSize, from + columns[i] * kSize, kSize);
    } else {
      for (int64_t i = 0; i < length; ++i) {
        copy_row<T>(from + columns[i] * kSize, channels.from_step, to + i * step * kSize, channels.to_step,
                    channels.count);
      }
    }
    previous_source_ = from;
    previous_line_ = to;
  }

  const View& from_;
  const View& to_;
  BoxSpan box_;
  void (Resizer::*make_line_)(std::byte* to) = nullptr;
  int line_axis_;
  int channel_axis_ = -1;
  bool is_mirrored_;
  SmallVector<int> outer_axes_;  ///< The outermost in memory first.
  SmallVector<Taps> tables_;     ///< By axis, over the box; null for an unresized axis.

  Channels channels_{1};
  Interval strip_;          ///< The columns in hand, counted from the box's first.
  Interval read_;           ///< The input columns that they read.
  Taps columns_;            ///< Their taps, as offsets in `line_` or, if nearest, in an input line.
  bool is_planar_ = false;  ///< Whether those are laid out as PlanarTerms.
  std::array<int64_t, kMaxRank> position_{};
  Taps lines_;
  float* line_;
  int64_t line_capacity_;
  const std::byte* previous_source_ = nullptr;
  const std::byte* previous_line_ = nullptr;
};

}  // namespace

int64_t resize_scratch_bytes(std::span<const Sampler> samplers, BoxSpan box) {
  const int line_axis = last_resized_axis(samplers);
  if (line_axis < 0) return 0;
  int64_t bytes = Taps::bytes(lines_per_line(samplers, line_axis));
  int64_t line = 0;
  for (int axis = 0; axis <= line_axis; ++axis) {
    if (samplers[axis].is_identity()) continue;
    const int64_t table = Taps::bytes(checked_mul(samplers[axis].taps(), box[axis].size()));
    bytes = checked_add(bytes, table);
    line = std::max(
        line, checked_add(table, (line_floats(samplers[axis]) + kBlendOverread) * int64_t{sizeof(float)}));
  }
  return checked_add(bytes, line);
}

void resize(const View& from, const View& to, BoxSpan box, std::span<const Sampler> samplers,
            std::byte* scratch) {
  if (last_resized_axis(samplers) < 0) return copy_box(from, to, box);
  Resizer(from, to, box, samplers, scratch).run();
}

}  // namespace lamina::kernels
