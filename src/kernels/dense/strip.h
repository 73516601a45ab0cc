#pragma once

#include <limits>
#include <span>

#include "base/box.h"

namespace lamina::kernels {

/// Weights are packed in panels of this many columns, on every SIMD target: for each index of the depth, one
/// cache line. A register tile spans part of a panel, one, or several.
inline constexpr int64_t kPanel = 16;
/// The most rows, and the most columns, of a register tile.
inline constexpr int kTileRows = 6;
inline constexpr int64_t kTileColumns = 64;

/// Consecutive indices of the depth whose elements of A are evenly spaced in every row.
struct Run {
  int64_t table;   ///< Where the rows' pointers start in `Strip::a`.
  int64_t offset;  ///< From each of those pointers to the first element.
  int64_t length;
  int64_t skipped = 0;  ///< Indices of the depth that are left out before this run.
};

/// The micro-kernel's job: a few rows of A times a block of B.
///
/// Each sum takes its products one at a time, in the order of the depth, whatever the tile's shape and
/// however the depth is cut into blocks. That is what makes results independent of the region.
struct Strip {
  int rows = 0;
  Interval columns;  ///< Counted from the panel at `b`.

  const float* const* a = nullptr;  ///< Groups of kTileRows pointers. Spare ones repeat the last row.
  std::span<const Run> runs;
  int64_t a_offset = 0;  ///< Added to every run's offset.
  int64_t a_step = 1;    ///< Between the elements of a run.

  /// Whole vectors of B are read, also where `columns` begins or ends inside one, but no others.
  const float* b = nullptr;
  int64_t b_step = kPanel;  ///< Between indices of the depth.
  int64_t panel_step = 0;
  /// The weights that are needed next are prefetched meanwhile: from this many bytes after each panel, and
  /// `prefetch_step` bytes further for each index of the depth.
  int64_t prefetch_distance = 0;
  int64_t prefetch_step = 0;

  /// kTileRows rows of kTileColumns partial sums. Needed only if the strip resumes or does not finish.
  float* sums = nullptr;
  bool resumes = false;
  bool finishes = true;

  // Finishing sets c[row][i] = clamp(alpha * sum + bias[i] + residual[row][i]), with i = c_offset + column.
  float* const* c = nullptr;
  const float* const* residual = nullptr;  ///< May be null, and may point where `c` does.
  const float* bias = nullptr;             ///< May be null.
  int64_t c_offset = 0;
  int64_t next_c = 0;  ///< The results this many floats further on are prefetched, for a later strip.
  float alpha = 1;
  bool clamps = false;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

void multiply_strip(const Strip& strip);

/// The floats in a vector of the target in use.
int64_t strip_lanes();

/// PRelu: multiplies each negative element by its slope. `slope_step` is 0 or 1.
void scale_negatives(float* data, const float* slope, int64_t slope_step, int64_t count);

}  // namespace lamina::kernels
