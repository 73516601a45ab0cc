#include "kernels/dense/channelwise.h"

#include "base/memory.h"
#include "kernels/dense/pixel_tile.h"
#include "kernels/dense/scratch_arrays.h"
#include "kernels/dense/strip.h"

namespace lamina::kernels {
namespace {

struct ScratchLayout : ScratchArrays {
  explicit ScratchLayout(const ChannelwiseSize& size) {
    const bool keeps_lanes = size.summed_channels == 0;
    const int64_t channels =
        round_up(keeps_lanes ? size.outputs + 2 * (size.mixed_channels - 1) : size.summed_channels, kPanel);
    const int64_t pointers = checked_mul(size.taps, kTilePixels);
    runs = add<int64_t>(size.taps);
    single_taps = add<int64_t>(size.taps);
    sources = add<const float*>(size.taps);
    inputs = add<const float*>(pointers);
    // The outputs may reach into as many groups as there are of them.
    zeros = add<float>(checked_mul(channels, keeps_lanes ? 1 : size.outputs));
    panels = add<float>(
        size.packed
            ? 0
            : checked_product(Dims{channels, size.taps, keeps_lanes ? size.mixed_channels : size.outputs}));
  }

  int64_t runs, single_taps, sources, inputs, zeros, panels;
};

class Channelwise {
 public:
  Channelwise(const Product& product, int64_t group_outputs, std::byte* scratch)
      : product_(product),
        group_outputs_(group_outputs),
        taps_(product.weights.taps()),
        line_taps_(product.weights.tap_axes.back().count),
        along_(product.sliding.back()),
        line_(product.axes.back()),
        spacing_(along_.stride == 1 ? along_.dilation : 1),
        slide_(spacing_ * along_.stride % along_.dilation == 0 ? spacing_ * along_.stride / along_.dilation
                                                               : 0),
        layout_({.taps = taps_,
                 .outputs = product.columns.size(),
                 .summed_channels = keeps_lanes() ? 0 : product.weights.columns,
                 .mixed_channels = product.weights.channels,
                 .packed = product.packed != nullptr}),
        scratch_(scratch) {
    tile_.shape = pixel_tile_shape(ceil_div(line_.count, spacing_), line_taps_, slide_);
    if (!keeps_lanes() || mixes()) tile_.shape.pixels = kTilePixels;
    if (mixes()) tile_.shape.run_taps = 3;
    line_runs_ = slide_ == 1 || slide_ == 2 ? line_taps_ / tile_.shape.run_taps : 0;
    tile_.inputs = array<const float*>(layout_.inputs);
    tile_.panel_step = product.weights.depth() * kPanel;
    tile_.epilogue = &product.epilogue;
    tile_.c_step = spacing_ * line_.c_step;
    tile_.residual_step = spacing_ * line_.residual_step;
    keeps_lanes() ? prepare_lanes() : prepare_sums();
  }

  void run() { visit(0, product_.a + first_channel_, product_.c, product_.residual); }

 private:
  template <class T>
  T* array(int64_t place) const {
    return reinterpret_cast<T*>(scratch_ + place);
  }

  /// Each lane becomes an output, in place of all being added up.
  bool keeps_lanes() const { return group_outputs_ == 0; }
  bool mixes() const { return product_.weights.channels == kQuad; }

  void prepare_lanes() {
    const Interval columns = product_.columns;
    const int64_t group = product_.weights.channels;
    first_channel_ = columns.begin / group * group;
    std::fill_n(array<float>(layout_.zeros), round_up(columns.end, group) - first_channel_, 0.0F);
    if (product_.packed != nullptr) {
      tile_.weights = product_.packed;
    } else {
      pack_block(product_.weights, 0, {0, taps_ * group}, columns, array<float>(layout_.panels),
                 tile_.panel_step);
      tile_.weights = array<float>(layout_.panels);
      tile_.column = columns.begin;
    }
    tile_.channels = {columns.begin - tile_.column, columns.end - tile_.column};
  }

  void prepare_sums() {
    const Interval columns = product_.columns;
    tile_.channels = {0, product_.weights.columns};
    first_channel_ = first_channel_of(columns.begin);
    std::fill_n(array<float>(layout_.zeros),
                first_channel_of(columns.end - 1) + tile_.channels.end - first_channel_, 0.0F);
    if (product_.packed != nullptr) {
      first_weights_ = product_.packed + columns.begin * output_weights();
      return;
    }
    first_weights_ = array<float>(layout_.panels);
    for (int64_t i = 0; i < columns.size(); ++i) {
      pack_block(product_.weights, columns.begin + i, {0, taps_}, tile_.channels,
                 array<float>(layout_.panels) + i * output_weights(), tile_.panel_step);
    }
  }

  int64_t first_channel_of(int64_t output) const {
    return output / group_outputs_ * product_.weights.columns;
  }
  int64_t output_weights() const { return round_up(product_.weights.columns, kPanel) * taps_; }

  void visit(size_t axis, const float* a, float* c, const float* residual) {
    if (axis + 1 == product_.axes.size()) return run_line(a, c, residual);
    const RowAxis& rows = product_.axes[axis];
    for (int64_t i = 0; i < rows.count; ++i) {
      index_[axis] = i;
      visit(axis + 1, a + i * rows.a_step, c + i * rows.c_step, residual + i * rows.residual_step);
    }
  }

  /// Lists the input lines that the present output line reads, with their taps. Lines of padding are left
  /// out.
  void find_sources(size_t axis, const float* a, int64_t line) {
    if (axis + 1 < product_.sliding.size()) {
      const Sliding& sliding = product_.sliding[axis];
      const int64_t taps = product_.weights.tap_axes[axis].count;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t at = sliding.first + index_[axis + 1] * sliding.stride + tap * sliding.dilation;
        if (at < 0 || at >= sliding.size) continue;
        find_sources(axis + 1, a + tap * sliding.dilation * sliding.a_stride, line * taps + tap);
      }
      return;
    }
    if (line_taps_ == 0) return;
    array<const float*>(layout_.sources)[source_count_++] = a;
    auto* const runs = array<int64_t>(layout_.runs);
    auto* const single_taps = array<int64_t>(layout_.single_taps);
    int64_t tap = 0;
    for (int64_t run = 0; run < line_runs_; ++run, tap += tile_.shape.run_taps) {
      runs[tile_.runs.size()] = line * line_taps_ + tap;
      tile_.runs = {runs, tile_.runs.size() + 1};
    }
    for (; tap < line_taps_; ++tap) {
      single_taps[tile_.single_taps.size()] = line * line_taps_ + tap;
      tile_.single_taps = {single_taps, tile_.single_taps.size() + 1};
    }
  }

  /// `first` and `end` count input pixels from the line's first tap. Pixels from `end` on are padding, or
  /// serve only outputs that are not stored.
  void point_to_inputs(int64_t first, int64_t end) {
    const float** to = array<const float*>(layout_.inputs);
    const float* const zeros = array<float>(layout_.zeros);
    const std::span sources(array<const float*>(layout_.sources), static_cast<size_t>(source_count_));
    const int64_t begin = -along_.first;
    const int64_t stride = along_.a_stride;
    const auto add = [&](const float* source, int64_t tap, int64_t count, int64_t step) {
      int64_t at = first + tap * along_.dilation;
      for (int64_t i = 0; i < count; ++i, at += step)
        *to++ = at >= begin && at < end ? source + at * stride : zeros;
    };
    const PixelTile::Shape shape = tile_.shape;
    for (const float* source : sources) {
      for (int64_t run = 0; run < line_runs_; ++run) {
        add(source, run * shape.run_taps, shape.run_inputs(), along_.dilation);
      }
    }
    for (const float* source : sources) {
      for (int64_t tap = line_runs_ * shape.run_taps; tap < line_taps_; ++tap) {
        add(source, tap, shape.pixels, spacing_ * along_.stride);
      }
    }
  }

  void run_line(const float* a, float* c, const float* residual) {
    source_count_ = 0;
    tile_.runs = tile_.single_taps = {};
    find_sources(0, a, 0);
    const int64_t reach = (line_taps_ - 1) * along_.dilation + 1;
    const int64_t end = along_.size - along_.first;
    // Tiles inside the input differ only by an offset, so they share their pointers.
    int64_t pointed_at = -1;
    for (int64_t phase = 0; phase < std::min(spacing_, line_.count); ++phase) {
      int64_t left = ceil_div(line_.count - phase, spacing_);
      for (int64_t x = phase; left > 0; x += tile_.shape.pixels * spacing_, left -= tile_.pixels) {
        tile_.pixels = static_cast<int>(std::min<int64_t>(tile_.shape.pixels, left));
        const int64_t first = x * along_.stride;
        const int64_t last = first + (tile_.pixels - 1) * spacing_ * along_.stride + reach;
        const bool inside = tile_.pixels == tile_.shape.pixels && first >= -along_.first && last <= end;
        if (!inside || pointed_at < 0) {
          point_to_inputs(first, std::min(last, end));
          pointed_at = inside ? first : -1;
        }
        tile_.c = c + x * line_.c_step;
        if (product_.residual != nullptr) tile_.residual = residual + x * line_.residual_step;
        run_tile(inside ? (first - pointed_at) * along_.a_stride : 0);
      }
    }
    product_.epilogue.finish_rows(c, line_.count, line_.c_step, product_.columns);
  }

  void run_tile(int64_t offset) {
    if (keeps_lanes()) {
      tile_.input_offset = offset + tile_.column - first_channel_;
      return mixes() ? mix_channels(tile_) : filter_channels(tile_);
    }
    tile_.weights = first_weights_;
    for (tile_.column = product_.columns.begin; tile_.column < product_.columns.end; ++tile_.column) {
      tile_.input_offset = offset + first_channel_of(tile_.column) - first_channel_;
      sum_channels(tile_);
      tile_.weights += output_weights();
    }
  }

  const Product& product_;
  const int64_t group_outputs_;
  const int64_t taps_;
  const int64_t line_taps_;
  const Sliding along_;
  const RowAxis line_;
  /// The outputs of a tile are this far apart, so that dilated windows overlap as others do.
  const int64_t spacing_;
  const int64_t slide_;
  const ScratchLayout layout_;
  std::byte* const scratch_;

  int64_t line_runs_ = 0;
  int64_t first_channel_ = 0;  ///< The pointers to inputs lead to this one.
  const float* first_weights_ = nullptr;
  std::array<int64_t, kMaxRank> index_{};
  int64_t source_count_ = 0;
  PixelTile tile_;
};

}  // namespace

void convolve_channelwise(const Product& product, int64_t group_outputs, std::byte* scratch) {
  Channelwise(product, group_outputs, scratch).run();
}

int64_t scratch_bytes(const ChannelwiseSize& size) { return ScratchLayout(size).bytes; }

double estimate_cycles(const ChannelwiseSize& size) {
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const auto vectors = [&](int64_t channels) { return real(ceil_div(channels, strip_lanes())); };
  const double products = 4.5 * real(size.taps * size.mixed_channels);
  const double tile = size.summed_channels == 0
                          ? vectors(size.outputs) * (products + 15)
                          : real(size.outputs) * (vectors(size.summed_channels) * products + 50);
  return 200 +
         real(size.lines) * (20 * real(size.taps) + real(ceil_div(size.pixels, kTilePixels)) * (tile + 30));
}

}  // namespace lamina::kernels
