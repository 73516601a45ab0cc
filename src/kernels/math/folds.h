#pragma once

#include "base/checked.h"

namespace lamina::kernels {

/// Ways to fold many numbers x into one. Some measure x from a centre c.
enum class Fold : std::uint8_t {
  sum,
  abs_sum,
  square_sum,  ///< Of x - c.
  exp_sum,     ///< Of x - c, which must not be positive.
  product,
  max,  ///< NaN if any x is.
  min,
};

/// Ways to rescale a number x by a centre c and a factor f.
enum class Rescale : std::uint8_t {
  linear,       ///< (x - c) * f
  exponential,  ///< e^(x - c) * f, where x - c is not positive.
  shift,        ///< (x - c) - f
};

/// float32 is folded in blocks of this many elements, and the blocks' results are combined as doubles.
inline constexpr int64_t kFoldBlock = 1024;
/// Element j of a block goes to partial result j % kFoldLanes, and those are combined by halving. Every
/// function below keeps that order, so a result does not depend on how the elements are stored.
inline constexpr int64_t kFoldLanes = 16;
inline constexpr int64_t kMaxColumns = 256;

/// Partial results for lines that lie side by side: `kFoldLanes` rows of `width` columns.
struct ColumnFold {
  Fold fold;
  int64_t width;
  const float* centers;  ///< One for each column.
  int64_t rows = 0;      ///< Added so far. Set it to 0 to begin a block.
  alignas(64) float partials[kFoldLanes * kMaxColumns];
};

/// The vector code behind reductions and normalisations. Outputs may be their inputs.
struct FoldKernels {
  /// Folds one contiguous block.
  float (*fold_block)(Fold fold, const float* x, int64_t count, float center);
  /// Does what `fold_block` does for `exp_sum`, and keeps the terms.
  float (*exponentiate_block)(const float* x, float* y, int64_t count, float center);
  void (*add_rows)(ColumnFold& state, const float* x, int64_t row_stride, int64_t rows);
  /// Leaves the block's results in the first row of `partials`.
  void (*finish_rows)(ColumnFold& state);

  void (*rescale_line)(Rescale kind, const float* x, float* y, int64_t count, float center, float factor);
  void (*rescale_columns)(Rescale kind, const float* x, float* y, int64_t width, const float* centers,
                          const float* factors);
  /// `Rescale::linear`, then times `scale` and plus `bias`, which may be null. Each step rounds.
  void (*normalize_line)(const float* x, float* y, int64_t count, float center, float factor,
                         const float* scale, const float* bias);

  // These look for an element that is NaN or equals a target.
  /// The position of the first or the last one, which must exist.
  int64_t (*find_in_line)(const float* x, int64_t count, float target, bool last);
  /// Sets `marks` to `mark` in the columns where this row has one.
  void (*mark_columns)(const float* x, const float* targets, float mark, float* marks, int64_t width);
};

/// Those for this CPU.
const FoldKernels& fold_kernels();

}  // namespace lamina::kernels
