// The loops around the micro-kernel, outermost first: blocks of rows, groups, blocks of columns, blocks of
// the depth, tiles of rows. So a block of B stays in L2 while a tile of A, in L1, sweeps over it, and the
// next block is prefetched meanwhile. Partial sums wait in scratch: each element of C is written once.

#include "kernels/dense/product.h"

#include <cstring>
#include <utility>

#include "base/memory.h"
#include "kernels/dense/row_tiles.h"
#include "kernels/dense/scratch_arrays.h"
#include "kernels/dense/strip.h"

namespace lamina::kernels {
namespace {

constexpr int64_t kBlockTiles = 24;
constexpr int64_t kBlockDepth = 512;
constexpr int64_t kShallowDepth = 128;
/// The floats that a block of B aims at. It is never narrower than kTileColumns.
constexpr int64_t kBlockWeights = 24 * 1024;
/// The pointers that the tap tables of a block of rows may take, unless a single one needs more.
constexpr int64_t kTablePointers = 8 * 1024;

/// The size of the parts when `total` is cut evenly into as few as possible of at most `limit`.
int64_t even_part(int64_t total, int64_t limit) {
  return total <= limit ? total : ceil_div(total, ceil_div(total, limit));
}

/// The places of the arrays in scratch, in bytes.
struct ScratchLayout : ScratchArrays {
  explicit ScratchLayout(const ProductSize& size) {
    const int64_t depth = checked_mul(size.taps, size.channels);
    const int64_t block_depth = std::min(depth, kBlockDepth);
    const int64_t tiles = std::min(kBlockTiles, ceil_div(size.rows, kTileRows));
    const int64_t table = checked_mul(size.taps, kTileRows);
    const int64_t run_count = std::min(size.taps, kBlockDepth + 1);
    const int64_t block = std::min(kBlockDepth * kTileColumns, block_depth * round_up(size.columns, kPanel));
    if (size.padding_channels > 0) {
      table_pointers = std::min(checked_mul(tiles, table), std::max(table, kTablePointers));
    }
    tap_offsets = add<int64_t>(size.taps);
    inside_runs = add<Run>(run_count);
    border_runs = add<Run>(run_count);
    tables = add<const float*>(table_pointers);
    zeros = add<float>(size.padding_channels);
    sums = add<float>(depth > kBlockDepth ? tiles * kTileRows * kTileColumns : 0);
    panels = add<float>(size.packed ? 0 : block);
  }

  int64_t table_pointers = 0;
  int64_t tap_offsets, inside_runs, border_runs, tables, zeros, sums, panels;
};

ProductSize size_of_product(const Product& product) {
  const Weights& weights = product.weights;
  ProductSize size{.rows = 1,
                   .columns = std::min(weights.columns, product.columns.size()),
                   .taps = weights.taps(),
                   .channels = weights.channels,
                   .packed = product.packed != nullptr};
  for (const RowAxis& axis : product.axes) size.rows *= axis.count;
  if (product.padded) size.padding_channels = weights.groups * weights.channels;
  return size;
}

class Multiplication {
 public:
  Multiplication(const Product& product, std::byte* scratch)
      : product_(product),
        size_(size_of_product(product)),
        layout_(size_),
        scratch_(scratch),
        depth_(size_.taps * size_.channels),
        block_depth_(depth_ <= kBlockDepth ? depth_ : round_up(even_part(depth_, kBlockDepth), 4)),
        block_columns_(
            std::max<int64_t>(1, kBlockWeights / kTileColumns / std::max<int64_t>(block_depth_, 1)) *
            kTileColumns) {
    for (const Sliding& sliding : product.sliding) leaves_out_ |= sliding.uniform;
    find_tap_offsets();
    prepare_epilogue();
    // A shallow tile ends before its own results arrive.
    if (depth_ < kShallowDepth) strip_.next_c = kTileRows * product.axes.back().c_step;
    std::fill_n(array<float>(layout_.zeros), size_.padding_channels, 0.0F);
  }

  void run() {
    RowTiles cutter(product_, tap_offsets_, array<float>(layout_.zeros));
    const int64_t block_tiles = even_part(ceil_div(size_.rows, kTileRows), kBlockTiles);
    const int64_t table_size = product_.padded ? size_.taps * kTileRows : 0;
    const int64_t group_columns = product_.weights.columns;
    while (cutter.rows_left() > 0) {
      int64_t used = 0;
      for (tile_count_ = 0;
           tile_count_ < block_tiles && cutter.rows_left() > 0 && used + table_size <= layout_.table_pointers;
           ++tile_count_) {
        cutter.next(tiles_[tile_count_], array<const float*>(layout_.tables) + used);
        if (tiles_[tile_count_].tap_table != nullptr) used += table_size;
      }
      for (int64_t group = product_.columns.begin / group_columns;
           group * group_columns < product_.columns.end; ++group) {
        const int64_t first = group * group_columns;
        run_group(group, intersect({0, group_columns},
                                   {product_.columns.begin - first, product_.columns.end - first}));
      }
    }
  }

 private:
  template <class T>
  T* array(int64_t place) const {
    return reinterpret_cast<T*>(scratch_ + place);
  }

  void find_tap_offsets() {
    auto* offsets = array<int64_t>(layout_.tap_offsets);
    tap_offsets_ = {offsets, static_cast<size_t>(size_.taps)};
    inside_step_ = product_.channel_stride;
    if (size_.taps == 0) return;
    offsets[0] = 0;
    int64_t known = 1;
    for (size_t axis = product_.sliding.size(); axis-- > 0;) {
      const int64_t step = product_.sliding[axis].dilation * product_.sliding[axis].a_stride;
      const int64_t count = known * product_.weights.tap_axes[axis].count;
      for (int64_t tap = known; tap < count; ++tap) offsets[tap] = offsets[tap - known] + step;
      known = count;
    }
    // With a single channel, a run can go along the taps instead.
    if (size_.channels == 1 && size_.taps > 1) inside_step_ = offsets[1];
  }

  void prepare_epilogue() {
    const Bounds bounds = product_.epilogue.bounds();
    strip_.alpha = product_.epilogue.alpha;
    strip_.bias = product_.epilogue.bias;
    strip_.clamps = bounds.clamps;
    strip_.low = bounds.low;
    strip_.high = bounds.high;
  }

  bool is_left_out(int64_t tap) const {
    for (size_t axis = product_.sliding.size(); axis-- > 0;) {
      const Sliding& sliding = product_.sliding[axis];
      const int64_t count = product_.weights.tap_axes[axis].count;
      const int64_t at = sliding.first + tap % count * sliding.dilation;
      if (sliding.uniform && (at < 0 || at >= sliding.size)) return true;
      tap /= count;
    }
    return false;
  }

  /// Inside the input, taps that follow each other in memory become one run. That is what makes a
  /// convolution over few channels fast.
  void find_runs(Interval depth) {
    if (depth == runs_depth_) return;
    runs_depth_ = depth;
    Run* const inside = array<Run>(layout_.inside_runs);
    Run* const border = array<Run>(layout_.border_runs);
    size_t inside_count = 0;
    size_t border_count = 0;
    int64_t skipped = 0;
    int64_t channel = depth.begin % size_.channels;
    for (int64_t tap = depth.begin / size_.channels, index = depth.begin; index < depth.end; ++tap) {
      const int64_t length = std::min(size_.channels - channel, depth.end - index);
      const int64_t offset = tap_offsets_[tap] + channel * product_.channel_stride;
      if (leaves_out_ && is_left_out(tap)) {
        skipped += length;
      } else {
        border[border_count++] = {tap * kTileRows, channel, length, std::exchange(skipped, 0)};
      }
      if (inside_count > 0 &&
          inside[inside_count - 1].offset + inside[inside_count - 1].length * inside_step_ == offset) {
        inside[inside_count - 1].length += length;
      } else {
        inside[inside_count++] = {0, offset, length};
      }
      index += length;
      channel = 0;
    }
    inside_runs_ = {inside, inside_count};
    border_runs_ = {border, border_count};
  }

  /// Packing pays only if several tiles of rows use the panels.
  bool reads_in_place() const {
    return !size_.packed && size_.rows <= kTileRows && product_.sliding.empty() &&
           product_.weights.column_stride == 1;
  }

  /// `columns` count from the start of the group.
  void run_group(int64_t group, Interval columns) {
    for (int64_t column = columns.begin; column < columns.end;) {
      const int64_t origin = size_.packed ? column / kPanel * kPanel : column;
      Interval block{column, std::min(origin + block_columns_, columns.end)};
      // A part of a panel is always packed, so that no vector reaches past the region.
      const bool in_place = reads_in_place() && block.size() >= kPanel;
      if (in_place) block.end -= block.size() % kPanel;
      strip_.columns = {block.begin - origin, block.end - origin};
      strip_.c_offset = group * product_.weights.columns + origin;
      strip_.a_offset = group * size_.channels;
      int64_t index = 0;
      do {
        const Interval depth{index, std::min(index + block_depth_, depth_)};
        find_runs(depth);
        if (size_.packed) {
          use_packed(group, origin, depth);
        } else if (in_place) {
          use_in_place(origin, depth);
        } else {
          use_scratch(group, block, depth);
        }
        strip_.resumes = depth.begin > 0;
        strip_.finishes = depth.end == depth_;
        run_tiles();
        index = depth.end;
      } while (index < depth_);
      column = block.end;
    }
  }

  void use_packed(int64_t group, int64_t origin, Interval depth) {
    const int64_t group_size = round_up(product_.weights.columns, kPanel) * depth_;
    strip_.b = product_.packed + group * group_size + origin * depth_ + depth.begin * kPanel;
    strip_.panel_step = depth_ * kPanel;
    // The next block is further down the same panels, or at the top of the following ones.
    const int64_t width = round_up(strip_.columns.end, kPanel);
    const int64_t next = depth.end < depth_ ? depth.size() * kPanel : width * depth_ - depth.begin * kPanel;
    const bool is_last = depth.end == depth_ && strip_.c_offset + width >= product_.columns.end;
    // Each tile of rows fetches its share of it.
    constexpr int64_t kLine = kPanel * sizeof(float);
    next_block_ = is_last ? 0 : next * int64_t{sizeof(float)};
    strip_.prefetch_step = is_last ? 0 : ceil_div(kLine, tile_count_);
    prefetch_share_ = is_last ? 0 : depth.size() * kLine / tile_count_;
  }

  void use_in_place(int64_t origin, Interval depth) {
    const Weights& weights = product_.weights;
    strip_.b = reinterpret_cast<const float*>(weights.data) + depth.begin * weights.channel_stride + origin;
    strip_.b_step = weights.channel_stride;
    strip_.panel_step = kPanel;
  }

  void use_scratch(int64_t group, Interval columns, Interval depth) {
    strip_.b = array<float>(layout_.panels);
    strip_.b_step = kPanel;
    strip_.panel_step = depth.size() * kPanel;
    const std::array<int64_t, 3> block{group, columns.begin, depth.begin};
    if (block == block_in_scratch_) return;
    block_in_scratch_ = block;
    pack_block(product_.weights, group, depth, columns, array<float>(layout_.panels), strip_.panel_step);
  }

  void run_tiles() {
    const bool activates = strip_.finishes && product_.epilogue.has_late_steps();
    for (int64_t index = 0; index < tile_count_; ++index) {
      const RowTile& tile = tiles_[index];
      const bool inside = tile.tap_table == nullptr;
      strip_.rows = tile.rows;
      strip_.a = inside ? tile.a : tile.tap_table;
      strip_.runs = inside ? inside_runs_ : border_runs_;
      strip_.a_step = inside ? inside_step_ : 1;
      strip_.prefetch_distance = next_block_ + index * prefetch_share_;
      strip_.sums = array<float>(layout_.sums) + index * kTileRows * kTileColumns;
      strip_.c = tile.c;
      strip_.residual = product_.residual != nullptr ? tile.residual : nullptr;
      multiply_strip(strip_);
      if (activates) activate_tile(tile);
    }
  }

  void activate_tile(const RowTile& tile) const {
    const Interval columns{strip_.c_offset + strip_.columns.begin, strip_.c_offset + strip_.columns.end};
    if (tile.straight) {
      return product_.epilogue.finish_rows(tile.c[0], tile.rows, product_.axes.back().c_step, columns);
    }
    for (int row = 0; row < tile.rows; ++row) product_.epilogue.finish_rows(tile.c[row], 1, 0, columns);
  }

  const Product& product_;
  const ProductSize size_;
  const ScratchLayout layout_;
  std::byte* const scratch_;
  const int64_t depth_;
  const int64_t block_depth_;
  const int64_t block_columns_;

  std::span<const int64_t> tap_offsets_;
  int64_t inside_step_ = 1;
  bool leaves_out_ = false;

  RowTile tiles_[kBlockTiles];
  int64_t tile_count_ = 0;
  Interval runs_depth_;
  std::span<const Run> inside_runs_;
  std::span<const Run> border_runs_;
  std::array<int64_t, 3> block_in_scratch_{-1, -1, -1};
  int64_t next_block_ = 0;
  int64_t prefetch_share_ = 0;
  Strip strip_;
};

// A depth that is cut leaves blocks deeper than half of kBlockDepth, whose partial sums must fit one tile.
static_assert(kBlockWeights / (kBlockDepth / 2) < 2 * kTileColumns);
static_assert(kBlockWeights <= kBlockDepth * kTileColumns);

}  // namespace

void Epilogue::finish_rows(float* c, int64_t count, int64_t step, Interval columns) const {
  c += columns.begin;
  if (activation && !bounds().clamps) {
    const int64_t adjacent = step == columns.size() ? count : 1;
    for (int64_t row = 0; row < count; row += adjacent) {
      activate(activation, c + row * step, adjacent * columns.size());
    }
  }
  for (int64_t row = 0; row < count && slope != nullptr; ++row) {
    scale_negatives(c + row * step, slope + columns.begin * slope_step, slope_step, columns.size());
  }
}

int64_t scratch_bytes(const ProductSize& size) { return ScratchLayout(size).bytes; }

double estimate_cycles(const ProductSize& size) {
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const double depth = real(size.taps) * real(size.channels);
  const double vectors = real(ceil_div(size.columns, strip_lanes()));
  const double tiles = real(ceil_div(size.rows, kTileRows));
  const double rows = real(size.rows);
  // Two FMAs a cycle, unless the tile waits for their latency, or for its weights from L2.
  const double step = std::max({rows * vectors * 0.5, 4 * tiles, 1.5 * vectors});
  const double blocks = real(ceil_div(size.rows, kBlockTiles * kTileRows));
  const double packing = size.packed ? 0 : 0.3 * blocks * real(size.columns);
  return 100 + depth * (step + packing) + rows * (6 + 2 * vectors);
}

void multiply(const Product& product, std::byte* scratch) { Multiplication(product, scratch).run(); }

}  // namespace lamina::kernels
