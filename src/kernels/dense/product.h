#pragma once

#include <limits>

#include "kernels/activation.h"
#include "kernels/dense/weights.h"

namespace lamina::kernels {

/// An activation that only clamps.
struct Bounds {
  bool clamps = false;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

/// What follows a product: activation(alpha * product + bias + residual). Arrays are indexed by column.
struct Epilogue {
  float alpha = 1;
  const float* bias = nullptr;
  Activation activation;
  const float* slope = nullptr;  ///< For PRelu, which comes after `activation`.
  int64_t slope_step = 1;        ///< 0 if all columns share one slope.

  /// Micro-kernels do everything up to these bounds in registers.
  Bounds bounds() const {
    if (activation.kind == Activation::Kind::clip) return {true, activation.alpha, activation.beta};
    return activation.kind == Activation::Kind::relu ? Bounds{true, 0} : Bounds{};
  }
  /// Other activations are late steps, done on the stored results while those are in the cache.
  bool has_late_steps() const { return slope != nullptr || (activation && !bounds().clamps); }
  /// Does the late steps on `count` rows that are `step` floats apart. `c` is column 0 of the first.
  void finish_rows(float* c, int64_t count, int64_t step, Interval columns) const;
};

/// One of the axes that the rows of a product range over. Steps count floats.
struct RowAxis {
  int64_t count;
  int64_t a_step;
  int64_t c_step;
  int64_t residual_step;
};

/// How the rows slide over the input along one axis: tap t of row i reads the index
/// `first + i * stride + t * dilation`, and zeros where that is not in [0, size).
struct Sliding {
  int64_t first;
  int64_t stride;
  int64_t dilation;
  int64_t size;
  int64_t a_stride;      ///< Floats from one index to the next.
  bool uniform = false;  ///< The same taps are padding in every row, and are left out of the sums.
};

/// A matrix product whose rows are gathered: from the batches of a MatMul, or from the windows of a
/// convolution. Nothing of A is copied; the micro-kernel follows pointers to its rows.
///
/// Columns are numbered across groups. Group g reads the channels from `g * weights.channels` on.
struct Product {
  SmallVector<RowAxis> axes;        ///< At least one; the innermost last.
  SmallVector<Sliding, 3> sliding;  ///< For the last axes, one for each of `weights.tap_axes`.
  Interval columns;

  const float* a = nullptr;    ///< Channel 0 of the first tap of the first row, even if that is padding.
  int64_t channel_stride = 1;  ///< Must be 1 with `sliding`.
  bool padded = false;         ///< Whether any tap may fall outside the input.

  Weights weights;
  const float* packed = nullptr;  ///< If set, only the sizes of `weights` matter.

  // Column 0 of the first row. Columns are contiguous.
  float* c = nullptr;
  const float* residual = nullptr;  ///< May be null, and may be `c`.
  Epilogue epilogue;
};

/// The sizes of a Product, for planning.
struct ProductSize {
  int64_t rows = 0;
  int64_t columns = 0;  ///< Of one group.
  int64_t taps = 1;
  int64_t channels = 0;          ///< Of one group.
  int64_t padding_channels = 0;  ///< All channels of A if the product is padded, else 0.
  bool packed = false;
};

/// Enough for any product that is nowhere larger.
int64_t scratch_bytes(const ProductSize& size);
/// A rough time for one group, with the lanes and rows that a thin product leaves idle.
double estimate_cycles(const ProductSize& size);

void multiply(const Product& product, std::byte* scratch);

}  // namespace lamina::kernels
