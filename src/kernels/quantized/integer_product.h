#pragma once

#include "kernels/activation.h"
#include "kernels/dense/weights.h"
#include "kernels/view.h"

namespace lamina::kernels {

/// 8-bit weights in the panels of IntegerStrip, made once: by group, then by panel. Unsigned ones are stored
/// less 128.
class PackedBytes {
 public:
  PackedBytes() = default;
  /// The strides of `weights` count bytes.
  PackedBytes(const Weights& weights, DType dtype, ParallelFor parallel_for);

  /// What packing will take. It does not read `weights.data`.
  static int64_t bytes(const Weights& weights);

  /// Null until packed.
  const std::int8_t* data() const { return reinterpret_cast<const std::int8_t*>(panels_.get()); }

 private:
  std::shared_ptr<std::byte> panels_;
};

/// An exact product of 8-bit integers, `sum = (a - a_zero) * (b - b_zero) + offset`, and what follows it.
/// The dtype of `y` tells how far that goes:
///
///   int32         sum
///   float32       activation(float(sum) * scale + bias + residual)
///   int8, uint8   saturate(round(float(sum) * scale + bias + residual) + y_zero)
///
/// The views from `a_zero` on may be absent, and broadcast to `y` as in NumPy.
struct IntegerProduct {
  View a;
  View b;  ///< If `packed` is set, only its dtype and shape matter.
  const std::int8_t* packed = nullptr;
  View y;  ///< With stride 1 along the columns, as has `residual`.

  View a_zero;  ///< The same for all columns.
  View b_zero;
  View offset;
  View scale;
  View bias;
  View residual;
  View y_zero;  ///< One element.
  Activation activation;
};

/// Enough for a product that is nowhere larger. `columns` are those of one group.
int64_t integer_scratch_bytes(int64_t rows, int64_t columns, int64_t depth, bool packed);

/// The part of a product that one matrix of weights takes part in.
struct IntegerPart {
  BoxSpan box;
  int column_axis;
  Weights weights;  ///< Its strides count bytes.
  int64_t group;
  /// Writes the row of `a - a_zero` that goes with an index of `y`.
  FunctionRef<void(DimSpan index, std::int16_t* row)> gather;
};

void multiply_integers(const IntegerProduct& product, const IntegerPart& part, std::byte* scratch);

/// The element of an 8-bit view that broadcasts to this index; 0 if the view is absent.
int zero_point_at(const View& zero, DimSpan index);

}  // namespace lamina::kernels
