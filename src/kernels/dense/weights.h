#pragma once

#include <cstddef>
#include <memory>

#include "base/box.h"
#include "base/function_ref.h"

namespace lamina::kernels {

using ParallelFor = FunctionRef<void(int64_t count, FunctionRef<void(int64_t)> task)>;

/// The right side of a product, where it lies: for each group, a matrix of `depth()` rows and `columns`
/// columns. The depth runs over the taps in row-major order, and within each tap over the channels.
/// Strides count floats.
struct Weights {
  struct TapAxis {
    int64_t count;
    int64_t stride;
  };

  const std::byte* data = nullptr;  ///< Need not be aligned.
  int64_t groups = 1;
  int64_t columns = 0;
  int64_t channels = 0;
  int64_t group_stride = 0;
  int64_t column_stride = 0;
  int64_t channel_stride = 0;
  SmallVector<TapAxis, 3> tap_axes;

  int64_t taps() const;
  int64_t depth() const { return taps() * channels; }
};

/// Copies a block of one group into panels that are `panel_step` floats apart, the first of which starts
/// with the block's first column. The rest of the last panel becomes zero.
void pack_block(const Weights& weights, int64_t group, Interval depth, Interval columns, float* panels,
                int64_t panel_step);

/// Weights in panels, made once: by group, then by panel, then by depth.
class PackedWeights {
 public:
  PackedWeights() = default;
  PackedWeights(const Weights& weights, ParallelFor parallel_for);

  /// What packing will take. It does not read `weights.data`.
  static int64_t bytes(const Weights& weights);

  /// Null until packed.
  const float* data() const { return reinterpret_cast<const float*>(panels_.get()); }

 private:
  std::shared_ptr<std::byte> panels_;
};

}  // namespace lamina::kernels
